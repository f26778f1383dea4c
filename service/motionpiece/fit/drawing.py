"""Drawing the chunks that a large fit learns its merges from.

A vocabulary stops improving long before a billion chunks. So a shard keeps only the frames of
chunks that are drawn by a hash of their content, which no sharding or order of files can change.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from motionpiece.fit.copies import chunk_seeds
from motionpiece.quantize.chunks import Recording, Windowing
from motionpiece.quantize.hashing import Seeds, mix

_FEWEST_OF_A_DATASET = 2**14  # so that a small robot beside a large one is still measured well
_SALT = np.uint64(0xD1B54A32D192ED03)


def shares_to_draw(chunks: Sequence[int], weights: Sequence[float], most: int) -> list[float]:
    """Returns the share of each dataset's chunks to draw, for about `most` chunks in all."""
    if sum(chunks) <= most:
        return [1.0] * len(chunks)
    per_weight = most / float(np.dot(chunks, weights))
    fewest = min(_FEWEST_OF_A_DATASET, most / len(chunks))
    pairs = zip(chunks, weights, strict=True)
    return [min(1.0, max(per_weight * weight, fewest / count)) for count, weight in pairs]


def drawn_weight(weight: float, share: float) -> float:
    """Returns a drawn chunk's weight, rounded so that those of a plain mixture are all equal."""
    return weight if share == 1 else float(f"{weight / share:.9g}")


def drawn(recording: Recording, seeds: Seeds, share: float, windowing: Windowing) -> Recording:
    """Returns the recording with only its drawn chunks and their frames.

    `seeds` has a hash for each of its episodes.
    """
    if share == 1:
        return recording
    first, valid = windowing.find(recording)
    chance = mix(chunk_seeds(recording, seeds, first) ^ _SALT)
    chosen = np.flatnonzero(chance < np.uint64(int(share * 2**64)))
    first, valid, edges = first[chosen], valid[chosen], len(recording.actions) + 1
    covering = np.bincount(first, minlength=edges) - np.bincount(first + valid, minlength=edges)
    rows = np.flatnonzero(covering.cumsum())
    return Recording(
        recording.actions[rows],
        np.searchsorted(rows, recording.starts),
        recording.columns,
        None if recording.state is None else recording.state[rows],
        drawn_weight(recording.weight, share),
        chunks=(np.searchsorted(rows, first), valid),
    )
