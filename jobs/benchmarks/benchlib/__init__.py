"""What the benchmarks share: the split of a dataset, the peers, and the scale-out model."""
