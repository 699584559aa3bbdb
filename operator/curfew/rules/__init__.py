"""Curfew's decisions, as pure code: no I/O, and time is passed in."""
