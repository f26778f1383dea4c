"""What a column's values mean. Each kind is a file here, with its arithmetic in `native/kinds`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from motionpiece.quantize.kinds.angle import Angle
from motionpiece.quantize.kinds.delta import Delta
from motionpiece.quantize.kinds.discrete import Discrete
from motionpiece.quantize.kinds.kind import Kind, Position, Reach
from motionpiece.quantize.kinds.rotation import RotationPart, TurnPart

KINDS: tuple[type[Kind], ...] = (Delta, Angle, Discrete, Position, RotationPart, TurnPart)

__all__ = ["KINDS", "Angle", "Delta", "Discrete", "Kind", "Position", "Reach", "read_kind"]


def read_kind(stored: Mapping[str, Any]) -> Kind:
    """The inverse of `Kind.stored`."""
    for kind in KINDS:
        if kind.name == stored["name"]:
            return kind(**{field: float(stored[field]) for field in stored if field != "name"})
    raise ValueError(f"a column's kind must be one of {[kind.name for kind in KINDS]}")
