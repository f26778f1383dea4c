"""What the benchmarks share: datasets, simulated motion and faults, and the peers."""
