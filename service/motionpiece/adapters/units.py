"""Tells whether a host's statistics describe the data that a tokenizer was fitted on.

A tokenizer keeps only each column's median and reach, so the comparison is coarse. It finds
radians against degrees, metres against millimetres, and absolute against relative values.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from motionpiece.adapters.normalization import Normalization
from motionpiece.fit.tolerances import REACH
from motionpiece.quantize.column import Column

_FACTOR = 5  # a few episodes can well differ from their whole dataset by less


class _Seen(NamedTuple):
    """A column as the host's statistics have it. Its size is from `least` to `most`."""

    mean: float
    least: float
    most: float


def unit_doubts(
    columns: Sequence[Column], normalization: Normalization, given: Normalization
) -> Iterator[str]:
    """`given` holds the host's statistics, and `normalization` is it in the tokenizer's units."""
    scaled, shifted = [], []
    for column, seen in zip(columns, _seen(normalization, given), strict=False):
        if ratio := _ratio(column, seen):
            scaled.append(f"{column.name} ({ratio})")
        elif _is_shifted(column, seen.mean, coarsely=given.statistics is None):
            shifted.append(column.name)
    advice = "check that both have the same columns and units, and are both relative or absolute"
    if all(column.median == 0 and column.lowest == -column.highest for column in columns):
        advice += "; a tokenizer for normalized chunks, such as a pretrained one, needs no --stats"
    if scaled:
        yield (
            "the statistics seem to be in other units than the tokenizer's training data, so its "
            f"tolerance would not mean what it says: {', '.join(scaled)}; {advice}"
        )
    if shifted:
        yield (
            f"the statistics of {', '.join(shifted)} lie far from the tokenizer's training data; "
            + advice
        )


def _seen(normalization: Normalization, given: Normalization) -> Iterator[_Seen]:
    if given.statistics is None:  # a spread may be a host's epsilon, so nothing bounds the size
        for centre, spread in zip(normalization.centre, normalization.spread, strict=True):
            yield _Seen(centre, spread, math.inf)
        return
    mean, std, low, high, q01, q99 = (
        given.statistics.get(name, given.width)
        for name in ("mean", "std", "min", "max", "q01", "q99")
    )
    # LeRobot's percentiles are those of its widest episodes, so extremes serve better.
    span = np.where(np.isnan(high - low), q99 - q01, (high - low) / (2 * REACH + 1))
    least = np.fmax(2 * std, np.fmax(span, 0))
    # Percentiles say nothing of the size of a column that moves only rarely.
    most = np.fmin(high - low, np.where(np.isnan(high - low) & (q99 - q01 > std), least, np.inf))
    mean = np.where(np.isnan(mean), given.centre, mean)
    gain = np.divide(normalization.spread, given.spread)
    mean = normalization.restore(given.normalize(mean))
    yield from map(_Seen, mean, least * gain, most * gain)


def _size(column: Column) -> float:
    """About the column's range in training; more, if it had outliers."""
    return (column.highest - column.lowest) / (2 * REACH + 1)


def _ratio(column: Column, seen: _Seen) -> str | None:
    if column.kind.grouped:  # its reach is not in its unit
        low, high = column.kind.decoded_range(column.reach, column.tolerance)
        return "far larger" if max(seen.least, abs(seen.mean)) > 2 * (high - low) else None
    size = _size(column)
    if seen.least > _FACTOR * size:
        return f"about {_typical(seen) / size:.3g} times as large"
    # These have a reach that does not come from their own motion.
    constant = column.kind.exact and len(column.levels) == 1
    still = (column.delta or column.period) and seen.most == 0
    widened = column.period in (-column.lowest, column.highest)
    if seen.most * _FACTOR < size and not (constant or still or widened):
        return f"about 1/{size / seen.most:.3g} as large" if seen.most else "constant"
    return None


def _typical(seen: _Seen) -> float:
    return min(seen.most, 2 * seen.least) if math.isfinite(seen.most) else seen.least


def _is_shifted(column: Column, mean: float, coarsely: bool) -> bool:
    if column.kind.grouped:
        return False
    if coarsely or column.period:
        return not column.lowest <= mean <= column.highest
    return abs(mean - column.median) > 2 * _size(column)
