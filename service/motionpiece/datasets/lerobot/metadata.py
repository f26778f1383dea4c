"""What a LeRobot dataset's meta folder states. A damaged file in it is noted, and passed over."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from motionpiece.datasets import arrays
from motionpiece.datasets.readers.stored import PointerError, read_whole
from motionpiece.datasets.tables import TableFile
from motionpiece.errors import StorageError
from motionpiece.storage import Location, StoreUnavailableError, one_line

_MAX_BYTES = 256 << 20
_DATA_FOLDERS = ("data", "train", "test", "val", "validation")
_Slice = tuple[str, int, int]
_T = TypeVar("_T")


@dataclass
class Metadata:
    info: dict[str, Any] = field(default_factory=dict)
    fps: float | None = None
    # GR00T's named slices: "action.left_arm" -> ("action", 0, 7).
    slices: dict[str, _Slice] = field(default_factory=dict)
    # (id, length, fields of the path template) for each episode, or None if there is no list.
    episodes: list[tuple[int, int, dict[str, int]]] | None = None
    warnings: list[str] = field(default_factory=list)
    # The slices of the action that state "absolute", with what they state.
    absolute: dict[_Slice, bool] = field(default_factory=dict)
    info_file: str = "meta/info.json"
    rotation_types: dict[_Slice, str] = field(default_factory=dict)  # Likewise.
    # Those of the warnings that cost the columns' names or kinds.
    lost: list[str] = field(default_factory=list)

    def feature(self, column: str) -> dict[str, Any]:
        return _mapping(_mapping(self.info.get("features")).get(column))

    def names(self, column: str) -> list[str]:
        return _flatten_names(self.feature(column).get("names"))

    def is_delta(self, column: str, place: int) -> bool | None:
        """None where nothing is stated."""
        for (stored, start, stop), absolute in self.absolute.items():
            if stored == column and start <= place < stop:
                return not absolute
        return None


def read_metadata(root: Location) -> Metadata:
    meta, warnings = root / "meta", list[str]()
    info = _read(meta / "info.json", _json_object, warnings) or {}
    slices, absolute, turns = _read(meta / "modality.json", _slices, warnings) or ({}, {}, {})
    lost = list(warnings)
    episodes = _read(meta / "episodes", _episodes_v3, warnings)
    if episodes is None:
        episodes = _read(meta / "episodes.jsonl", _episodes_v2, warnings)
    fps = _rate(info, "meta/info.json", warnings)
    return Metadata(
        info, fps, slices, episodes, warnings, absolute, rotation_types=turns, lost=lost
    )


def read_first_version(folder: Location) -> Metadata:
    """LeRobot 1 kept only a rate, in meta_data/ beside a folder such as train/ or data/."""
    name, warnings = "meta_data/info.json", list[str]()
    for root in (folder, folder.parent) if folder.name in _DATA_FOLDERS else (folder,):
        info = _read(root / name, _json_object, warnings)
        if info is not None:
            return Metadata(fps=_rate(info, name, warnings), warnings=warnings, info_file=name)
    return Metadata(warnings=warnings)


def read_statistics(
    root: Location, warnings: list[str]
) -> dict[str, dict[str, NDArray[np.float64]]]:
    """Stored statistics by column, then by name ("min", "q99", ...)."""
    return (
        _read(root / "meta/stats.json", _statistics, warnings)
        or _read(root / "meta/episodes_stats.jsonl", _extremes_of_episodes, warnings)
        or {}
    )


def _read(file: Location, parse: Callable[[Location], _T], warnings: list[str]) -> _T | None:
    if not file.exists():
        return None
    try:
        return parse(file)
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        if isinstance(error, StoreUnavailableError if file.is_local else StorageError):
            # Going on without metadata would let a network fault change the columns' names.
            raise
        if isinstance(error, PointerError) and file.name in ("info.json", "modality.json"):
            raise  # These give the names and the rate. The others are only compared with the rows.
        cause = f"it has no {error}" if isinstance(error, KeyError) else one_line(error)
        warnings.append(f"{file.parent.name}/{file.name} cannot be read: {cause}")
        return None


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _json_object(file: Location) -> dict[str, Any]:
    content = json.loads(read_whole(file, _MAX_BYTES))
    if not isinstance(content, dict):
        raise ValueError("it is not a JSON object")
    return content


def _json_lines(file: Location) -> list[Any]:
    lines = read_whole(file, _MAX_BYTES).decode("utf-8-sig").replace("\r", "\n").split("\n")
    return [json.loads(line) for line in lines if line.strip()]


def _rate(info: dict[str, Any], file: str, warnings: list[str]) -> float | None:
    if info.get("fps") is None:
        return None
    try:
        fps = float(str(info["fps"]))
    except ValueError:
        fps = math.nan
    if 0 < fps < math.inf:
        return fps
    warnings.append(f"{file} gives fps {info['fps']!r}, which is not a rate")
    return None


def _flatten_names(names: Any) -> list[str]:
    if isinstance(names, str):
        return [names]
    if isinstance(names, list):
        return [name for item in names for name in _flatten_names(item)]
    groups = _mapping(names)
    if all(isinstance(place, int) for place in groups.values()):  # {"shoulder": 0, "elbow": 1}
        return sorted(groups, key=groups.__getitem__)
    pairs = [(group, name) for group, item in groups.items() for name in _flatten_names(item)]
    if len({name for _, name in pairs}) == len(pairs) or len(groups) == 1:
        return [name for _, name in pairs]
    return [f"{group}.{name}" for group, name in pairs]


def _slices(file: Location) -> tuple[dict[str, _Slice], dict[_Slice, bool], dict[_Slice, str]]:
    content, slices, absolute, turns = _json_object(file), {}, {}, {}
    for modality, default in (("action", "action"), ("state", "observation.state")):
        for name, entry in _mapping(content.get(modality)).items():
            column = str(_mapping(entry).get("original_key") or default)
            bounds = column, int(entry["start"]), int(entry["end"])
            slices[f"{modality}.{name}"] = slices[f"{default}.{name}"] = bounds
            stated = str(entry.get("absolute")).lower()
            if modality == "action" and stated in ("true", "false"):
                absolute[bounds] = stated == "true"
            if modality == "action" and entry.get("rotation_type"):
                turns[bounds] = str(entry["rotation_type"])
    return slices, absolute, turns


def _episodes_v2(file: Location) -> list[tuple[int, int, dict[str, int]]]:
    return [(int(line["episode_index"]), int(line["length"]), {}) for line in _json_lines(file)]


def _episodes_v3(folder: Location) -> list[tuple[int, int, dict[str, int]]] | None:
    columns = ["episode_index", "length", "data/chunk_index", "data/file_index"]
    chunks = [folder / entry.name for entry in folder.list() if entry.is_dir]
    files = [
        chunk / entry.name
        for chunk in chunks
        for entry in chunk.list()
        if entry.name.endswith(".parquet") and not entry.name.startswith(("_", "."))
    ]
    episodes = []
    for file in files:
        with TableFile(file) as table:
            if missing := [name for name in columns if name not in table.schema.names]:
                raise KeyError(missing[0])
            for _, batch in table.rows(columns):
                values = [arrays.to_integers(batch[name]).tolist() for name in columns]
                episodes += [
                    (episode, length, {"chunk_index": chunk, "file_index": number})
                    for episode, length, chunk, number in zip(*values, strict=True)
                ]
    return episodes if files else None


def _statistics(file: Location) -> dict[str, dict[str, NDArray[np.float64]]]:
    return {
        column: {
            name: np.asarray(values, np.float64).ravel() for name, values in _mapping(stats).items()
        }
        for column, stats in _json_object(file).items()
    }


def _extremes_of_episodes(file: Location) -> dict[str, dict[str, NDArray[np.float64]]]:
    episodes = [line["stats"] for line in _json_lines(file)]
    return {
        column: {
            name: combine(np.array([stats[column][name] for stats in episodes], float), 0).ravel()
            for name, combine in (("min", np.min), ("max", np.max))
        }
        for column in episodes[0]
    }
