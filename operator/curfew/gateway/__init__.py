"""The sidecar that clocks, meters, cancels and records a run's calls."""
