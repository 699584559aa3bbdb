"""What a model call may cost."""
