"""Keeps quotas' counts, and admits the runs that wait for them."""
