"""One column of a tokenizer. `native/quantize/column.h` is its counterpart."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from motionpiece import _native
from motionpiece.quantize.kinds import Kind, Reach


@dataclass(frozen=True)
class Outline:
    """All that follows from the user's options and the data's statistics, whatever the basis."""

    name: str
    kind: Kind
    tolerance: float
    lowest: float  # the reach: values from `lowest` to `highest` can be encoded
    highest: float
    median: float  # of the training data
    relative: bool  # to the state on a chunk's first frame
    levels: tuple[float, ...]  # a discrete column's values, or grid points that one atom states

    @property
    def reach(self) -> Reach:
        return Reach(self.lowest, self.highest, self.median)

    @property
    def origin(self) -> float:
        """The value that the grid passes through."""
        return 0.0 if self.kind.from_zero or self.kind.grouped else self.median

    @property
    def states_level(self) -> bool:
        """A path from zero has no level, and a constant has just one, which needs no stating."""
        constant = self.kind.silent or (self.kind.exact and len(self.levels) == 1)
        return not self.kind.from_zero and not constant


@dataclass(frozen=True)
class Column(Outline, ABC):
    """An outline, and how a basis writes it. Each basis has a subclass."""

    scheme: str
    step: float  # of the grid
    bases: tuple[int, ...]  # of the digits of a number, lowest first
    level_prices: tuple[int, ...]  # in eighths of a bit; empty if the basis has no use for them
    change_prices: tuple[int, ...]
    head: tuple[int, ...] = field(default=(), kw_only=True)  # the stride of each place that it has
    head_reach: int = field(default=0, kw_only=True)  # the head's ids say ± this; 0 without a head

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """The column as its format version stores it."""

    @property
    def labels(self) -> list[str]:
        """What sets it apart from a plain position, in words."""
        return [*self.kind.labels, *["relative"] * self.relative]

    @property
    def slot_count(self) -> int:
        return self.states_level + len(self.bases)

    @property
    def atom_count(self) -> int:
        return self.states_level * len(self.levels) + sum(base - 1 for base in self.bases)

    # For users, who can ask any column for these. The package itself asks the kind.

    @property
    def delta(self) -> bool:
        return self.kind.from_zero

    @property
    def period(self) -> float:
        """Of an angle; 0 for any other column."""
        return float(getattr(self.kind, "period", 0.0))

    @property
    def wrap_from(self) -> float:
        """An angle decodes to [wrap_from, wrap_from + period)."""
        return float(getattr(self.kind, "wrap_from", 0.0))

    def _common_native(self) -> _native.Column:
        return _native.Column(
            self.kind.to_native(),
            self.tolerance,
            self.step,
            self.lowest,
            self.highest,
            self.origin,
            self.kind.exact,
            self.states_level,
            self.levels,
            self.bases,
            self.head,
            self.head_reach,
        )


def check_stored(stored: dict[str, Any], fields: Sequence[str], schemes: Sequence[str]) -> None:
    """What every format asks of a stored column."""
    for name, wanted in (("name", str), ("relative", bool)):
        if not isinstance(stored[name], wanted):
            raise TypeError(f"a column's {name} must be a {wanted.__name__}")
    if unknown := stored.keys() - fields:
        raise ValueError(f"a column has no field {min(unknown)}")
    if stored["scheme"] not in schemes:
        raise ValueError(f"a column's scheme must be one of {schemes}")


def bounded_error(
    columns: Sequence[Outline], chunks: ArrayLike, decoded: ArrayLike
) -> NDArray[np.float64]:
    """What the tolerance bounds, for each value of (..., frames, columns), rotations apart."""
    error: NDArray[np.float64] = np.subtract(decoded, chunks, dtype=np.float64)
    by_frame = np.atleast_2d(error)
    for place, column in enumerate(columns):
        by_frame[..., place] = column.kind.error(by_frame[..., place])
    return np.abs(error, out=error)
