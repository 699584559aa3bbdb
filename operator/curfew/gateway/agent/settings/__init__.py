"""Reads how each coding agent is set up, as the agent itself would. It does no I/O, and knows nothing of a run."""
