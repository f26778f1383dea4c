"""Columns that wrap around."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from motionpiece import _native
from motionpiece.quantize.arrays import Floats
from motionpiece.quantize.kinds.kind import Kind, Reach
from motionpiece.quantize.summary import ColumnStatistics


@dataclass(frozen=True)
class Angle(Kind):
    """The error is taken around the circle. Values decode into [wrap_from, wrap_from + period)."""

    period: float
    wrap_from: float = 0.0

    name, labels = "angle", ("angle",)

    def to_native(self) -> _native.Kind:
        return _native.Angle(self.period, self.wrap_from)

    def path(self, values: Floats) -> Floats:
        return np.unwrap(values, period=self.period)

    def shortest(self, moves: Floats) -> Floats:
        return moves - self.period * np.round(moves / self.period)

    def wrapped(self, positions: Floats) -> Floats:
        return self.wrap_from + (positions - self.wrap_from) % self.period

    def near(self, values: Floats, centre: float) -> Floats:
        turns = np.round((values.astype(float) - centre) / self.period)
        return np.asarray(values - self.period * turns)

    def decoded_span(self, low: float, high: float, tolerance: float) -> tuple[float, float]:
        """An arc across the seam has numbers at both ends of the turn."""
        shift = self.period * math.floor((low - self.wrap_from) / self.period)
        end = self.wrap_from + self.period
        if high - shift >= end or self.period - (high - low) < 4 * tolerance:
            return self.wrap_from, end
        return low - shift, high - shift

    def fitted(self, found: ColumnStatistics, reach: Reach) -> tuple[Kind, Reach]:
        """The seam is at 0 if the data never goes below that, and otherwise half a turn away."""
        period = self.period
        counts_from_zero = found.minimum >= 0 and found.maximum > period / 2 * 1.001
        wrap_from = 0.0 if counts_from_zero else -period / 2
        median = wrap_from + (reach.median - wrap_from) % period
        past_any_seam = Reach(min(reach.lowest, -period), max(reach.highest, period), median)
        return Angle(period, wrap_from), past_any_seam

    def starts(self, reach: Reach) -> tuple[float, float]:
        return self.wrap_from, self.wrap_from + self.period

    def extent(self, reach: Reach, horizon: int) -> float:
        return self.period * (2 + horizon / 2)

    def decoded_range(self, reach: Reach, tolerance: float) -> tuple[float, float]:
        return self.starts(reach)
