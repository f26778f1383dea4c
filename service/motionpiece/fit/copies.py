"""Sampling and varying chunks by their content, so that no sharding or order of files shows."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from motionpiece import _native
from motionpiece.quantize.arrays import Floats, Indices, Used
from motionpiece.quantize.chunks import Recording
from motionpiece.quantize.column import Outline
from motionpiece.quantize.hashing import Seeds, episode_hashes, mix

_GAIN = 0.3  # a copy's motion is up to this much larger or smaller
_SHIFT = 1.5  # and lies up to this many tolerances away
_MOST_COPIES = 7
_MOST_CHUNKS, _MOST_VALUES = 100_000, 40_000_000


def episode_seeds(recording: Recording, hashes: Seeds) -> Seeds:
    """From the hashes of its actions, a seed for each episode. Its state counts too."""
    if recording.state is None:
        return hashes
    return mix(hashes) ^ episode_hashes(recording.state, recording.starts, recording.columns)


def chunk_seeds(recording: Recording, seeds: Seeds, first: Indices) -> Seeds:
    episode = np.searchsorted(recording.starts, first, side="right") - 1
    return mix(seeds[episode] + (first - recording.starts[episode]).astype(np.uint64))


def copies_wanted(chunks: int, values: int) -> int:
    """How many varied copies of each chunk to train on beside it.

    The chunks of an episode overlap, so in a small corpus a motion made once looks frequent, and
    merges are spent on remembering it. Varied copies spend them on motions that will recur. A
    large corpus has that variety already.
    """
    return max(0, min(_MOST_COPIES, _MOST_CHUNKS // chunks - 1, _MOST_VALUES // values - 1))


def training_rates(chunks: Mapping[float, int]) -> dict[float, float]:
    """From the number of chunks of each weight, what to multiply them by to keep their total."""
    if len(chunks) == 1:
        return {}
    mean = math.fsum(weight * count for weight, count in chunks.items()) / sum(chunks.values())
    return {weight: weight / mean for weight in chunks}


def times_seen(seeds: Seeds, mean: float) -> Indices:
    """For each chunk a whole number next to `mean`, so that they average it."""
    chance = (mix(~seeds) >> np.uint64(40)) / 2**24
    times: Indices = (mean + chance).astype(np.int64)
    return times


def varied(
    chunks: Floats,
    seeds: Seeds,
    copy: int,
    columns: Sequence[Outline],
    resting: Sequence[Floats],
    used: Used,
) -> Floats:
    """Copy number `copy` of the chunks; copy 0 is the chunks themselves.

    Discrete and `resting` values will recur exactly, so they stay as they are.
    """
    if copy == 0:
        return chunks
    specs = [columns[index] for index in used]
    bits = mix(seeds[:, None] + mix(np.asarray(used, np.uint64) + np.uint64(copy << 32)))
    gain, shift = (
        (half & np.uint64(2**32 - 1)) / 2**31 - 1 for half in (bits, bits >> np.uint64(32))
    )
    absolute = np.array([not spec.kind.from_zero for spec in specs])
    free = np.array([not spec.kind.exact for spec in specs])
    variations = [
        _native.Variation(
            spec.kind.from_zero,
            getattr(spec.kind, "period", 0),
            spec.lowest,
            spec.highest,
            resting[index].tolist(),
        )
        for index, spec in zip(used, specs, strict=True)
    ]
    shifts = shift * _SHIFT * (absolute & free) * [spec.tolerance for spec in specs]
    values = chunks.astype(float, order="C")
    _native.vary(values, variations, gain * _GAIN * free, shifts)
    return values
