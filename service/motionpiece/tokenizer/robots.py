"""Matching the columns of robots to those of a tokenizer."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from motionpiece.errors import MotionPieceError


@dataclass(frozen=True, order=True)
class Robot:
    """A dataset's columns. Without names of its own they are action.0, action.1, ..."""

    names: tuple[str, ...]
    named: bool = True

    @classmethod
    def unnamed(cls, count: int) -> Robot:
        return cls(tuple(f"action.{index}" for index in range(count)), named=False)


@dataclass(frozen=True)
class ColumnNames:
    """A tokenizer's column names, and which of them each unnamed robot has."""

    names: tuple[str, ...]
    unnamed: tuple[tuple[int, ...], ...]
    one_layout: bool

    @classmethod
    def of(cls, robots: Iterable[Robot]) -> ColumnNames:
        """The union of the robots' columns, which does not depend on their order."""
        ordered = sorted(set(robots), key=lambda robot: (-len(robot.names), not robot.named, robot))
        for robot in ordered:
            if len(set(robot.names)) != len(robot.names):
                raise MotionPieceError(f"column names must differ, unlike {list(robot.names)}")
        layouts = {frozenset(robot.names) for robot in ordered if robot.named}
        widths = {len(robot.names) for robot in ordered}
        if len(layouts) <= 1 and len(widths) == 1:
            first = ordered[0]
            return cls(first.names, () if first.named else (tuple(range(len(first.names))),), True)

        names = list(dict.fromkeys(n for robot in ordered if robot.named for n in robot.names))
        unnamed = []
        for width in sorted({len(robot.names) for robot in ordered if not robot.named}):
            unnamed.append(tuple(range(len(names), len(names) + width)))
            names += [f"action{width}.{index}" for index in range(width)]
        _require_distinct(names)
        return cls(tuple(names), tuple(unnamed), False)

    def extended(self, robots: Iterable[Robot]) -> ColumnNames:
        """These columns, and after them those of the robots that have no match yet."""
        names = list(self.names)
        unnamed = [tuple(range(len(names)))] if self.one_layout else list(self.unnamed)
        for robot in sorted(set(robots), key=lambda r: (-len(r.names), not r.named, r)):
            width = len(robot.names)
            if robot.named:
                names += [name for name in robot.names if name not in names]
            elif width not in map(len, unnamed):
                unnamed.append(tuple(range(len(names), len(names) + width)))
                names += [f"action{width}.{index}" for index in range(width)]
        _require_distinct(names)
        return (
            self
            if len(names) == len(self.names)
            else ColumnNames(tuple(names), tuple(unnamed), False)
        )

    def match(self, robot: Robot) -> tuple[int, ...]:
        """The tokenizer's column for each of the robot's."""
        width = len(robot.names)
        known = set(robot.names) <= set(self.names)
        if known and (robot.named or width == len(self.names)):
            return tuple(map(self.names.index, robot.names))
        if self.one_layout and width == len(self.names) and (self.unnamed or not robot.named):
            return tuple(range(width))
        if robot.named:
            unknown = [name for name in robot.names if name not in self.names]
            raise MotionPieceError(
                f"the tokenizer has no column {_listed(unknown)}; it has {_listed(self.names)}"
            )
        for columns in self.unnamed:
            if len(columns) == width:
                return columns
        raise MotionPieceError(
            f"{width} unnamed columns cannot be matched to the tokenizer's {len(self.names)}: "
            f"{_listed(self.names)}"
        )


def _require_distinct(names: Sequence[str]) -> None:
    if len(set(names)) != len(names):
        raise MotionPieceError("a column's name is also the one given to an unnamed column")


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:16]) + (", ..." if len(names) > 16 else "")
