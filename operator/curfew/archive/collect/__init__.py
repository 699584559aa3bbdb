"""Reads runs and their ledgers from a cluster."""
