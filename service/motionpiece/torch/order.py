"""The order of an epoch, as a function of the position in it.

No state is carried from one sample to the next. So any worker of any rank can make any sample, and
a run resumes from a count alone.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from motionpiece.cells.arguments import whole
from motionpiece.errors import MotionPieceError
from motionpiece.quantize.arrays import Indices
from motionpiece.shell import some

Weights = Mapping[str, float] | str | None
_BLOCK = 1024  # Datasets take even turns, and the turns are shuffled in blocks of this size.


def draws_of(rows: Mapping[str, int], weights: Weights) -> list[int]:
    """Returns each dataset's samples in an epoch, which is one pass over the least weighted."""
    if weights == "equal":
        return [max(rows.values())] * len(rows)
    if not isinstance(given := {} if weights is None else weights, Mapping):
        raise MotionPieceError(f'weights must be {{dataset: number}} or "equal", not {given!r:.40}')
    if unknown := given.keys() - rows.keys():
        raise MotionPieceError(f"there is no dataset {some(unknown)}; there are {some(rows, 30)}")
    counts = [given.get(name, 1) for name in rows]
    if not all(isinstance(n, (int, float, np.number)) and 0 <= n < math.inf for n in counts):
        raise MotionPieceError(f"weights must be numbers from 0 up, not {given!r:.80}")
    if not any(counts):
        raise MotionPieceError("every dataset has a weight of 0")
    least = min(filter(None, counts))
    return [round(size * n / least) for size, n in zip(rows.values(), counts, strict=True)]


class Order:
    """Each pass over a dataset shuffles its parts, and then the rows of each `window` of them.

    Args:
        parts: for each dataset, the number of rows in each of its parts.
        draws: for each dataset, its samples in an epoch.
        seed: None keeps the stored order.
    """

    def __init__(
        self, parts: Sequence[Sequence[int]], draws: Sequence[int], seed: int | None, window: int
    ) -> None:
        self._parts, self._draws = [np.array(sizes) for sizes in parts], draws
        self._rows, self._seed, self._window = [sum(sizes) for sizes in parts], seed, window
        self._latest: dict[tuple[int, ...], tuple[Any, Indices]] = {}
        self.length = whole("the number of samples in an epoch", sum(draws), 1, 2**62)

    def locate(self, epoch: int, position: int) -> tuple[int, int, int]:
        """Returns the dataset, the part and the row of one sample."""
        dataset, draw = self._turn(epoch, position)
        lap, offset = divmod(epoch * self._draws[dataset] + draw, self._rows[dataset])
        parts = self._shuffled((1, dataset), (lap,), len(self._parts[dataset]))
        starts = np.append(0, self._parts[dataset][parts].cumsum())
        first = _place(starts, offset) // self._window * self._window
        low, high = starts[first], starts[min(first + self._window, len(parts))]
        offset = low + self._shuffled((2, dataset), (lap, first), high - low)[offset - low]
        place = _place(starts, offset)
        return dataset, int(parts[place]), int(offset - starts[place])

    def _turn(self, epoch: int, position: int) -> tuple[int, int]:
        """Returns the dataset whose turn it is, and how many turns it has had."""
        block, within = divmod(position, _BLOCK)
        size = min(_BLOCK, self.length - block * _BLOCK)
        position += int(self._shuffled((0,), (epoch, block), size)[within]) - within
        left = self.length
        for dataset, count in enumerate(self._draws):
            if self._seed is None:
                had, has = min(position, count), min(position + 1, count)
            else:
                had, has = position * count // left, (position + 1) * count // left
            if has > had:
                return dataset, had
            position, left = position - had, left - count
        raise AssertionError("the last dataset takes every turn that is left")

    def _shuffled(self, what: tuple[int, ...], which: tuple[int, ...], size: int) -> Indices:
        """A block can straddle two windows, so the one before the latest is kept too."""
        for age in (0, 1):
            if (found := self._latest.get((*what, age))) and found[0] == which:
                return found[1]
        order = np.arange(size)
        if self._seed is not None:
            np.random.default_rng([self._seed, *what, *which]).shuffle(order)
        if newest := self._latest.get((*what, 0)):
            self._latest[(*what, 1)] = newest
        self._latest[(*what, 0)] = which, order
        return order


def _place(starts: Indices, offset: int) -> int:
    return int(np.searchsorted(starts, offset, side="right")) - 1


@dataclass
class Sampler:
    """One rank's positions. They carry their epoch, which thus reaches persistent workers too."""

    length: int
    rank: int
    world_size: int
    epoch: int
    start: int

    def set_epoch(self, epoch: int) -> None:
        """Only the epoch in which a run resumed begins part of the way through."""
        if epoch != self.epoch:
            self.epoch, self.start = whole("epoch", epoch, 0), 0

    def __len__(self) -> int:
        return (self.length - self.start) // self.world_size

    def __iter__(self) -> Iterator[tuple[int, int]]:
        epoch, first = self.epoch, self.start + self.rank
        return ((epoch, first + step * self.world_size) for step in range(len(self)))
