"""What people are told through a webhook, and in which order."""
