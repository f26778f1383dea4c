"""What a fit measures of the data, in forms that do not depend on how it is sharded."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from motionpiece.quantize.arrays import Indices


@dataclass(frozen=True)
class ColumnStatistics:
    minimum: float
    maximum: float
    q01: float
    median: float
    q99: float
    range: float  # what a percentage and the reach refer to; never 0
    levels: tuple[float, ...]  # every value of a discrete column; empty for any other
    arc: float = 0.0  # for an angle that crosses its seam, the range around the circle
    arc_median: float = 0.0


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

    def nonzero(self) -> Histogram:
        return Histogram(self.values[self.values != 0], self.counts[self.values != 0])

    @property
    def total(self) -> int:
        return int(self.counts.sum())
