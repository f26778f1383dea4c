"""Trying a quantizer on sample chunks: counts that add up exactly across shards."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from motionpiece.quantize.arrays import Indices
from motionpiece.quantize.bases.basis import SampleChunks
from motionpiece.quantize.bases.time.column import (
    DISCRETE,
    HELD,
    LINES,
    Constants,
    TimeColumn,
    native_quantizer,
)
from motionpiece.quantize.summary import Histogram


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


def run_trials(
    constants: Constants,
    contenders: Sequence[Sequence[TimeColumn]],
    horizon: int,
    sample: SampleChunks,
) -> list[list[Trial]]:
    """For each contender, one Trial for each column."""
    return [_run_trial(constants, columns, horizon, sample) for columns in contenders]


def _run_trial(
    constants: Constants, columns: Sequence[TimeColumn], horizon: int, sample: SampleChunks
) -> list[Trial]:
    quantizer = native_quantizer(constants, columns, horizon)
    parts = [[Trial(_NOTHING, _NOTHING, 0, 0)] for _ in columns]
    for used, chunks in sample:
        paths, errors = quantizer.trace(np.ascontiguousarray(chunks, float), used)
        for index, path, error in zip(used, paths, errors.tolist(), strict=True):
            if columns[index].scheme != DISCRETE:
                parts[index].append(_count(columns[index], path, error))
    return [Trial.merged(trials) for trials in parts]


def _count(column: TimeColumn, path: Indices, error: int) -> Trial:
    starts = path[:0, 0] if column.kind.from_zero else path[:, 0]
    changes = np.diff(path, prepend=0 if column.kind.from_zero else path[:, :1])
    if column.scheme == LINES:
        changes = np.diff(changes, prepend=0)
    moved = changes != 0
    events = int(np.count_nonzero(moved))
    if column.scheme == HELD:
        return Trial(Histogram.of(np.append(starts, path[moved])), _NOTHING, events, error)
    return Trial(Histogram.of(starts), Histogram.of(changes[moved]), events, error)
