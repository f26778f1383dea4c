"""What a way of writing each column does on a sample of the training chunks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from motionpiece import _native
from motionpiece.quantize.arrays import Indices
from motionpiece.quantize.bases.basis import Sample, SampleChunks
from motionpiece.quantize.bases.cosine.column import COSINE, CosineColumn
from motionpiece.quantize.summary import Histogram

MakeQuantizer = Callable[[Sequence[CosineColumn], int], _native.Quantizer]
_PARTS = 1 + _native.HEAD_SHAPES  # the most histograms of a column


class Trial(NamedTuple):
    """What one column did on the sample. These counts add up exactly across shards."""

    slowest: list[Histogram]  # each of the first coefficients, or the positions that are held
    later: Histogram  # all other numbers that are not 0
    chunks: int
    squared_error: int  # in 1/256 of a grid step squared

    @property
    def atoms(self) -> int:
        """For a column that states a level."""
        first, *others = self.slowest
        return first.total + sum(h.nonzero().total for h in others) + self.later.total


def tried(
    make: MakeQuantizer, columns: Sequence[CosineColumn], horizon: int, sample: Sample
) -> list[Trial]:
    *entries, totals = zip(*sample(partial(_try, make, columns, horizon)), strict=True)
    labels, values, counts = map(np.concatenate, entries)
    order = np.argsort(labels, kind="stable")
    cuts = np.searchsorted(labels[order], np.arange(1, len(columns) * _PARTS))
    found = list(map(Histogram.of, np.split(values[order], cuts), np.split(counts[order], cuts)))
    trials = []
    for index, (chunks, error) in enumerate(np.sum(totals, axis=0).tolist()):
        later, *slowest = found[index * _PARTS : (index + 1) * _PARTS]
        shapes = horizon if columns[index].scheme == COSINE else 1
        trials.append(Trial(slowest[:shapes], later, chunks, error))
    return trials


def _try(
    make: MakeQuantizer, columns: Sequence[CosineColumn], horizon: int, sample: SampleChunks
) -> tuple[NDArray[np.uint16], Indices, Indices, Indices]:
    """A shard's side: all histograms in a few arrays, since many take long to send and to add up.

    Each value and count has the label of its histogram. Last come each column's chunks and error.
    """
    quantizer, totals = make(columns, horizon), np.zeros((len(columns), 2), np.int64)
    labels, found = [0], [Histogram.of(np.empty(0, np.int64))]
    for used, chunks in sample:
        paths, errors = quantizer.trace(np.ascontiguousarray(chunks, float), used)
        for index, path, error in zip(used, paths, errors.tolist(), strict=True):
            totals[index] += len(path), 0 if columns[index].kind.exact else error
            for part, numbers in enumerate(_numbers(columns[index], path, horizon)):
                labels.append(index * _PARTS + part)
                found.append(Histogram.of(numbers))
    values, counts = map(np.concatenate, zip(*found, strict=True))
    return np.array(labels, np.uint16).repeat([len(v) for v, _ in found]), values, counts, totals


def _numbers(column: CosineColumn, path: Indices, horizon: int) -> list[Indices]:
    """Returns the numbers that `Trial.later` counts, and then those of each of `slowest`."""
    if column.scheme == COSINE:
        shapes = min(_native.HEAD_SHAPES, horizon)
        slowest, later = list(path[:, :shapes].T), path[:, shapes:]
    else:
        jumps = np.diff(path[:, :horizon]) != 0
        slowest = [np.append(path[:, 0], path[:, 1:horizon][jumps])]
        later = np.nonzero(jumps)[1] + 1 - horizon // 2
    return [later[later != 0], *slowest]
