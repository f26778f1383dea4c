"""Columns that hold a move for each frame."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from motionpiece import _native
from motionpiece.quantize.arrays import Floats
from motionpiece.quantize.kinds.kind import Kind, Reach
from motionpiece.quantize.summary import ColumnStatistics


@dataclass(frozen=True)
class Delta(Kind):
    """The running sum from the chunk's start is within tolerance, so the robot does not drift."""

    name, labels, from_zero = "delta", ("delta",), True

    def to_native(self) -> _native.Kind:
        return _native.Delta()

    def still(self, last: Floats) -> Floats:
        return np.zeros_like(last)

    def path(self, values: Floats) -> Floats:
        return values.cumsum(axis=-1)

    def positions(self, values: Floats) -> Floats:
        return self.path(values)

    def value_changes(self, position_changes: Floats) -> Floats:
        return np.diff(position_changes, prepend=0)

    def fitted(self, found: ColumnStatistics, reach: Reach) -> tuple[Kind, Reach]:
        return self, Reach(min(reach.lowest, 0.0), max(reach.highest, 0.0), reach.median)

    def extent(self, reach: Reach, horizon: int) -> float:
        return super().extent(reach, horizon) * horizon
