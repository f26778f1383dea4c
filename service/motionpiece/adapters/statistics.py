"""The statistics files that hosts normalize actions with."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from motionpiece import documents
from motionpiece.errors import MotionPieceError
from motionpiece.storage import Location
from motionpiece.tokenizer.facts import Actions

Host = Literal["LeRobot", "openpi"]

_MAX_LINES_BYTES = 256 * 2**20
_UNUSABLE = (TypeError, ValueError, OverflowError)


@dataclass(frozen=True)
class Statistics:
    """What a host's file says about the actions."""

    host: Host
    values: Mapping[str, Any]  # "mean", "q01", ... to one number for each column, as stored
    names: tuple[str, ...] = ()  # of the columns, if the dataset gives any

    def get(self, name: str, width: int) -> Actions:
        """NaN where the file has nothing usable."""
        try:
            return np.array(self.values[name], float).reshape(width)
        except (KeyError, *_UNUSABLE):
            return np.full(width, np.nan)


def read_features(location: Location, key: str | None) -> tuple[Host, Any]:
    """The file's host, and its statistics by feature."""
    if location.name.endswith(".jsonl"):
        return "LeRobot", {key or "action": _pool_episodes(location, key or "action")}
    stored = _parse(location.read_bytes(documents.MAX_BYTES), location)
    if not isinstance(stored, dict):
        raise MotionPieceError(f"{location} is not a stats.json or a norm_stats.json")
    return ("openpi", stored["norm_stats"]) if "norm_stats" in stored else ("LeRobot", stored)


def read_names(statistics: Location, key: str, width: int) -> tuple[str, ...]:
    """From the info.json beside LeRobot's statistics. None, unless each column has its own."""
    location = statistics.with_name("info.json")
    if not location.exists():
        return ()
    from motionpiece.datasets.lerobot.metadata import Metadata  # needs pyarrow

    info = _parse(location.read_bytes(documents.MAX_BYTES), location)
    names = Metadata(info if isinstance(info, dict) else {}).names(key)
    return tuple(names) if len(names) == len(set(names)) == width else ()


def field_of(stored: Any, name: str, where: str) -> Any:
    present = {k: v for k, v in stored.items() if v is not None} if isinstance(stored, dict) else {}
    if name not in present:
        raise MotionPieceError(f"{where} has no {name!r}; it has {list(present)!r:.200}")
    return present[name]


def _pool_episodes(location: Location, key: str) -> dict[str, Actions]:
    """LeRobot v2.1 keeps statistics by episode, and pools them like this when it loads."""
    episodes = []
    for number, line in enumerate(location.read_bytes(_MAX_LINES_BYTES).splitlines(), 1):
        if line.strip():
            where = f"line {number} of {location}"
            feature = field_of(field_of(_parse(line, where), "stats", where), key, where)
            for name in ("count", "mean", "std", "min", "max"):
                field_of(feature, name, f"{key!r} on {where}")
            episodes.append(feature)
    if not episodes:
        raise MotionPieceError(f"{location} lists no episode")
    try:
        count, mean, std, low, high = (
            np.array([feature[name] for feature in episodes], float).reshape(len(episodes), -1)
            for name in ("count", "mean", "std", "min", "max")
        )
        if count.shape[1] != 1 or not (count > 0).all():
            raise ValueError("each episode needs one count above 0")
        centre = (mean * count).sum(axis=0) / count.sum()
        variance = ((std**2 + (mean - centre) ** 2) * count).sum(axis=0) / count.sum()
    except _UNUSABLE as error:
        raise MotionPieceError(f"{location} has unusable statistics: {error}") from None
    return {"mean": centre, "std": np.sqrt(variance), "min": low.min(0), "max": high.max(0)}


def _parse(data: bytes, where: object) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise MotionPieceError(f"{where} is not JSON: {error}") from None
