"""A run's state and money, and how it ends."""
