"""A column in time order. `native/time_basis/time_column.h` gives the arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from motionpiece import _native
from motionpiece.quantize.column import Column, check_stored
from motionpiece.quantize.kinds import Angle, Delta, Discrete, Kind, Position

HELD, STEPS, LINES, DISCRETE = SCHEMES = ("held", "steps", "lines", "discrete")

# The stored form is flat, and says the kind with `delta`, `period` and `scheme`.
_NUMBERS = ("tolerance", "lowest", "highest", "median")
_LISTS = ("levels", "bases", "level_prices", "change_prices")
_STORED = ("name", "scheme", *_NUMBERS, "delta", "relative", "period", "wrap_from", *_LISTS)


@dataclass(frozen=True)
class Constants:
    """What decides the tokens beside a tokenizer's file. A format version fixes them."""

    grid_per_tolerance: float
    timing_bits: float  # the search's charge for saying when a change happens
    shared_timing_bits: float  # the same, on a frame where an earlier column changes too
    large_change_bits: float  # for a change too large to have a price of its own
    correction_bits: float  # for a start that is no level, and so takes a second atom
    error_bits: float  # for an error of the whole tolerance, on one frame


@dataclass(frozen=True)
class TimeColumn(Column):
    def to_native(self) -> _native.TimeColumn:
        scheme = SCHEMES.index(self.scheme)
        return _native.TimeColumn(
            self._common_native(), scheme, self.level_prices, self.change_prices
        )

    def to_json(self) -> dict[str, Any]:
        return {field: getattr(self, field) for field in _STORED}

    @classmethod
    def from_json(cls, stored: dict[str, Any], constants: Constants) -> TimeColumn:
        """Checks the types. The native quantizer and the fingerprint check the values."""
        check_stored(stored, _STORED, SCHEMES)
        if not isinstance(stored["delta"], bool):
            raise TypeError("a column's delta must be a bool")
        if not stored["lowest"] <= stored["median"] <= stored["highest"] and not stored["period"]:
            raise ValueError("a column's median must be within its reach")
        # Other tools write 1.0 as 1, which must not change the fingerprint.
        fields: dict[str, Any] = {field: float(stored[field]) for field in _NUMBERS}
        fields.update({field: tuple(stored[field]) for field in _LISTS})
        if stored["scheme"] == DISCRETE:
            fields["levels"] = tuple(map(float, stored["levels"]))
        return cls(
            name=stored["name"],
            kind=_stored_kind(stored),
            relative=stored["relative"],
            scheme=stored["scheme"],
            step=fields["tolerance"] * constants.grid_per_tolerance,
            **fields,
        )


def _stored_kind(stored: dict[str, Any]) -> Kind:
    if stored["delta"] + bool(stored["period"]) + (stored["scheme"] == DISCRETE) > 1:
        raise ValueError("a column is only one of a delta, an angle and discrete")
    if stored["period"]:
        return Angle(float(stored["period"]), float(stored["wrap_from"]))
    return (
        Delta() if stored["delta"] else Discrete() if stored["scheme"] == DISCRETE else Position()
    )


def native_quantizer(
    constants: Constants, columns: Sequence[TimeColumn], horizon: int, marks_end: bool = False
) -> _native.Quantizer:
    weights = _native.SearchWeights(
        timing=constants.timing_bits,
        shared_timing=constants.shared_timing_bits,
        large_change=constants.large_change_bits,
        correction=constants.correction_bits,
        error=constants.error_bits,
    )
    return _native.TimeQuantizer(
        [column.to_native() for column in columns], horizon, weights, marks_end
    )
