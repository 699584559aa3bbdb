"""What many runs may spend together."""
