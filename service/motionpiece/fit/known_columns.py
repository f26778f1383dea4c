"""Whether new data is what a tokenizer's columns were fitted on, from what the tokenizer keeps."""

from __future__ import annotations

import math
import warnings
from collections.abc import Collection, Sequence

from motionpiece.errors import MotionPieceError, MotionPieceWarning
from motionpiece.fit.extension import OWN_NAMES
from motionpiece.fit.tolerances import REACH
from motionpiece.quantize.column import Column
from motionpiece.quantize.kinds.rotation import RotationPart
from motionpiece.quantize.summary import ColumnStatistics
from motionpiece.sources.units import Pair, Spread, other_units
from motionpiece.tokenizer.model import Model

_OTHER_RANGE = 3  # times the width


def check_known_columns(
    old: Model, statistics: Sequence[ColumnStatistics | None], by_count: Collection[int]
) -> None:
    """The data must be in the old units, of the old robot and, for the time basis, in its reach.

    `by_count` are the columns that were matched only because their number is the same.
    """
    present = [(c, found) for c, found in zip(old.columns, statistics, strict=False) if found]
    for column, found in () if old.quantizer.has_gate else present:
        if found.minimum < column.lowest or found.maximum > column.highest:
            raise MotionPieceError(
                f"column {column.name} runs from {found.minimum:.6g} to {found.maximum:.6g}, "
                f"beyond its reach of {column.lowest:.6g} to {column.highest:.6g}; check its unit "
                f"or, if this is another robot, {OWN_NAMES}"
            )
    moving = [(c, found) for c, found in present if not (c.kind.exact or found.levels)]
    difference = other_units([pair for one in moving if (pair := _then_and_now(*one))])
    rescaled = [difference.described("the vocabulary", "the data")] if difference else []
    if difference and 2 * len(difference.pairs) > len(moving):
        raise MotionPieceError(
            f"the data is in other units than the vocabulary's tokenizer: {rescaled[0]}; convert "
            f"it or, if this is another robot, {OWN_NAMES}"
        )

    unnamed = {old.names.names[index] for index in by_count if index < len(old.columns)}
    apart = [column.name for column, found in moving if _elsewhere(column, found)]
    evidence = f"{len(apart)} of {len(moving)} columns move in other ranges"
    if 2 * len(unnamed.intersection(apart)) > len(moving):
        raise MotionPieceError(
            f"only their number matches these columns to the vocabulary's, and {evidence}; "
            f"if this is another robot, {OWN_NAMES}; if not, give columns= the old names"
        )
    if rescaled or 3 * len(apart) > len(moving):
        message = (
            f"the data differs from what the vocabulary's tokenizer was fitted on: "
            f"{(rescaled or [evidence])[0]}; if this is another robot, {OWN_NAMES}"
        )
        warnings.warn(message, MotionPieceWarning, stacklevel=2)


def _width_then(column: Column) -> float:
    """The old range and a little more, since the reach is the extremes and REACH ranges around."""
    return (column.highest - column.lowest) / (2 * REACH + 1)


def _then_and_now(column: Column, found: ColumnStatistics) -> Pair | None:
    """Returns None for a column that has no unit, or no usual size."""
    centre, width = column.median, _width_then(column)
    if isinstance(column.kind, RotationPart):
        if column.kind.largest < math.pi or column.kind.from_zero:
            return None
        centre, width = 0, column.kind.largest
    elif column.period:
        centre, width = 0, column.period / 2
    low, high = (found.q01, found.q99) if found.q01 < found.q99 else (found.minimum, found.maximum)
    if (column.period or column.kind.grouped) and width < math.tau > high - low:
        return None  # It is in radians, and no unit gives smaller numbers.
    if not (column.period or column.kind.grouped):
        # Outliers count in the old width, so the new ones may make up for as much.
        outliers = (found.maximum - found.minimum - (high - low)) / (2 * REACH + 1)
        margin = min(max(width - (high - low), 0), outliers) / 2
        low, high = low - margin, high + margin
    then = Spread.between(centre - width / 2, centre + width / 2)
    return Pair(column.name, then, Spread.between(low, high))


def _elsewhere(column: Column, found: ColumnStatistics) -> bool:
    if column.period or column.kind.grouped:
        return False
    then = _width_then(column)
    beyond_new = max(found.q01 - column.median, column.median - found.q99)
    return (
        found.range > _OTHER_RANGE * then
        or beyond_new > then / 4
        or abs(found.median - column.median) > then * 0.6
    )
