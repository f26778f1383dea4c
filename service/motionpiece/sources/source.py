"""What to read of one dataset, whether a flag, a mixture file or Python says it."""

from __future__ import annotations

import math
import os
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from motionpiece.cells.arguments import wholes
from motionpiece.errors import DatasetError, MotionPieceError
from motionpiece.storage import Location

# Patterns and flags give a meaning to most other characters.
_ROBOT_NAME = re.compile(r"\w[\w.+-]*")
_SPLIT_NAME = re.compile(r"\w*[^\W\d_]{2}[\w.-]*")


@dataclass(frozen=True)
class Listed:
    """What a mixture file says of a dataset, besides what to read."""

    file: Location | None = None
    fps: float | None = None  # The rate that all its datasets are to be resampled to.
    # Its tolerance, delta, angle, absolute, rotation and plain, about this dataset's columns.
    column_options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, init=False)
class Source:
    """A dataset, and what to read of it.

    Args:
        place: a file, folder, glob, URI, Hub name or mixture file; a `LeRobotDataset`; a Ray
            dataset; or a list of (T, D) arrays.
        column: the action's stored column or a slice such as "action[0:6]", or a list of them.
        episodes: the ids of the episodes to read, text such as "0-39,45", or the name of one
            of a robomimic file's splits.
        robot: whose dataset it is. Its columns are then called ROBOT/column, and have statistics
            and tolerances of their own.
        rate: the frames per second at which it was recorded, if it does not state that.
        weight: how many times its chunks count in a fit.
        relative_to: the state's columns. Each chunk is relative to them on its first frame.
        episode_column: the column that tells episodes apart.
        skip_bad: leave out, and list, the episodes and files that would stop a job.
        equal_share: in a fit, give every dataset the same share before its `weight`.
    """

    place: Any
    column: tuple[str, ...]
    episodes: str | None
    robot: str | None
    rate: float | None
    weight: float | None
    relative_to: tuple[str, ...]
    episode_column: str | None
    skip_bad: bool
    equal_share: bool
    listed: Listed = field(repr=False, hash=False)

    def __init__(
        self,
        place: Any,
        *,
        column: str | Iterable[str] | None = None,
        episodes: str | int | Iterable[int] | None = None,
        robot: str | None = None,
        rate: float | None = None,
        weight: float | None = None,
        relative_to: str | Iterable[str] | None = None,
        episode_column: str | None = None,
        skip_bad: bool = False,
        equal_share: bool = False,
        listed: Listed | None = None,
    ) -> None:
        vars(self).update(
            place=place,
            column=texts(column),
            episodes=episode_text(episodes),
            robot=None if robot is None else robot_name(robot, "robot"),
            rate=None if rate is None else positive(rate, "rate"),
            weight=None if weight is None else positive(weight, "weight"),
            relative_to=texts(relative_to),
            episode_column=episode_column,
            skip_bad=bool(skip_bad),
            equal_share=bool(equal_share),
            listed=listed or Listed(),
        )
        self.episode_ranges()

    @property
    def split(self) -> str | None:
        """The name that `episodes` gives in place of ids, such as "train" or "20_percent"."""
        return self.episodes if _SPLIT_NAME.fullmatch(self.episodes or "") else None

    def episode_ranges(self) -> list[tuple[int, int]] | None:
        """Returns the chosen ids as ranges with both ends included, or None if none are listed."""
        if self.episodes is None or self.split:
            return None
        ranges = []
        for item in self.episodes.split(","):
            match = re.fullmatch(r"\s*(\d{1,18})\s*(?:-\s*(\d{1,18})\s*)?", item)
            if match is None or int(match[2] or match[1]) < int(match[1]):
                raise DatasetError(
                    f"--episodes {self.episodes!r}: {item.strip()!r} is not an id or a rising "
                    "range; write it like 0-39,45"
                )
            ranges.append((int(match[1]), int(match[2] or match[1])))
        return ranges


def is_path(given: Any) -> bool:
    return isinstance(given, (str, os.PathLike, Location))


def is_lerobot(given: Any) -> bool:
    return all(hasattr(given, name) for name in ("root", "repo_id"))


def is_ray(given: Any) -> bool:
    return isinstance(given, getattr(sys.modules.get("ray.data"), "Dataset", ()))


def is_dataset(given: Any) -> bool:
    """Tells a dataset from an episode, without importing the library that made it."""
    if isinstance(given, np.ndarray):  # as each of many thousand episodes is
        return False
    return isinstance(given, Source) or is_path(given) or is_lerobot(given) or is_ray(given)


def listed(given: Any) -> list[Any]:
    """Returns one dataset in a list, or the datasets or episodes of a collection."""
    if is_dataset(given):
        return [given]
    if hasattr(given, "repo_ids") and hasattr(given, "_datasets"):  # a MultiLeRobotDataset
        return list(given._datasets)
    try:
        return list(given)
    except TypeError:
        raise MotionPieceError(f"{given!r:.60} is neither a dataset nor a list") from None


def address_for(given: Iterable[Any], address: str | None) -> str | None:
    """Returns the address to run at. A Ray dataset stays on the cluster that holds it."""
    places = (one.place if isinstance(one, Source) else one for one in given)
    return address or ("auto" if any(map(is_ray, places)) else None)


def texts(value: Any) -> tuple[str, ...]:
    """Returns none, one or several values as a tuple of text."""
    if value is None:
        return ()
    several = isinstance(value, Iterable) and not isinstance(value, str)
    return tuple(map(str, value if several else [value]))


def episode_text(ids: Any) -> str | None:
    """Returns one id or many in the short form "0-39,45". Such text is returned as it is."""
    if ids is None or isinstance(ids, str):
        return ids
    if isinstance(ids, range) and ids.step == 1 and len(ids) > 1:
        return f"{ids[0]}-{ids[-1]}"
    numbers = np.unique(wholes("the episodes", [ids] if isinstance(ids, Integral) else ids))
    if not len(numbers):
        raise MotionPieceError("no episode is chosen")
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def robot_name(value: Any, what: str) -> str:
    if not isinstance(value, str) or not _ROBOT_NAME.fullmatch(value):
        raise DatasetError(
            f"{what} must be a name of letters, digits and . _ + -, not {value!r:.60}"
        )
    return value


def positive(value: Any, what: str) -> float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not 1e-9 <= number <= 1e9:
        raise DatasetError(f"{what} must be a number above 0 (1e-9 to 1e9), not {value!r:.60}")
    return number
