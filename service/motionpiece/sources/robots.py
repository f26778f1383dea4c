"""Which of a tokenizer's columns a dataset's are. Those of robot NAME are called NAME/column."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Protocol, TypeVar

from motionpiece.errors import DatasetError, MotionPieceError
from motionpiece.shell import flag_for, some
from motionpiece.sources.scanned import Columns, Scanned
from motionpiece.tokenizer.robots import ColumnNames, Robot

_Data = TypeVar("_Data", bound=Scanned)
_NUMBERED = re.compile(r"action\.\d+")


class Named(Protocol):
    """A `Tokenizer` or its `Model`."""

    @property
    def column_names(self) -> tuple[str, ...]: ...


class Matching(Named, Protocol):
    def match_columns(self, names: Sequence[str], named: bool = True, /) -> tuple[int, ...]: ...


def layouts_of(datasets: Sequence[Columns]) -> list[Robot]:
    """Each dataset's columns as a fit knows them.

    A robot's columns are those that its datasets would have in a fit of their own. So the count of
    its columns can match a dataset to others of its robot, and never to another robot.
    """
    own = [Robot(dataset.own_columns, dataset.named) for dataset in datasets]
    if not any(dataset.robot for dataset in datasets):
        return own
    names = {
        robot: ColumnNames.of(o for o, d in zip(own, datasets, strict=True) if d.robot == robot)
        for robot in {dataset.robot for dataset in datasets}
    }
    layouts = []
    for layout, dataset in zip(own, datasets, strict=True):
        known, prefix = names[dataset.robot], f"{dataset.robot}/" if dataset.robot else ""
        layouts.append(Robot(tuple(prefix + known.names[place] for place in known.match(layout))))
    return layouts


def with_robot(tokenizer: Named, dataset: _Data) -> _Data:
    robot = robot_of(tokenizer, dataset)
    return dataset.as_robot(robot) if robot and not dataset.robot else dataset


def robot_of(tokenizer: Named, dataset: Columns) -> str | None:
    """Returns the dataset's robot or else the only one of the tokenizer's that it can be."""
    if dataset.robot or _by_name(tokenizer.column_names, dataset):
        return dataset.robot
    robots = _robots(tokenizer)
    fitting = [robot for robot, names in robots.items() if _by_name(names, dataset)]
    if len(fitting) > 1:
        flags = " or ".join(flag_for("--robot", dataset.name, robot) for robot in fitting[:8])
        raise DatasetError(
            f"{dataset.name} has the columns of more than one of the tokenizer's robots "
            f"({some(fitting, 30)}); say which it is: {flags}"
        )
    return fitting[0] if fitting else None


def columns_of(tokenizer: Matching, dataset: Columns) -> tuple[int, ...]:
    """For each of the dataset's columns, the number of the tokenizer's column that encodes it."""
    if dataset.robot:
        return tokenizer.match_columns(_robot_columns(tokenizer, dataset, dataset.robot))
    try:
        return tokenizer.match_columns(dataset.columns, dataset.named)
    except MotionPieceError as error:
        if names := _by_name(tokenizer.column_names, dataset):
            return tokenizer.match_columns(names)
        robots = _robots(tokenizer)
        flags = " or ".join(
            flag_for("--robot", dataset.name, robot)
            for robot, own in robots.items()
            if _by_position(own, dataset)
        )
        advice = f"; to match them by position, pass {flags}" if flags else ""
        raise DatasetError(f"{dataset.name}: {error}{advice}") from None


def _robot_columns(tokenizer: Matching, dataset: Columns, robot: str) -> list[str]:
    robots = _robots(tokenizer)
    if robot not in robots:
        advice = f"its robots are {some(robots, 30)}" if robots else "it was fitted without --robot"
        raise DatasetError(f"{dataset.name}: the tokenizer has no robot {robot!r}; {advice}")
    names = _by_name(robots[robot], dataset) or _by_position(robots[robot], dataset)
    if not names:
        raise DatasetError(
            f"{dataset.name} has the columns {some(dataset.own_columns, 16)}, and the tokenizer's "
            f"robot {robot} has {some(robots[robot], 16)}"
        )
    return [f"{robot}/{name}" for name in names]


def _robots(tokenizer: Named) -> dict[str, list[str]]:
    robots: dict[str, list[str]] = {}
    for name in tokenizer.column_names:
        robot, slash, own = name.partition("/")
        if robot and slash:
            robots.setdefault(robot, []).append(own)
    return robots


def _by_name(names: Sequence[str], dataset: Columns) -> Sequence[str]:
    """Those of `names` that are the dataset's columns, in its order; none unless all are there."""
    own = dataset.own_columns
    if dataset.named:
        return own if set(own) <= set(names) else ()
    if set(own) == set(filter(_NUMBERED.fullmatch, names)):
        return own
    beside_others = [f"action{len(own)}.{place}" for place in range(len(own))]
    return beside_others if set(beside_others) <= set(names) else ()


def _by_position(names: Sequence[str], dataset: Columns) -> Sequence[str]:
    """Position decides only where one side has no names."""
    unnamed = not dataset.named or all(map(_NUMBERED.fullmatch, names))
    return names if unnamed and len(names) == len(dataset.columns) else ()
