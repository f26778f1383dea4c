"""Exact percentiles and extremes of each column, whichever way the frames are sharded.

Each shard sorts its own values. The driver finds the value of a rank by asking how many values lie
at or below a few probes, and narrowing in: counts add up exactly, so sharding cannot show.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from motionpiece import _native
from motionpiece.cells.shards import Shards
from motionpiece.fit.shard import FitShard, added
from motionpiece.quantize.arrays import Floats, Indices
from motionpiece.quantize.kinds.discrete import MOST_LEVELS, most_levels
from motionpiece.quantize.summary import ColumnStatistics

_RESTING_ONE_IN = 32
_PROBES = 64
_ARCS = 512


class SortedColumns:
    """A shard's side."""

    def __init__(self, arrays: Sequence[Sequence[Floats]]) -> None:
        self._columns: list[Floats] = []
        for parts in arrays:
            _native.check_interrupt()
            self._columns.append(column := np.concatenate(parts or [np.empty(0, np.float32)]))
            column.sort()
            # -0.0 becomes 0.0, or the order of files would decide which is seen.
            zero = column.dtype.type(0)
            column[column.searchsorted(zero) : column.searchsorted(zero, "right")] = 0

    def distinct_values(self, others: Sequence[Floats]) -> tuple[Indices, Floats]:
        """Each column's size, and its lowest distinct values and its highest, padded with NaN.

        `others` has each column's further values.
        """
        found = []
        for column, more in zip(self._columns, others, strict=True):
            places = [0] if len(column) else []
            while places and len(places) <= MOST_LEVELS and places[-1] < len(column) - 1:
                after = int(column.searchsorted(column[places[-1]], "right"))
                places.append(min(after, len(column) - 1))
            found.append(np.concatenate([column[places], column[-1:], more]))
        return np.array(list(map(len, self._columns))), _padded(found, np.nan)

    def resting_candidates(self) -> Floats:
        """A value that fills a share of all frames fills that share of some shard's."""
        found = []
        for column in self._columns:
            values = column[:: max(1, len(column) // _RESTING_ONE_IN)]
            held = column.searchsorted(values, "right") - column.searchsorted(values)
            found.append(values[held * _RESTING_ONE_IN > len(column)])
        return _padded(found, np.nan)

    def count_at_most(self, probes: Floats) -> Indices:
        # Searching with wider probes would copy a column, so they are rounded down instead.
        with np.errstate(over="ignore"):
            narrow = probes.astype(np.float32)
            narrow = np.where(narrow > probes, np.nextafter(narrow, np.float32(-np.inf)), narrow)
        return np.array(
            [
                column.searchsorted(single if column.itemsize == 4 else double, "right")
                for column, single, double in zip(self._columns, narrow, probes, strict=True)
            ]
        )


def _padded(rows: Sequence[Floats], filler: float) -> Floats:
    """Returns one array, since many small ones take longer to send than to find."""
    shape = len(rows), max(map(len, rows))
    table = np.full(shape, filler, np.result_type(*{row.dtype for row in rows}))
    for target, row in zip(table, rows, strict=True):
        target[: len(row)] = row
    return table


def _distinct_by_row(tables: Sequence[Floats]) -> list[Floats]:
    return [np.unique(row[~np.isnan(row)]) for row in np.hstack(tables)]


def _to_keys(values: Floats) -> NDArray[np.uint64]:
    """Integers in the order of the floats, and as dense as their precision."""
    bits = values.view(f"u{values.itemsize}")
    sign = bits.dtype.type(2 ** (8 * values.itemsize - 1))
    return np.where(bits >= sign, ~bits, bits | sign).astype(np.uint64)


def _from_keys(keys: NDArray[np.uint64], dtype: np.dtype[Any]) -> Floats:
    bits = keys.astype(f"u{dtype.itemsize}")
    sign = bits.dtype.type(2 ** (8 * dtype.itemsize - 1))
    return np.where(bits >= sign, bits ^ sign, ~bits).view(dtype)


def _count_at_most(shards: Shards[FitShard], probes: Floats) -> Indices:
    return added(shards.run(FitShard.count_at_most, probes))


def _select(shards: Shards[FitShard], ranks: NDArray[np.int64], bounds: Floats) -> Any:
    """The values of (columns, k) ranks, given each column's (lowest, highest).

    It takes a round for every six bits of the bounds' type, which must hold every value.
    """
    low, high = (np.broadcast_to(_to_keys(bounds[:, [end]]), ranks.shape) for end in (0, 1))
    steps = np.arange(1, _PROBES + 1, dtype=np.uint64)
    while (low < high).any():
        span, one = (high - low)[..., None], np.uint64(1)
        width = span // np.uint64(_PROBES) + one
        probes = low[..., None] + np.minimum(steps * width - one, span)
        counts = _count_at_most(shards, _from_keys(probes, bounds.dtype))
        below = (counts <= ranks[..., None]).sum(axis=-1, keepdims=True)
        high = np.take_along_axis(probes, below, -1)[..., 0]
        low = low + (below.astype(np.uint64) * width)[..., 0]
    return _from_keys(high, bounds.dtype).astype(float) + 0.0


def gather_statistics(
    shards: Shards[FitShard], by_shard: Sequence[NDArray[np.float64]], periods: Sequence[float]
) -> list[ColumnStatistics | None]:
    """The driver's side. None for a column that has no values.

    `by_shard` has each shard's (columns, 2) extremes over its chunks, and `periods` is 0 for a
    column that is no angle.
    """
    extremes = np.column_stack([np.min(by_shard, axis=0)[:, 0], np.max(by_shard, axis=0)[:, 1]])
    counted, found = zip(*shards.run(FitShard.distinct_values), strict=True)
    sizes, distinct = added(counted), _distinct_by_row(found)

    extremes[sizes == 0] = 0
    bounds = extremes.astype(distinct[0].dtype)

    def percentiles(first: NDArray[np.int64]) -> tuple[Any, Any, Any]:
        """Counted from rank `first`, with the ranks before it a period further on."""
        places = (sizes[:, None] - 1) * np.array([0.01, 0.5, 0.99])
        ranks = np.hstack([np.floor(places), np.ceil(places)]).astype(np.int64) + first[:, None]
        turns, ranks = np.divmod(ranks, np.maximum(sizes, 1)[:, None])
        values = _select(shards, np.where(sizes[:, None], ranks, -1), bounds)
        lower, upper = np.hsplit(values + turns * np.array(periods)[:, None], 2)
        q01, _, q99 = (lower + (upper - lower) * (places % 1)).T
        return q01, lower[:, 1], q99

    q01, median, q99 = percentiles(np.zeros_like(sizes))
    arcs = arc_medians = np.zeros(len(sizes))
    if any(periods) and (first := _ranks_after_gap(shards, extremes, periods)).any():
        start, arc_medians, end = percentiles(first)
        arcs = np.where(first, end - start, 0)

    ranges = np.where(q99 > q01, q99 - q01, extremes[:, 1] - extremes[:, 0])
    ranges = np.where(ranges > 0, ranges, np.median(ranges[ranges > 0]) if ranges.any() else 1.0)
    return [
        ColumnStatistics(
            minimum=float(extremes[index, 0]),
            maximum=float(extremes[index, 1]),
            q01=float(q01[index]),
            median=float(median[index]),
            q99=float(q99[index]),
            range=float(ranges[index]),
            levels=tuple(values.tolist()) if len(values) <= most_levels(sizes[index]) else (),
            arc=float(arcs[index]),
            arc_median=float(arc_medians[index]),
        )
        if sizes[index]
        else None
        for index, values in enumerate(distinct)
    ]


def _ranks_after_gap(
    shards: Shards[FitShard], extremes: NDArray[np.float64], periods: Sequence[float]
) -> NDArray[np.int64]:
    """For each angle, the rank that follows the circle's widest emptiest arc; 0 at the seam."""
    edges = extremes[:, :1] + np.outer(periods, np.arange(1, _ARCS + 1) / _ARCS)
    edges[:, -1] = np.inf
    first = np.zeros(len(periods), np.int64)
    for index, below in enumerate(_count_at_most(shards, edges)):
        if below[-1] and 0 < np.ptp(extremes[index]) <= periods[index] * (1 + 1e-6):
            counts = np.diff(below, prepend=0)
            fuller = np.flatnonzero(counts > counts.min())
            gaps = np.diff(fuller, append=fuller[:1] + _ARCS)
            if len(gaps) and gaps.max() > gaps[-1]:
                first[index] = below[fuller[gaps.argmax()]] % below[-1]
    return first


def gather_resting_values(shards: Shards[FitShard]) -> list[NDArray[np.float64]]:
    """Each column's values that many frames hold exactly: an end stop, a centred stick."""
    candidates = _distinct_by_row(shards.run(FitShard.resting_candidates))
    values = _padded(candidates, 0).astype(float)
    probes = np.hstack([values, np.nextafter(values, -np.inf), np.full((len(values), 1), np.inf)])
    counts = _count_at_most(shards, probes)
    at_most, below = np.hsplit(counts[:, :-1], 2)
    rests = (at_most - below) * _RESTING_ONE_IN > counts[:, -1:]
    return [
        own[kept[: len(own)]].astype(float) for own, kept in zip(candidates, rests, strict=True)
    ]
