"""Numbers that look random, and are the same on every machine."""

import zlib
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from motionpiece.quantize.arrays import Floats, Indices

Seeds = NDArray[np.uint64]


def mix(seeds: Seeds) -> Seeds:
    """SplitMix64's output function."""
    seeds = seeds + np.uint64(0x9E3779B97F4A7C15)
    seeds = (seeds ^ (seeds >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    seeds = (seeds ^ (seeds >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return seeds ^ (seeds >> np.uint64(31))


def episode_checksums(values: Floats, starts: Indices) -> list[int]:
    """Returns the CRC-32 of each episode's rows."""
    rows = np.ascontiguousarray(values)
    return [zlib.crc32(rows[first:end].data) for first, end in pairwise(starts.tolist())]
