"""The envelope: the values to which decoding holds each column.

A span is in the terms that a basis sees. For a rotation those are its three signals, and an angle's
span is the arc upwards from its low end. `native/quantize/envelope.h` does the clamping.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from motionpiece import _native
from motionpiece.errors import MotionPieceError
from motionpiece.quantize.column import Outline
from motionpiece.quantize.rules import per_column

Span = tuple[float, float]
EnvelopeOption = Sequence[Any] | NDArray[Any]
"""(low, high), each a number, one number for each column, or {pattern: number}."""

MARGIN = 0.01
"""What a fit adds at each end, as a share of the distance between the extremes that it saw."""

NORMALIZED: Span = (-_native.NORMALIZED_ENVELOPE, _native.NORMALIZED_ENVELOPE)
_UNBOUNDED = 1e150  # beyond any value that can be encoded


def around(column: Outline, lowest: float, highest: float) -> Span:
    """Returns the span for a column whose training values have these extremes."""
    if column.kind.from_zero or column.relative:  # holding still is always possible
        lowest, highest = min(lowest, 0.0), max(highest, 0.0)
    margin = 0 if column.kind.exact else MARGIN * (highest - lowest)
    return lowest - margin + 0.0, highest + margin + 0.0


def in_own_units(columns: Sequence[Outline], spans: Sequence[Span]) -> NDArray[np.float64]:
    """Returns a (2, D) array of bounds on the numbers that each column decodes to."""
    pairs = zip(columns, spans, strict=True)
    return np.array([column.kind.decoded_span(*span, column.tolerance) for column, span in pairs]).T


def changed(
    columns: Sequence[Outline], spans: Sequence[Span], low: Any, high: Any
) -> tuple[Span, ...]:
    """Returns the spans with the ends that a user gives. None leaves an end as it is."""
    names = [column.name for column in columns]
    given = (per_column(ends, names, None, what) for ends, what in ((low, "low"), (high, "high")))
    by_name = isinstance(low, Mapping) or isinstance(high, Mapping)
    result = []
    for column, span, *ends in zip(columns, spans, *given, strict=True):
        if column.kind.grouped:
            if by_name and ends != [None, None]:
                raise MotionPieceError(
                    f"{column.name} is part of a rotation, whose envelope only a fit can set"
                )
            result.append(span)
            continue
        lowest, highest = (
            old if new is None else _end(new) for old, new in zip(span, ends, strict=True)
        )
        if not lowest <= highest:
            raise MotionPieceError(
                f"the envelope of {column.name} cannot run from {lowest:g} to {highest:g}"
            )
        if (column.kind.from_zero or column.relative) and not lowest <= 0 <= highest:
            raise MotionPieceError(f"{column.name} holds moves, so its envelope must include 0")
        result.append((lowest, highest))
    return tuple(result)


def _end(value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if math.isnan(number):
        raise MotionPieceError(f"the ends of an envelope are numbers, not {value!r:.40}")
    return min(max(number, -_UNBOUNDED), _UNBOUNDED)
