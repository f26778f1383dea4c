"""Divides chosen episodes into tasks for the workers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from motionpiece.datasets import Dataset, Segment
from motionpiece.quantize.arrays import Indices
from motionpiece.sources.scanned import files_of

_TASKS_PER_WORKER, _FEWEST_FRAMES, _MOST_FRAMES = 4, 4096, 200_000


class Batch(NamedTuple):
    """Some episodes of one dataset, which any process can read."""

    dataset: int  # its number
    positions: Indices  # among its episodes
    segment: Segment

    def __str__(self) -> str:
        return files_of([self.segment])


def batches(datasets: Sequence[Dataset], positions: Sequence[Indices], workers: int) -> list[Batch]:
    """Divides the episodes at these positions of each dataset into a few tasks for each worker."""
    sizes = [
        np.maximum(stored, dataset.recipe.resampled(stored))
        for dataset, own in zip(datasets, positions, strict=True)
        for stored in [dataset.index.lengths[own] * dataset.recipe.frames]
    ]
    even = sum(own.sum() for own in sizes) // (_TASKS_PER_WORKER * workers)
    most = min(max(even, _FEWEST_FRAMES), _MOST_FRAMES)
    return [
        Batch(number, part, datasets[number].segment(part))
        for number, own in enumerate(positions)
        for part in np.split(own, np.flatnonzero(np.diff(sizes[number].cumsum() // most)) + 1)
        if len(part)
    ]
