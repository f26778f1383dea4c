"""A slow, readable twin of the codec and the trainer: the oracle for property tests."""
