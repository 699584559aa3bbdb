"""End-to-end tests, benchmarks and the clusters that they run on."""
