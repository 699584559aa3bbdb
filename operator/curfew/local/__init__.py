"""`curfew run` and `curfew check`: a manifest with no cluster, under the same rules and the same gateway."""
