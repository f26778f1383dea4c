"""Finds the episodes in a set of named arrays, such as an npz file or a zarr store."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from motionpiece.datasets import names
from motionpiece.datasets.names import EPISODE, FRAME
from motionpiece.datasets.readers.from_arrays import (
    ArrayReader,
    ArraysByEpisode,
    Header,
    column_name,
    count_rows,
    widened,
)
from motionpiece.datasets.readers.protocol import FAULT, BadFileError, Notes, Reader
from motionpiece.datasets.readers.stored import StoredFile

_GROUP_ROWS = 16_384
_LENGTHS = ("episode_lengths", "traj_lengths")
_FIRST_FLAGS = ("episode_starts", "is_first")
_LAST_FLAGS = ("is_last", "done", "dones", "terminals", "timeouts", "terminations", "truncations")
# "arr_0" or "demo_3/actions": an episode's name and then, perhaps, a path within the episode.
_IN_AN_EPISODE = re.compile(rf"((?:\w+/)??(?:arr_|actions?_)?{names.EPISODE_NAME})(?:[/._](.+))?")


def open_arrays(
    file: StoredFile,
    signature: str,
    headers: Mapping[str, Header],
    array: Callable[[str], Any],
    fps: float | None = None,
) -> Reader:
    """`array(path)` gives anything that can be sliced. It is called only for what is read."""
    if not (episodes := _by_episode(headers)):
        return LongArrays(file, signature, headers, array, fps)
    keys = list(episodes.values())
    lengths = {
        episode: count_rows({path: headers[key] for path, key in own.items()})
        for episode, own in episodes.items()
    }
    common: dict[str, Header] = {}
    for path, key in (item for own in keys for item in own.items()):
        common[path] = widened(common.get(path, headers[key]), headers[key])

    def fetch(episode: int, paths: list[str]) -> dict[str, Any]:
        return {path: array(keys[episode][path])[...] for path in paths if path in keys[episode]}

    return ArraysByEpisode(file, signature, common, lengths, fetch, fps)


def _by_episode(headers: Mapping[str, Header]) -> dict[str, dict[str, str]]:
    """For each episode that has arrays of its own, their keys by their path within it."""
    episodes: dict[str, dict[str, str]] = {}
    for key in sorted(headers, key=names.natural_order):
        match = _IN_AN_EPISODE.fullmatch(key)
        # action_0, action_1, ... of one axis each are the columns of one episode.
        if match and (match[2] or len(headers[key].shape) > 1):
            episodes.setdefault(match[1], {})[match[2] or "action"] = key
        elif names.looks_like_action(key) and len(headers[key].shape) > 1:
            return {}
    return episodes


class LongArrays(ArrayReader):
    """The episodes follow one another in the same arrays, and some other array says where."""

    def __init__(
        self,
        file: StoredFile,
        signature: str,
        headers: Mapping[str, Header],
        array: Callable[[str], Any],
        fps: float | None = None,
    ) -> None:
        self._file, self._array, self._opened = file, array, dict[str, Any]()
        self._headers = headers
        self._rows = count_rows({p: h for p, h in headers.items() if not p.startswith("meta/")})
        self._warnings: list[str] = []
        columns = list(map(column_name, headers))
        self._labelled = bool({*columns, *names.stand_ins(columns)} & {*names.EPISODE_COLUMNS})
        self._starts = self._episode_starts()
        if (action := names.likeliest_action(headers)) and len(headers[action].shape) == 1:
            self._warnings.append(f"{action!r} has one axis, and is read as one value a frame")
        counted = self._starts is not None
        if not counted and any(path.startswith("data/") for path in headers) and not self._labelled:
            self._warnings.append("there is no meta/episode_ends, so all rows are one episode")
        notes = Notes(True, counted, fps=fps, warnings=tuple(self._warnings))
        groups = [min(_GROUP_ROWS, self._rows - row) for row in range(0, self._rows, _GROUP_ROWS)]
        # An array with one entry for each episode, say, is no column.
        own = {p: h for p, h in headers.items() if h.shape[:1] >= (self._rows,)}
        super().__init__(file, signature, own, groups, (EPISODE, FRAME) if counted else (), notes)

    def _episode_starts(self) -> NDArray[np.int64] | None:
        """Each episode's first row, and then the end. None if a column tells, or nothing does."""
        paths = {column_name(path).removeprefix("meta."): path for path in self._headers}

        def stored(*options: str) -> list[NDArray[Any]]:
            return [np.ravel(self._array(paths[name])[...]) for name in options if name in paths]

        def flagged(options: Sequence[str]) -> NDArray[np.bool_]:
            flags = [one for one in stored(*options) if len(one) == self._rows]
            return np.asarray(np.any([np.zeros(self._rows), *flags], axis=0))

        if found := stored("episode_ends") or [np.cumsum(one) for one in stored(*_LENGTHS)]:
            return self._checked(np.append(0, found[0]))
        if self._labelled:
            return None
        if (found := stored("episode_starts")) and len(found[0]) < self._rows:
            return self._checked(np.append(found[0], self._rows))
        begins, last = flagged(_FIRST_FLAGS), flagged(_LAST_FLAGS)
        begins[1:] |= last[:-1] & ~last[1:]  # A flag may stay up for an episode's last few frames.
        starts = np.flatnonzero(begins[1:]) + 1
        return np.concatenate([[0], starts, [self._rows]]) if len(starts) else None

    def _checked(self, starts: NDArray[Any]) -> NDArray[np.int64]:
        starts = starts.astype(np.int64)
        if starts[0] or (np.diff(starts) < 0).any() or starts[-1] > self._rows:
            reason = f"the stated ends of its episodes do not rise within its {self._rows:,} rows"
            raise BadFileError(self._file.location, reason)
        if extra := self._rows - int(starts[-1]):
            self._warnings.append(f"the {extra:,} rows after the last episode's end are ignored")
            self._rows -= extra
        return starts

    def _read_group(self, group: int, columns: Sequence[str]) -> Iterator[Any]:
        rows = range(group * _GROUP_ROWS, min((group + 1) * _GROUP_ROWS, self._rows))
        batch = self._read_rows(columns, rows)
        if FAULT not in batch.schema.names or self._starts is None:
            yield batch
            return
        cuts = np.unique(self._starts.clip(rows.start, rows.stop)).tolist()
        yield from (self._read_rows(columns, range(*ends)) for ends in pairwise(cuts))

    def _read_rows(self, columns: Sequence[str], rows: range) -> Any:
        made_up = {}
        if self._starts is not None:
            numbers = np.arange(rows.start, rows.stop)
            episode = np.searchsorted(self._starts, numbers, side="right") - 1
            made_up = {EPISODE: episode, FRAME: numbers - self._starts[episode]}
        return self._batch(0, columns, rows, made_up)

    def _fetch(self, group: int, paths: list[str], rows: range) -> Any:
        self._opened |= {path: self._array(path) for path in paths if path not in self._opened}
        return {path: self._opened[path][rows.start : rows.stop] for path in paths}
