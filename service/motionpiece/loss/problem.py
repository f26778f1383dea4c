"""A checked cross-entropy call, in the form that both back ends take."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from motionpiece.errors import MotionPieceError

# NumPy, CuPy and torch share no array type, and the last two are optional.
Array = Any

INSTALL_HINT = "install motionpiece[cuda12] or motionpiece[cuda13], whichever matches the driver"


class TargetError(MotionPieceError):
    """A target is not a class id, the ignore id or a row of weights."""


class Operand(NamedTuple):
    """A NumPy or CuPy array with the name of its element type.

    Neither library has a bfloat16 of its own, so such an array holds the bits as 16-bit integers.
    """

    array: Array
    element: str


@dataclass
class Problem:
    """The arguments of one call, as views of the caller's arrays."""

    logits: Operand  # (N, V)
    targets: Operand  # (N,) ids or (N, V) weights
    allowed: Array | None  # (N, ceil(V / 32)) int32, with one bit for each class
    ignore_index: int
    smoothing: float
    check_targets: bool

    @property
    def has_weights(self) -> bool:
        return bool(self.targets.array.ndim == 2)
