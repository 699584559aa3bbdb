"""What decides one call: its admission, its clocks, its life and its ending."""
