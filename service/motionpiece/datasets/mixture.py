"""Several datasets, each with its own robot, weight and rate, from flags and mixture files."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from motionpiece import shell
from motionpiece.datasets.selection import Selection, some
from motionpiece.errors import DatasetError
from motionpiece.storage import Location

EQUAL = "equal"
# Patterns and flags give a meaning to most other characters.
_ROBOT_NAME = re.compile(r"\w[\w.+-]*")
_SELECTION_FLAGS = {
    "columns": "--column",
    "state": "--relative-to",
    "episode_column": "--episode-column",
    "episodes": "--episodes",
}


@dataclass(frozen=True)
class Member:
    """All that is said about one dataset. None stands for nothing said."""

    where: Location
    selection: Selection = field(default_factory=Selection)
    robot: str | None = None
    weight: float | None = None
    source_fps: float | None = None
    # A mixture file's tolerance, delta, angle, absolute and rotation, about this dataset's columns.
    column_options: Mapping[str, Any] = field(default_factory=dict)
    file: Location | None = None  # The mixture file that lists it.


@dataclass(frozen=True)
class Mixture:
    members: tuple[Member, ...]
    fps: float | None = None  # The rate that a mixture file asks all to be resampled to.
    equal: bool = False  # Does each dataset get the same share, before its weight?

    @classmethod
    def joined(cls, parts: Sequence[Mixture]) -> Mixture:
        rates = sorted({part.fps for part in parts if part.fps is not None})
        if len(rates) > 1:
            raise DatasetError(f"the mixture files differ in fps: {rates[0]:g} and {rates[1]:g}")
        members = tuple(member for part in parts for member in part.members)
        return cls(members, rates[0] if rates else None, any(part.equal for part in parts))

    def with_flags(self, selection: Selection, names: Sequence[str]) -> Mixture:
        """Adds what the flags say. They fill in what a file leaves open, and never overrule it."""
        weights = [text for text in selection.weights if text != EQUAL]
        if bare := [text for text in weights if "=" not in text]:
            raise DatasetError(f"--weight takes DATASET=NUMBER or {EQUAL}, not {bare[0]!r}")
        said = {
            "robot": self._assigned("--robot", selection.robots, names, robot_name),
            "weight": self._assigned("--weight", weights, names, positive),
            "source_fps": self._assigned("--source-fps", selection.source_fps, names, positive),
        }
        members = []
        for number, (member, name) in enumerate(zip(self.members, names, strict=True)):
            own = {
                key: _agreed(member, name, flag, getattr(member, key), values[number])
                for key, values in said.items()
                for flag in [f"--{key.replace('_', '-')}"]
            }
            chosen = {
                key: _agreed(
                    member, name, flag, getattr(member.selection, key), getattr(selection, key)
                )
                for key, flag in _SELECTION_FLAGS.items()
            }
            reading = Selection(**chosen, skip_bad=selection.skip_bad)
            members.append(replace(member, selection=reading, **own))
        return Mixture(tuple(members), self.fps, self.equal or EQUAL in selection.weights)

    def _assigned(
        self, flag: str, texts: Sequence[str], names: Sequence[str], read: Callable[[Any, str], Any]
    ) -> list[Any]:
        """Each dataset's value of a `[DATASET=]VALUE` flag. A bare value is for all the rest."""
        values: dict[int | None, Any] = {}
        for text in [texts] if isinstance(texts, str) else texts:
            dataset, equals, given = text.rpartition("=")
            number = self._find(flag, dataset, names) if equals else None
            value = read(given, flag)
            if values.setdefault(number, value) != value:
                subject = "all datasets" if number is None else names[number]
                raise DatasetError(
                    f"{flag} is given twice for {subject}: {values[number]} and {value}; "
                    f"write {flag} DATASET=... once for each"
                )
        return [values.get(number, values.get(None)) for number in range(len(names))]

    def _find(self, flag: str, dataset: str, names: Sequence[str]) -> int:
        """A dataset by the name that reports give it, or by its path."""
        if dataset in names:
            return names.index(dataset)
        for number, member in enumerate(self.members):
            if dataset and member.where.resolved() == Location.of(dataset).resolved():
                return number
        shown = Location.of(dataset).name if dataset else ""  # A URI may hold a password.
        raise DatasetError(f"{flag} names {shown!r}, and the datasets are {some(names, 30)}")


def flag_for(flag: str, dataset: str, value: object) -> str:
    """A `DATASET=VALUE` flag for a message, ready to be pasted into a shell."""
    return shell.join(flag, f"{dataset}={value}")


def robot_name(value: Any, what: str) -> str:
    if not isinstance(value, str) or not _ROBOT_NAME.fullmatch(value):
        raise DatasetError(
            f"{what} must be a name of letters, digits and . _ + -, not {value!r:.60}"
        )
    return value


def robot_name_for(dataset: str) -> str:
    """A robot's name to suggest, made from a dataset's."""
    return re.sub(r"[^\w.+-]+", "-", dataset).strip(".+-") or "robot"


def positive(value: Any, what: str) -> float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not 1e-9 <= number <= 1e9:
        raise DatasetError(f"{what} must be a number above 0 (1e-9 to 1e9), not {value!r:.60}")
    return number


def _agreed(member: Member, name: str, flag: str, in_file: Any, by_flag: Any) -> Any:
    if in_file and by_flag and in_file != by_flag:
        filed, flagged = (
            some(value, 8) if isinstance(value, (tuple, list)) else value
            for value in (in_file, by_flag)
        )
        raise DatasetError(
            f"{flag} says {flagged} for {name}, and {member.file} says {filed}; drop one of them"
        )
    return in_file or by_flag
