"""A column from coarse to fine. `native/cosine_basis/cosine_quantizer.h` gives the arithmetic."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from motionpiece import _native
from motionpiece.quantize.column import Column, check_stored
from motionpiece.quantize.kinds import read_kind

COSINE, HELD, DISCRETE = SCHEMES = ("cosine", "held", "discrete")

_NUMBERS = ("tolerance", "lowest", "highest", "median")
_STORED = ("name", "kind", "scheme", *_NUMBERS, "relative", "levels", "bases", "rounding")
_OF_HEAD = ("head", "head_reach")


@dataclass(frozen=True)
class Rounding:
    """How coefficients become whole numbers. `native/cosine_basis/cosine_column.h` has each.

    It is stored with the column, so a later release can choose better without a new format.
    """

    unit: float = 3.4
    dead_zone: float = 0.75
    margin: float = 0.8
    new_atom: float = 2.0
    rounds: int = 12

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Rounding:
        numbers = (float(stored[name]) for name in ("unit", "dead_zone", "margin", "new_atom"))
        unit, dead_zone, margin, new_atom = numbers
        return cls(unit, dead_zone, margin, new_atom, stored["rounds"])


@dataclass(frozen=True)
class CosineColumn(Column):
    rounding: Rounding

    @property
    def states_level(self) -> bool:
        return super().states_level and not (self.head and self.scheme == COSINE)

    def level_unit(self, horizon: int) -> float:
        """What one more in a level adds to the column's value."""
        if self.scheme == COSINE:
            return self.step * self.rounding.unit / math.sqrt(horizon)
        return self.step

    def to_native(self) -> _native.CosineColumn:
        rounding = _native.Rounding(**vars(self.rounding))
        return _native.CosineColumn(self._common_native(), self.scheme != COSINE, rounding)

    def to_json(self) -> dict[str, Any]:
        nested = {"kind": self.kind.stored(), "rounding": dict(vars(self.rounding))}
        return {
            field: nested.get(field) or getattr(self, field)
            for field in _STORED + _OF_HEAD * bool(self.head_reach)
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any], grid_per_tolerance: float) -> CosineColumn:
        """Checks the types. The native quantizer and the fingerprint check the values."""
        check_stored(stored, _STORED + _OF_HEAD, SCHEMES)
        kind = read_kind(stored["kind"])
        if kind.exact != (stored["scheme"] == DISCRETE):
            raise ValueError("a discrete column, and no other, has the scheme discrete")
        if kind.silent != (not stored["bases"]):
            raise ValueError("a rotation's columns past the third, and no others, have no digits")
        # Other tools write 1.0 as 1, which must not change the fingerprint.
        numbers = {field: float(stored[field]) for field in _NUMBERS}
        return cls(
            name=stored["name"],
            kind=kind,
            relative=stored["relative"],
            levels=tuple(map(float, stored["levels"]) if kind.exact else stored["levels"]),
            scheme=stored["scheme"],
            step=numbers["tolerance"] * grid_per_tolerance,
            bases=tuple(stored["bases"]),
            level_prices=(),
            change_prices=(),
            rounding=Rounding.from_json(stored["rounding"]),
            head=tuple(stored.get("head", ())),
            head_reach=stored.get("head_reach", 0),
            **numbers,
        )


def native_quantizer(
    columns: Sequence[CosineColumn], horizon: int, marks_end: bool = False
) -> _native.Quantizer:
    return _native.CosineQuantizer([column.to_native() for column in columns], horizon, marks_end)
