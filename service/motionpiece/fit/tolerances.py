"""From a column's rule and statistics to its kind, reach and tolerance."""

from __future__ import annotations

import math
import warnings

import numpy as np

from motionpiece import _native
from motionpiece.errors import MotionPieceError, MotionPieceWarning
from motionpiece.quantize.alphabet import TooFineError
from motionpiece.quantize.column import Outline
from motionpiece.quantize.kinds import Discrete, Position, Reach
from motionpiece.quantize.rotations import RotationGroup
from motionpiece.quantize.rules import ColumnRule
from motionpiece.quantize.summary import ColumnStatistics
from motionpiece.sources.guesses import ERASING_SHARE, KEEPING_SHARE

REACH = 10  # ranges beyond the training data's extremes
_FINEST_OF_DEFAULT = (
    1e-3  # A finer tolerance would take more digits than a vocabulary has room for.
)


def signal_statistics(group: RotationGroup) -> dict[int, ColumnStatistics]:
    """By column. No rotation has a signal beyond a whole turn, nor a change in it beyond two."""
    far = math.ceil((1 + group.delta) * math.tau * _native.SIGNAL_PER_RADIAN) + 0.0
    typical = group.from_quaternions(np.array(group.reference)).tolist()
    return {
        column: ColumnStatistics(-far, far, -far, value + 0.0, far, 2 * far, ())
        for column, value in zip(group.columns, typical, strict=True)
    }


def reach_of(found: ColumnStatistics, ranges: int = REACH) -> Reach:
    margin = ranges * found.range * (1 + 2**-10)
    return Reach(found.minimum - margin, found.maximum + margin, found.median)


def outline_column(
    rule: ColumnRule, found: ColumnStatistics, horizon: int, relative: bool, scale: float = 1
) -> Outline:
    """`scale` multiplies the rule's tolerance."""
    kind, reach = rule.kind.fitted(found, reach_of(found, 0 if rule.kind.grouped else REACH))
    if found.levels and kind == Position():
        kind = Discrete()

    magnitude = max(-reach.lowest, reach.highest)
    if not magnitude < 1e150:
        raise MotionPieceError(f"column {rule.name} holds values beyond the limit of 1e148")
    extent = kind.extent(reach, horizon)
    finest = 2.01 * max(extent / _native.MAX_GRID_STEPS, magnitude / _native.MAX_MAGNITUDE_STEPS)
    finest = max(finest, 1e-150)
    # An angle that is logged over many turns still moves on one circle.
    size = min(found.arc or found.range, getattr(kind, "period", math.inf))
    tolerance = rule.tolerance / 100 * size if rule.percent else rule.tolerance
    if 0 < ERASING_SHARE * rule.travel < tolerance and not found.levels:
        tolerance = max(KEEPING_SHARE * rule.travel, finest, _FINEST_OF_DEFAULT * tolerance)
        message = (
            f"column {rule.name} moves by only about {rule.travel:.3g} within an episode, which "
            f"{rule.tolerance:g}% of its range would erase; its tolerance is {tolerance:.3g}"
        )
        warnings.warn(message, MotionPieceWarning, stacklevel=2)
    tolerance *= scale
    if tolerance < finest:
        problem = f"column {rule.name} reaches too far for a tolerance of {tolerance:.3g}"
        if not rule.percent or scale != 1:
            raise TooFineError(f"{problem}; the finest that works is {finest * 1.01:.3g}")
        warnings.warn(f"{problem}; it gets {finest:.3g}", MotionPieceWarning, stacklevel=2)
        tolerance = finest
    return Outline(
        rule.name, kind, tolerance, *reach, relative, found.levels if kind.exact else (0,)
    )
