"""What the flags of a command, or the keywords of a call, say about all of its datasets."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from motionpiece.errors import DatasetError
from motionpiece.shell import some
from motionpiece.sources.source import Source, episode_text, positive, robot_name, texts
from motionpiece.storage import Location

EQUAL = "equal"
_KEYWORDS = (
    *("column", "relative_to", "episode_column", "episode_ids", "skip_bad"),
    *("robot", "weights", "source_fps"),
)


@dataclass(frozen=True)
class Selection:
    """Columns and episodes to read, of every dataset whose `Source` leaves that open.

    `columns` are read in order, each like "action", "action[0:6]" or "action.left_arm"; with none,
    the dataset's action is read. `state` has the same form, and is matched by name or position.
    `episodes` is like "0-39,45". `skip_bad` leaves out, and lists, what would stop the job.

    The rest tell the datasets of a mixture apart. Each is one value for all, a list with one for
    each, {dataset: value}, or a tuple of what its flag takes: `robots` like ("pick=franka",),
    `weights` like ("equal", "pick=2"), and `source_fps`, the recorded rate, like ("pick=30",).
    """

    columns: tuple[str, ...] = ()
    state: tuple[str, ...] = ()
    episode_column: str | None = None
    episodes: str | None = None
    skip_bad: bool = False
    robots: Any = ()
    weights: Any = ()
    source_fps: Any = ()

    @classmethod
    def of(cls, options: Mapping[str, Any], *others: str) -> Selection:
        """Takes a function's keywords. `others` are the further ones that it knows."""
        for name in options.keys() - {*_KEYWORDS, *others}:
            near = difflib.get_close_matches(name, (*_KEYWORDS, *others), 1)
            advice = f"; did you mean {near[0]!r}?" if near else ""
            raise TypeError(f"got an unexpected keyword argument {name!r}{advice}")
        column, state, episode_column, ids, skip_bad, *each = map(options.get, _KEYWORDS)
        reading = texts(column), texts(state), episode_column, episode_text(ids), bool(skip_bad)
        return cls(*reading, *(() if value is None else value for value in each))

    def applied_to(self, sources: Sequence[Source], names: Sequence[str]) -> list[Source]:
        """Fills in what each source leaves open, and refuses to overrule it."""
        weights, equal = self.weights, False
        if isinstance(weights, (str, tuple, list)):
            given = [weights] if isinstance(weights, str) else weights
            weights, equal = [one for one in given if one != EQUAL], EQUAL in given
            if bare := [one for one in weights if isinstance(one, str) and "=" not in one]:
                raise DatasetError(f"--weight takes DATASET=NUMBER or {EQUAL}, not {bare[0]!r}")
        datasets, count = _Datasets(sources, names), len(sources)
        said: dict[tuple[str, str], list[Any]] = {
            ("column", "--column"): [texts(self.columns)] * count,
            ("relative_to", "--relative-to"): [texts(self.state)] * count,
            ("episode_column", "--episode-column"): [self.episode_column] * count,
            ("episodes", "--episodes"): [self.episodes] * count,
            ("robot", "--robot"): datasets.assign("--robot", self.robots, robot_name),
            ("weight", "--weight"): datasets.assign("--weight", weights, positive),
            ("rate", "--source-fps"): datasets.assign("--source-fps", self.source_fps, positive),
        }
        return [
            replace(
                source,
                skip_bad=source.skip_bad or self.skip_bad,
                equal_share=source.equal_share or equal,
                **{
                    key: _agreed(source, name, flag, getattr(source, key), values[number])
                    for (key, flag), values in said.items()
                },
            )
            for number, (source, name) in enumerate(zip(sources, names, strict=True))
        ]


@dataclass(frozen=True)
class _Datasets:
    sources: Sequence[Source]
    names: Sequence[str]

    def assign(self, flag: str, given: Any, read: Callable[[Any, str], Any]) -> list[Any]:
        """Returns each dataset's value. One without a dataset is for all the rest."""
        values: dict[int | None, Any] = {}
        for number, raw in self._pairs(flag, given):
            value = read(raw, flag)
            if values.setdefault(number, value) != value:
                subject = "all datasets" if number is None else self.names[number]
                raise DatasetError(
                    f"{flag} is given twice for {subject}: {values[number]} and {value}; "
                    f"write {flag} DATASET=... once for each"
                )
        return [values.get(number, values.get(None)) for number in range(len(self.names))]

    def _pairs(self, flag: str, given: Any) -> list[tuple[int | None, Any]]:
        if isinstance(given, Mapping):
            return [(self._find(flag, str(name)), value) for name, value in given.items()]
        several = isinstance(given, Iterable) and not isinstance(given, str)
        items = list(given) if several else [given]
        as_flags = isinstance(given, tuple) and all(isinstance(item, str) for item in items)
        if several and items and not as_flags and not any("=" in str(item) for item in items):
            if len(items) != len(self.names):
                raise DatasetError(
                    f"{flag[2:]} has {len(items)} values for {len(self.names)} datasets"
                )
            return list(enumerate(items))
        parts = [
            item.rpartition("=") if isinstance(item, str) else ("", "", item) for item in items
        ]
        return [(self._find(flag, name) if equals else None, v) for name, equals, v in parts]

    def _find(self, flag: str, dataset: str) -> int:
        """Finds a dataset by the name that reports give it, or by its path."""
        if dataset in self.names:
            return self.names.index(dataset)
        for number, source in enumerate(self.sources):
            stored = dataset and isinstance(source.place, Location)
            if stored and source.place.resolved() == Location.of(dataset).resolved():
                return number
        shown = Location.of(dataset).name if dataset else ""  # A URI may hold a password.
        raise DatasetError(f"{flag} names {shown!r}, and the datasets are {some(self.names, 30)}")


def _agreed(source: Source, name: str, flag: str, own: Any, for_all: Any) -> Any:
    if own and for_all and own != for_all:
        first, second = (some(v, 8) if isinstance(v, tuple) else v for v in (for_all, own))
        raise DatasetError(
            f"{flag} says {first} for {name}, and {source.listed.file or 'its source'} says "
            f"{second}; drop one of them"
        )
    return own or for_all
