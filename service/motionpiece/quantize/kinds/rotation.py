"""One column of a rotation. `quantize/rotations.py` has what the columns do together."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from motionpiece import _native
from motionpiece.quantize.arrays import Floats
from motionpiece.quantize.kinds.kind import Kind, Reach


@dataclass(frozen=True)
class RotationPart(Kind):
    """A basis sees the rotation's three signals in the first three, and nothing in the others.

    So the column's reach is that of a signal, and its tolerance is in degrees.
    """

    place: float  # within the rotation
    identity: float  # its value in no rotation at all
    largest: float  # magnitude that it decodes to

    name, labels, grouped = "rotation", ("rotation",), True

    @property
    def silent(self) -> bool:
        return self.place >= 3

    @property
    def no_motion(self) -> float:
        return self.identity

    def decoded_span(self, low: float, high: float, tolerance: float) -> tuple[float, float]:
        return -self.largest, self.largest

    def decoded_range(self, reach: Reach, tolerance: float) -> tuple[float, float]:
        return -self.largest, self.largest


@dataclass(frozen=True)
class TurnPart(RotationPart):
    """Of a turn on each frame. All the turns since the chunk's start are within tolerance."""

    name, labels, from_zero = "turn", ("rotation", "delta"), True  # type: ignore[assignment]

    def to_native(self) -> _native.Kind:
        return _native.Delta()

    def still(self, last: Floats) -> Floats:
        return np.full_like(last, self.identity)

    def extent(self, reach: Reach, horizon: int) -> float:
        return super().extent(reach, horizon) * horizon
