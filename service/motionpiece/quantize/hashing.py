"""Numbers that look random, and are the same on every machine."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from motionpiece import _native
from motionpiece.quantize.arrays import Floats, Indices

Seeds = NDArray[np.uint64]


def mix(seeds: Seeds) -> Seeds:
    """SplitMix64's output function."""
    seeds = seeds + np.uint64(0x9E3779B97F4A7C15)
    seeds = (seeds ^ (seeds >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    seeds = (seeds ^ (seeds >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return seeds ^ (seeds >> np.uint64(31))


def episode_hashes(values: Floats, starts: Indices, used: Sequence[int]) -> Seeds:
    """Hashes each episode's values, whatever their precision and the order of their columns."""
    return _native.hash_episodes(np.ascontiguousarray(values), starts, np.argsort(used).tolist())
