"""How one column is quantized. `native/quantize/column.h` gives the arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from motionpiece import _native

HELD, STEPS, LINES, DISCRETE = SCHEMES = ("held", "steps", "lines", "discrete")


@dataclass(frozen=True)
class Column:
    name: str
    scheme: str
    tolerance: float
    lowest: float  # the reach: values from `lowest` to `highest` can be encoded
    highest: float
    median: float  # of the training data; the grid passes through it unless the column is a delta
    delta: bool
    relative: bool  # to the state on a chunk's first frame
    period: float  # of an angle; 0 for any other column
    wrap_from: float  # an angle decodes to [wrap_from, wrap_from + period)
    levels: tuple[float, ...]  # grid points that one atom states, or a discrete column's values
    bases: tuple[int, ...]  # of the digits of a change, lowest first
    level_prices: tuple[int, ...]  # in eighths of a bit; they steer the encoder's search
    change_prices: tuple[int, ...]

    @property
    def origin(self) -> float:
        return 0.0 if self.delta else self.median

    @property
    def step(self) -> float:
        return self.tolerance * _native.GRID_PER_TOLERANCE

    @property
    def states_level(self) -> bool:
        return not self.delta and not (self.scheme == DISCRETE and len(self.levels) == 1)

    @property
    def slot_count(self) -> int:
        return self.states_level + len(self.bases)

    @property
    def atom_count(self) -> int:
        return self.states_level * len(self.levels) + sum(base - 1 for base in self.bases)

    def to_native(self) -> _native.Column:
        return _native.Column(
            SCHEMES.index(self.scheme),
            self.tolerance,
            self.origin,
            self.lowest,
            self.highest,
            self.delta,
            self.period,
            self.wrap_from,
            self.levels,
            self.bases,
            self.level_prices,
            self.change_prices,
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Column:
        """Checks the types; the native quantizer checks the values."""
        for field, kind in (("name", str), ("delta", bool), ("relative", bool)):
            if not isinstance(stored[field], kind):
                raise TypeError(f"a column's {field} must be a {kind.__name__}")
        if stored["scheme"] not in SCHEMES:
            raise ValueError(f"a column's scheme must be one of {SCHEMES}")
        if not stored["lowest"] <= stored["median"] <= stored["highest"] and not stored["period"]:
            raise ValueError("a column's median must be within its reach")
        # Other tools write 1.0 as 1, which must not change the fingerprint.
        numbers = ("tolerance", "lowest", "highest", "median", "period", "wrap_from")
        fields = {**stored, **{field: float(stored[field]) for field in numbers}}
        if stored["scheme"] == DISCRETE:
            fields["levels"] = map(float, stored["levels"])
        lists = ("levels", "bases", "level_prices", "change_prices")
        return cls(**{**fields, **{field: tuple(fields[field]) for field in lists}})


def native_quantizer(columns: Sequence[Column], horizon: int) -> _native.Quantizer:
    return _native.Quantizer([column.to_native() for column in columns], horizon)
