"""Which of a tokenizer's columns a caller's `columns=` and `robot=` stand for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from motionpiece.cells.arguments import whole
from motionpiece.errors import MotionPieceError
from motionpiece.quantize.arrays import Used
from motionpiece.quantize.rules import matching
from motionpiece.shell import some
from motionpiece.tokenizer.formats import FOLDED
from motionpiece.tokenizer.model import Model
from motionpiece.tokenizer.robots import Robot

Columns = str | Sequence[str] | Sequence[int] | None
"""The columns in use: a pattern, or names or positions in the order of the caller's arrays."""
Robots = str | Sequence[Columns] | None
"""One robot's name, or an entry for each row. A robot that has no name is given by its columns."""


class Selector:
    """The columns of robot NAME are those called NAME/column."""

    def __init__(self, model: Model) -> None:
        self._names, self._all = model.names, tuple(range(len(model.columns)))
        self._shares_tokens = model.version.layout == FOLDED.layout and not model.names.one_layout
        self.robots: dict[str, Used] = {}
        for place, name in enumerate(model.names.names):
            robot, slash, _ = name.partition("/")
            if robot and slash:
                self.robots[robot] = (*self.robots.get(robot, ()), place)

    def used(self, columns: Columns, robot: str | None = None) -> Used:
        if robot is not None:
            return self._of_robot(robot, columns)
        if columns is None:
            return self._all
        if isinstance(columns, str):
            return tuple(matching(columns, self._names.names))
        if not isinstance(columns, Iterable):
            raise MotionPieceError(f"columns must be a pattern or a list, not {columns!r:.40}")
        if all(isinstance(column, str) for column in columns):
            return self._names.match(Robot(tuple(map(str, columns))))
        return tuple(whole("a column", column, 0, len(self._all) - 1) for column in columns)

    def read_as(self, columns: Columns, robot: str | None = None) -> Used:
        """Where columns share their tokens, a row read as another robot's would not be refused."""
        if self._shares_tokens and columns is None and robot is None:
            raise MotionPieceError(
                "the tokenizer has several robots; pass robot= or columns= to say which"
            )
        return self.used(columns, robot)

    def of_each(self, robot: Robots, columns: Columns = None) -> list[Used]:
        """Returns the columns of each entry of `robot`. A name alone, or None, is one entry."""
        if not is_per_row(robot):
            return [self.read_as(columns, robot)]  # type: ignore[arg-type]
        if not isinstance(robot, Iterable) or columns is not None:
            raise MotionPieceError("robot must be a name or, without columns=, a list of names")
        return [
            self.read_as(None, entry) if isinstance(entry, str) else self.read_as(entry)
            for entry in robot
        ]

    def _of_robot(self, robot: Any, columns: Columns) -> Used:
        if columns is not None:
            raise MotionPieceError("pass robot= or columns=, not both")
        if not isinstance(robot, str):
            raise MotionPieceError(f"this takes the name of one robot, not {robot!r:.40}")
        if robot not in self.robots:
            known = f"it has {some(self.robots, 30)}" if self.robots else "it was fitted with none"
            raise MotionPieceError(f"the tokenizer has no robot {robot!r:.60}; {known}")
        return self.robots[robot]


def is_per_row(robot: Robots) -> bool:
    return robot is not None and not isinstance(robot, str)


def for_rows(entries: Sequence[Any], rows: int) -> list[Any]:
    """Repeats each entry in place, as `generate` does a prompt for its beams or samples."""
    if len(entries) != rows and (not entries or not rows or rows % len(entries)):
        if len(entries) == 1:
            return []
        raise MotionPieceError(f"robot= has {len(entries)} entries, and there are {rows} rows")
    return [entry for entry in entries for _ in range(rows // len(entries))]
