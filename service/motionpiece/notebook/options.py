"""The commands' options about datasets, from Python values."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from motionpiece.cells.arguments import wholes
from motionpiece.datasets import Selection
from motionpiece.errors import MotionPieceError

_READING = ("column", "relative_to", "episode_column", "episode_ids", "skip_bad")
_BY_DATASET = ("robot", "source_fps")


def check_names(options: Mapping[str, Any], function: str, *others: str) -> None:
    known = (*_READING, *_BY_DATASET, *others)
    for name in options.keys() - known:
        near = difflib.get_close_matches(name, known, 1)
        advice = f"; did you mean {near[0]!r}?" if near else ""
        raise TypeError(f"{function}() got an unexpected keyword argument {name!r}{advice}")


def selection_of(options: Mapping[str, Any], paths: Sequence[str]) -> Selection:
    """`paths` has what a flag would call each dataset."""
    robots, weights, rates = (
        _by_dataset(name, options.get(name), paths) for name in ("robot", "weights", "source_fps")
    )
    return Selection(
        columns=texts(options.get("column")),
        state=texts(options.get("relative_to")),
        episode_column=options.get("episode_column"),
        episodes=episode_ranges(options.get("episode_ids")),
        skip_bad=bool(options.get("skip_bad")),
        robots=robots,
        weights=weights,
        source_fps=rates,
    )


def texts(value: Any) -> tuple[str, ...]:
    """As a flag that is given once, several times or not at all."""
    if value is None:
        return ()
    several = isinstance(value, Iterable) and not isinstance(value, str)
    return tuple(map(str, value if several else [value]))


def episode_ranges(ids: Any) -> str | None:
    """As --episodes takes them, from such text, one id or many."""
    if ids is None or isinstance(ids, str):
        return ids
    numbers = np.unique(wholes("the episodes", [ids] if isinstance(ids, Integral) else ids))
    if not len(numbers):
        raise MotionPieceError("no episode is chosen")
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _by_dataset(name: str, value: Any, paths: Sequence[str]) -> tuple[str, ...]:
    """From one value for all, a list with one for each, {dataset: value}, or the flag's text."""
    if isinstance(value, Mapping):
        return tuple(f"{dataset}={own}" for dataset, own in value.items())
    given = texts(value)
    if not isinstance(value, Iterable) or isinstance(value, str) or "=" in "".join(given):
        return given
    if len(given) != len(paths):
        raise MotionPieceError(f"{name} has {len(given)} values for {len(paths)} datasets")
    return tuple(f"{path}={own}" for path, own in zip(paths, given, strict=True))
