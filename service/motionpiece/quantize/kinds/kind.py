"""What every kind of column answers. The answers given here are those of a plain position."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from motionpiece import _native
from motionpiece.quantize.arrays import Floats
from motionpiece.quantize.summary import ColumnStatistics


class Reach(NamedTuple):
    """Values from `lowest` to `highest` can be encoded. `median` is the training data's."""

    lowest: float
    highest: float
    median: float


@dataclass(frozen=True)
class Kind:
    """Arrays have the frames on their last axis."""

    name: ClassVar[str]
    labels: ClassVar[tuple[str, ...]] = ()  # what a table of columns says of it
    from_zero: ClassVar[bool] = False  # does its path count from where the chunk starts?
    exact: ClassVar[bool] = False  # do the values seen in training come back exactly?
    grouped: ClassVar[bool] = False  # does it mean something only together with other columns?

    @property
    def silent(self) -> bool:
        """Do the other columns of its group say it all?"""
        return False

    @property
    def no_motion(self) -> float:
        """Relative to the state, the value that stays there."""
        return 0.0

    def stored(self) -> dict[str, Any]:
        return {"name": self.name, **asdict(self)}

    def to_native(self) -> _native.Kind:
        """What turns values into a path and back, and measures the error."""
        return _native.Kind()

    def error(self, differences: Floats) -> NDArray[np.float64]:
        """The signed error that the tolerance bounds, from decoded minus original values."""
        rows = np.ascontiguousarray(differences, float).reshape(-1, differences.shape[-1] or 1)
        return self.to_native().errors(rows).reshape(differences.shape)

    def still(self, last: Floats) -> Floats:
        """The value that keeps the robot where `last` left it. It pads a chunk past an episode."""
        return last

    def path(self, values: Floats) -> Floats:
        """The positions that the values take the robot through, without jumps at a seam."""
        return values

    def positions(self, values: Floats) -> Floats:
        """As `path`, but each within the column's own range."""
        return values

    def value_changes(self, position_changes: Floats) -> Floats:
        """What to add to the values so that their `positions` change by so much."""
        return position_changes

    def shortest(self, moves: Floats) -> Floats:
        """The smallest moves that end where these do."""
        return moves

    def wrapped(self, positions: Floats) -> Floats:
        """The same positions, within the column's own range."""
        return positions

    def near(self, values: Floats, centre: float) -> Floats:
        """The values that mean the same and lie nearest to `centre`."""
        return values

    def decoded_span(self, low: float, high: float, tolerance: float) -> tuple[float, float]:
        """Bounds on the numbers that the column decodes to within this span of the envelope."""
        return low, high

    def fitted(self, found: ColumnStatistics, reach: Reach) -> tuple[Kind, Reach]:
        """The kind and its reach, completed from the training data."""
        return self, reach

    def starts(self, reach: Reach) -> tuple[float, float]:
        """The lowest and highest value at which a chunk's path can begin."""
        return reach.lowest, reach.highest

    def extent(self, reach: Reach, horizon: int) -> float:
        """A bound on how far one chunk's path can lie from the origin."""
        return reach.highest - reach.lowest

    def decoded_range(self, reach: Reach, tolerance: float) -> tuple[float, float]:
        """Bounds on the decoded values of any chunk that was encoded."""
        return reach.lowest - 2 * tolerance, reach.highest + 2 * tolerance


@dataclass(frozen=True)
class Position(Kind):
    """Each value is within tolerance."""

    name = "position"
