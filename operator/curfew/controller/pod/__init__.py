"""Builds a run's pod."""
