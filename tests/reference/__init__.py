"""Slow, readable twins of the quantizer, codec and trainer: the oracles for property tests."""
