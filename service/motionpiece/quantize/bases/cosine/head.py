"""Choosing a row's head: the coefficients that get a token each. See `native/quantize/head.h`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from motionpiece.quantize.bases.cosine.column import COSINE, CosineColumn
from motionpiece.quantize.summary import Histogram

Own = TypeVar("Own", bound=CosineColumn)

MOST_REACH = 159  # so that all atoms stay among the 1,024 ids that survive a trip through openpi
FEWEST_IDS = 3
_MOST_COLUMNS_WITH_RAMPS = 16  # of a robot of which no data is at hand
_USUAL_PERCENT = 95  # of a place's coefficients; the others may be glitches


def reach_for(
    columns: Sequence[CosineColumn], slowest: Sequence[Sequence[Histogram]], ids: int
) -> int:
    """The reach of an alphabet of at most `ids` that says all that was seen, glitches apart."""
    sizes = [
        min(int(np.abs(seen.values).max(initial=0)), 2 * _usual_size(seen))
        for c, own in zip(columns, slowest, strict=True)
        if c.scheme == COSINE
        for seen in own
    ]
    sizes += [
        max(len(c.levels), len(own[0].values))
        for c, own in zip(columns, slowest, strict=True)
        if c.scheme != COSINE
    ]
    return max(1, min(max(sizes) * 9 // 8 + 1, MOST_REACH, (ids - 1) // 2))


def with_head(column: Own, slowest: Sequence[Histogram], reach: int) -> Own:
    """`slowest` has the column's first coefficients on the sample, zeros too."""
    if not reach or column.kind.silent:
        return replace(column, head_reach=reach)
    if column.scheme != COSINE:
        says_level = len(column.levels) <= reach and not (
            column.kind.exact and len(column.levels) == 1
        )
        return replace(column, head=(1,) * says_level, head_reach=reach)
    # A place costs a token in every row, so a shape gets one if most chunks use it.
    places = 1
    while places < len(slowest) and 2 * slowest[places].nonzero().total >= slowest[places].total:
        places += 1
    strides = (_stride(_usual_size(seen), reach) for seen in slowest[:places])
    return replace(column, head=tuple(strides), head_reach=reach)


def with_nominal_head(column: Own, horizon: int, width: int, reach: int) -> Own:
    """The head for a normalized column of which no data is at hand, among `width` columns.

    `Tokenizer.pretrained` gives the same rows in every release, so this may not change.
    """
    if not reach:
        return column
    places = min(horizon, 1 + (width <= _MOST_COLUMNS_WITH_RAMPS))  # Wide robots rest many joints.
    # The alphabet holds a mean of 1.5, or a steady move of 3/8, and half of that in the next shape.
    first = 1.5 / column.level_unit(horizon) * (horizon / 8 if column.kind.from_zero else 1)
    strides = (_stride(first / 2**shape, reach) for shape in range(places))
    return replace(column, head=tuple(strides), head_reach=reach)


def _stride(size: float, reach: int) -> int:
    return min(max(1, math.ceil(size / reach)), 2**31 - 1)


def left_over(column: CosineColumn, slowest: Sequence[Histogram]) -> list[Histogram]:
    """What the codec must still say of each of the first coefficients."""
    left = list(slowest)
    for shape, stride in enumerate(column.head):
        values, counts = left[shape]
        said = np.clip((values + stride // 2) // stride, -column.head_reach, column.head_reach)
        left[shape] = Histogram.of(values - said * stride, counts)
    return [part.nonzero() for part in left]


def _usual_size(seen: Histogram) -> int:
    """A little more than nearly all of the coefficients."""
    sizes, counts = Histogram.of(np.abs(seen.values), seen.counts)
    enough = np.cumsum(counts) * 100 >= _USUAL_PERCENT * seen.total
    return int(sizes[enough.argmax()]) * 9 // 8 if len(sizes) else 0
