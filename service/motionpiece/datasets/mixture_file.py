"""The JSON file that describes a mixture. docs/mixtures.md lists its keys."""

from __future__ import annotations

import difflib
import json
import math
import posixpath
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from motionpiece import documents
from motionpiece.datasets.readers.stored import read_whole
from motionpiece.datasets.selection import EQUAL
from motionpiece.errors import DatasetError, MotionPieceError
from motionpiece.sources.source import Listed, Source, positive, robot_name
from motionpiece.storage import Location, one_line

_Readers = Mapping[str, Callable[[Any, str], Any]]


def read_mixture(location: Location) -> list[Source]:
    data = read_whole(location, documents.MAX_BYTES)
    try:
        return _mixture(json.loads(data, object_pairs_hook=_without_repeats), location)
    except MotionPieceError as error:
        raise DatasetError(f"{location}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise DatasetError(f"{location} is not valid JSON: {one_line(error)}") from None


def is_mixture_file(location: Location) -> bool:
    return location.name.lower().endswith(".json") and location.exists() and not location.is_dir()


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if twice := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise DatasetError(f"the key {twice[0]!r:.60} is given twice in one object")
    return dict(pairs)


def _mixture(content: Any, file: Location) -> list[Source]:
    if not isinstance(content, dict) or not isinstance(content.get("datasets"), list):
        raise DatasetError(
            'it is not a mixture file, which is like {"datasets": [{"path": ...}]}; give the '
            "dataset's folder or, if this JSON holds frames, write them as CSV or Parquet"
        )
    said = _fields(content, {"datasets": _as_given, "fps": positive, "weight": _equal})
    if not said["datasets"]:
        raise DatasetError("it lists no datasets")
    members = []
    for number, entry in enumerate(said["datasets"], 1):
        try:
            members.append(_member({"path": entry} if isinstance(entry, str) else entry, file))
        except MotionPieceError as error:
            raise DatasetError(f"dataset {number}: {error}") from None
    return [
        replace(one, equal_share="weight" in said, listed=replace(one.listed, fps=said.get("fps")))
        for one in members
    ]


def _member(entry: Any, file: Location) -> Source:
    if not isinstance(entry, dict):
        raise DatasetError(f"it must be a path or an object, not {entry!r:.60}")
    said = _fields(entry, {**_DATASET_KEYS, **_COLUMN_KEYS})
    if "path" not in said:
        raise DatasetError('it has no "path"')
    where = _beside(file, said["path"])
    if is_mixture_file(where):
        raise DatasetError(f"{where} is a JSON file, and a mixture cannot list another")
    return Source(
        where,
        rate=said.get("source_fps"),
        listed=Listed(file, None, {key: said[key] for key in _COLUMN_KEYS if key in said}),
        **{key: said[key] for key in said.keys() & _DATASET_KEYS.keys() - {"path", "source_fps"}},
    )


def _fields(content: dict[str, Any], readers: _Readers) -> dict[str, Any]:
    """The object's values, checked. A null is as if the key were left out."""
    for key in content:
        if key not in readers:
            near = difflib.get_close_matches(key.lower(), list(readers), 1)
            near = ["source_fps"] if key == "fps" else near
            advice = f"did you mean {near[0]!r}?" if near else f"the keys are {', '.join(readers)}"
            raise DatasetError(f"unknown key {key!r:.60}; {advice}")
    return {key: readers[key](value, key) for key, value in content.items() if value is not None}


def _beside(file: Location, path: str) -> Location:
    if "://" in path or path.startswith(("/", "~")):
        return Location.of(path)
    return replace(file, path=posixpath.normpath(f"{file.parent.path}/{path}"))


def _as_given(value: Any, key: str) -> Any:
    return value


def _equal(value: Any, key: str) -> str:
    if value != EQUAL:
        raise DatasetError(
            f'the {key} of the whole mixture can only be "{EQUAL}", not {value!r:.60}'
        )
    return EQUAL


def _text(value: Any, key: str) -> str:
    """A whole number counts as its digits: it is an episode's id or a column's position."""
    if type(value) is int:
        return str(value)
    if not isinstance(value, str) or not value or "\0" in value:
        raise DatasetError(f"{key} must be text, not {value!r:.60}")
    return value


def _texts(value: Any, key: str) -> tuple[str, ...]:
    return tuple(_text(item, key) for item in (value if isinstance(value, list) else [value]))


def _episodes(value: Any, key: str) -> str:
    return ",".join(_texts(value, key))


def _tolerance(value: Any, key: str) -> Any:
    amounts = list(value.values()) if isinstance(value, dict) else value
    for amount in amounts if isinstance(amounts, list) else [amounts]:
        if type(amount) not in (str, int, float):
            raise DatasetError(f'a {key} is a number or a share such as "2%", not {amount!r:.60}')
    return value


def _periods(value: Any, key: str) -> dict[str, float]:
    if not isinstance(value, dict):
        pairs = [t.rsplit("=", 1) if "=" in t else [t, math.tau] for t in _texts(value, key)]
        value = {pair[0]: pair[1] for pair in pairs}
    return {pattern: positive(period, "an angle's period") for pattern, period in value.items()}


_DATASET_KEYS: _Readers = {
    "path": _text,
    "weight": positive,
    "robot": robot_name,
    "source_fps": positive,
    "column": _texts,
    "relative_to": _texts,
    "episode_column": _text,
    "episodes": _episodes,
}
_COLUMN_KEYS: _Readers = {
    "tolerance": _tolerance,
    "delta": _texts,
    "angle": _periods,
    "absolute": _texts,
    "rotation": _texts,
    "plain": _texts,
}
