"""What a way of writing each column does on a sample of the training chunks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from motionpiece import _native
from motionpiece.quantize.arrays import Indices
from motionpiece.quantize.bases.basis import Sample, SampleChunks
from motionpiece.quantize.bases.cosine.column import COSINE, CosineColumn
from motionpiece.quantize.summary import Histogram

MakeQuantizer = Callable[[Sequence[CosineColumn], int], _native.Quantizer]


class Trial(NamedTuple):
    """What one column did on the sample. These counts add up exactly across shards."""

    slowest: list[Histogram]  # each of the first coefficients, or the positions that are held
    later: Histogram  # all other numbers that are not 0
    chunks: int
    squared_error: int  # in 1/256 of a grid step squared

    @classmethod
    def merged(cls, parts: Sequence[Trial]) -> Trial:
        slowest, later, chunks, errors = zip(*parts, strict=True)
        by_shape = [Histogram.merged(own) for own in zip(*slowest, strict=True)]
        return cls(by_shape, Histogram.merged(later), sum(chunks), sum(errors))

    @property
    def atoms(self) -> int:
        """For a column that states a level."""
        first, *others = self.slowest
        return first.total + sum(h.nonzero().total for h in others) + self.later.total


def tried(
    make: MakeQuantizer, columns: Sequence[CosineColumn], horizon: int, sample: Sample
) -> list[Trial]:
    by_shard = sample(partial(_try, make, columns, horizon))
    return [Trial.merged(parts) for parts in zip(*by_shard, strict=True)]


def _try(
    make: MakeQuantizer, columns: Sequence[CosineColumn], horizon: int, sample: SampleChunks
) -> list[Trial]:
    """A shard's side: one Trial for each column."""
    quantizer, nothing = make(columns, horizon), np.empty((0, 2 * horizon), np.int64)
    parts = [[_counted(column, nothing, horizon, 0)] for column in columns]
    for used, chunks in sample:
        paths, errors = quantizer.trace(np.ascontiguousarray(chunks, float), used)
        for index, path, error in zip(used, paths, errors.tolist(), strict=True):
            parts[index].append(_counted(columns[index], path, horizon, error))
    return [Trial.merged(trials) for trials in parts]


def _counted(column: CosineColumn, path: Indices, horizon: int, error: int) -> Trial:
    if column.scheme == COSINE:
        shapes = min(_native.HEAD_SHAPES, horizon)
        slowest, later = list(path[:, :shapes].T), path[:, shapes:]
    else:
        jumps = np.diff(path[:, :horizon]) != 0
        slowest = [np.append(path[:, 0], path[:, 1:horizon][jumps])]
        later = np.nonzero(jumps)[1] + 1 - horizon // 2
    counted = list(map(Histogram.of, slowest)), Histogram.of(later[later != 0])
    return Trial(*counted, len(path), 0 if column.kind.exact else error)
