"""A seeded campaign of faults on the local cluster, judged by records that Curfew did not write."""
