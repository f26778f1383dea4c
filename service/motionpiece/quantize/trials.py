"""Trying a quantizer on sample chunks: counts that add up exactly across shards."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from motionpiece.quantize.chunks import Floats, Indices
from motionpiece.quantize.column import DISCRETE, HELD, LINES, Column, native_quantizer


class Histogram(NamedTuple):
    values: Indices  # distinct and increasing
    counts: Indices

    @classmethod
    def of(cls, values: Indices, counts: Indices | None = None) -> Histogram:
        if counts is None:
            return cls(*np.unique(values, return_counts=True))
        distinct, places = np.unique(values, return_inverse=True)
        return cls(distinct, np.bincount(places, counts, len(distinct)).astype(np.int64))

    @classmethod
    def merged(cls, parts: Iterable[Histogram]) -> Histogram:
        values, counts = zip(*parts, strict=True)
        return cls.of(np.concatenate(values), np.concatenate(counts))

    @property
    def total(self) -> int:
        return int(self.counts.sum())


class Trial(NamedTuple):
    """What one column did on the sample."""

    stated: Histogram  # positions stated outright: the starts, and a held column's jumps
    changes: Histogram
    events: int  # jumps and changes, each of which also costs saying when
    squared_error: int  # in 1/256 of a grid step squared

    @classmethod
    def merged(cls, parts: Sequence[Trial]) -> Trial:
        stated, changes, events, errors = zip(*parts, strict=True)
        return cls(Histogram.merged(stated), Histogram.merged(changes), sum(events), sum(errors))


_NOTHING = Histogram.of(np.empty(0, np.int64))


def run_trial(
    columns: Sequence[Column], horizon: int, samples: Iterable[tuple[Sequence[int], Floats]]
) -> list[Trial]:
    """One Trial for each column, from (columns in use, chunks) pairs."""
    quantizer = native_quantizer(columns, horizon)
    parts = [[Trial(_NOTHING, _NOTHING, 0, 0)] for _ in columns]
    for used, chunks in samples:
        paths, errors = quantizer.trace(np.ascontiguousarray(chunks, float), used)
        for index, path, error in zip(used, paths, errors.tolist(), strict=True):
            if columns[index].scheme != DISCRETE:
                parts[index].append(_count(columns[index], path, error))
    return [Trial.merged(trials) for trials in parts]


def _count(column: Column, path: Indices, error: int) -> Trial:
    starts = path[:0, 0] if column.delta else path[:, 0]
    changes = np.diff(path, prepend=0 if column.delta else path[:, :1])
    if column.scheme == LINES:
        changes = np.diff(changes, prepend=0)
    moved = changes != 0
    events = int(np.count_nonzero(moved))
    if column.scheme == HELD:
        return Trial(Histogram.of(np.append(starts, path[moved])), _NOTHING, events, error)
    return Trial(Histogram.of(starts), Histogram.of(changes[moved]), events, error)
