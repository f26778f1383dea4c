"""Named arrays as a table, for the formats that store arrays and not rows.

Here each episode has arrays of its own; in `named_arrays` they may also follow one another in long
arrays. A path such as obs/eef_pos becomes the column obs.eef_pos.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from motionpiece.datasets import arrays, names
from motionpiece.datasets.names import EPISODE, FRAME
from motionpiece.datasets.readers.protocol import FAULT, BadFileError, Notes, rows_per_batch
from motionpiece.datasets.readers.stored import StoredFile

RATE_KEYS = ("fps", "frame_rate", "control_freq", "control_frequency", "frequency")
_MOST_VALUES_IN_A_ROW = 4096
_UMI_PARTS = ("eef_pos", "eef_rot_axis_angle", "gripper_width")


class Header(NamedTuple):
    """What is known of an array without reading it. The first axis counts rows."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def column_name(path: str) -> str:
    return path.removeprefix("data/").replace("/", ".")


def widened(known: Header, other: Header | Any) -> Header:
    """With a type that also holds the numbers of another episode's array."""
    numbers = known.dtype.kind in "biuf" and other.dtype.kind in "biuf"
    known = known if any(known.shape[:1]) else known._replace(shape=other.shape)
    return known._replace(dtype=np.promote_types(known.dtype, other.dtype)) if numbers else known


def lead_action(headers: Mapping[str, Header]) -> str | None:
    """Returns the array whose length is the number of frames: the action, or its longest part."""
    numeric = {p: h.shape for p, h in headers.items() if h.shape and h.dtype.kind in "biuf"}
    paths = [path for path in numeric if names.looks_like_action(path) and not _is_index(path)]

    def rank(path: str) -> tuple[bool, ...]:
        name, shape = column_name(path), numeric[path]
        is_part = name.startswith(("action.", "actions."))
        return name in names.ACTION_COLUMNS, shape[0] > 0, is_part, len(shape) > 1

    return max(paths, key=lambda path: (*rank(path), numeric[path][0]), default=None)


def count_rows(headers: Mapping[str, Header]) -> int:
    """Returns the length of the action or, where there is none, that of most arrays."""
    if action := lead_action(headers):
        return headers[action].shape[0]
    votes = Counter(header.shape[0] for header in headers.values() if any(header.shape[:1]))
    return max(votes, key=lambda length: (votes[length], length), default=0)


def _is_index(path: str) -> bool:
    """AgiBot's action/joint/index lists the frames in which the joints were commanded."""
    group, _, name = column_name(path).rpartition(".")
    return bool(group) and name in ("index", "indices", "indexes", "idx")


def stated_rate(*attributes: Mapping[str, Any]) -> float | None:
    for stated in attributes:
        for key in RATE_KEYS:
            value = np.asarray(stated.get(key))
            if value.size == 1 and value.dtype.kind in "iuf" and 0 < value.item() < math.inf:
                return float(value.item())
    return None


def _can_be_a_column(path: str, header: Header) -> bool:
    """Numbers, but for pictures and the like. Also text, where it names episodes."""
    if not header.shape or header.dtype.kind not in "biuf":
        return len(header.shape) == 1 and header.dtype.kind in "SU"
    if _is_index(path) or not (header.shape[0] or column_name(path) in names.ACTION_COLUMNS):
        return False
    picture = header.dtype == np.uint8 and len(header.shape) > 2
    large = math.prod(header.shape[1:]) > _MOST_VALUES_IN_A_ROW
    return names.looks_like_action(path) or not (picture or large)


class ArrayReader(ABC):
    """A `Reader`. The format gives it a way to fetch arrays, and is then done."""

    group_rows: Sequence[int] | None

    def __init__(
        self,
        file: StoredFile,
        signature: str,
        headers: Mapping[str, Header],
        group_rows: Sequence[int],
        made_up: Sequence[str],
        notes: Notes,
    ) -> None:
        self._file, self.signature = file, signature
        self.size = 0 if file.is_folder else file.size
        self.group_rows, self.group_count = group_rows, len(group_rows)
        self._paths = {
            column_name(path): path
            for path, header in headers.items()
            if _can_be_a_column(path, header) and column_name(path) not in made_up
        }
        single = [name for name, path in self._paths.items() if len(headers[path].shape) == 1]
        for ours, theirs in names.stand_ins([*made_up, *single]).items():
            self._paths.setdefault(ours, self._paths[theirs])
        if FRAME in made_up:  # What the recorder stored still shows where it dropped frames.
            shape = (count_rows(headers),)
            clocks = {
                column_name(p): p
                for p, h in headers.items()
                if h.shape == shape and h.dtype.kind in "iuf"
            }
            stamps = self._paths.get(names.TIMESTAMP)
            if FRAME in clocks:
                self._paths[names.RECORDED_FRAME] = clocks[FRAME]
            elif stamps and stamps in clocks.values():
                self._paths[names.RECORDED_TIME] = stamps
        self._empty = {
            name: np.empty((0, *headers[path].shape[1:]), headers[path].dtype)
            for name, path in self._paths.items()
        }
        types = {name: arrays.from_numpy(empty).type for name, empty in self._empty.items()}
        self.schema = pa.schema({**types, **dict.fromkeys(made_up, pa.int64())})
        umi = (f"robot{robot}_{part}" for robot in range(10) for part in _UMI_PARTS)
        self.notes = replace(
            notes,
            usual_action=tuple(name for name in umi if name in types),
            left_out={reason: count for reason, count in notes.left_out.items() if count},
        )

    def batches(
        self, columns: Sequence[str], groups: range, max_rows: int, max_values: int | None = None
    ) -> Iterator[Any]:
        empty = (self._empty[name] for name in columns if name in self._empty)
        widest = max((math.prod(one.shape[1:]) for one in empty), default=1)
        size = rows_per_batch(max_rows, max_rows * widest, max_rows, max_values)
        for group in groups:
            for batch in self._read_group(group, columns):
                yield from (batch.slice(row, size) for row in range(0, batch.num_rows, size))

    def close(self) -> None:
        self._file.close()

    @abstractmethod
    def _read_group(self, group: int, columns: Sequence[str]) -> Iterator[Any]: ...

    @abstractmethod
    def _fetch(self, group: int, paths: list[str], rows: range) -> Mapping[str, NDArray[Any]]: ...

    def _batch(
        self, group: int, columns: Sequence[str], rows: range, made_up: Mapping[str, NDArray[Any]]
    ) -> Any:
        stored = {name: self._paths[name] for name in columns if name in self._paths}
        batch = {name: pa.array(made_up[name]) for name in columns if name not in stored}
        try:
            with self._file.reading():
                found = self._fetch(group, list(stored.values()), rows) if stored else {}
                for name, path in stored.items():
                    batch[name] = self._column(path, found.get(path), len(rows))
        except BadFileError as error:
            if stored.keys() & names.BOOKKEEPING:  # Then the rows cannot be told apart.
                raise
            batch |= {name: pa.nulls(len(rows), self.schema.field(name).type) for name in stored}
            batch[FAULT] = pa.repeat(error.reason, len(rows))
        return pa.record_batch(batch)

    def _column(self, path: str, values: NDArray[Any] | None, rows: int) -> Any:
        if values is None:
            raise BadFileError(self._file.location, f"there is no {path!r}")
        # Some recorders also keep the state that follows the last action.
        if len(values) - rows not in (0, 1):
            reason = f"{path!r} has {len(values)} rows for {rows} frames"
            raise BadFileError(self._file.location, reason)
        return arrays.from_numpy(values[:rows])


class ArraysByEpisode(ArrayReader):
    """Each episode has arrays of its own, and is a group.

    `fetch(episode, paths)` gives those of the arrays that the episode at that position has.
    `headers` are those of one episode, and `lengths` has each one's frames under its name.
    """

    def __init__(
        self,
        file: StoredFile,
        signature: str,
        headers: Mapping[str, Header],
        lengths: Mapping[str, int],
        fetch: Callable[[int, list[str]], Mapping[str, NDArray[Any]]],
        notes: Notes,
    ) -> None:
        numbers = None if notes.counted else names.numbers_of(lengths)
        self._ids, self._lengths = numbers or range(len(lengths)), list(lengths.values())
        self._source = fetch
        labels = dict(zip(self._ids, lengths, strict=True))
        notes = replace(notes, counted=numbers is None, episode_names=labels)
        super().__init__(file, signature, headers, self._lengths, (EPISODE, FRAME), notes)

    def _read_group(self, group: int, columns: Sequence[str]) -> Iterator[Any]:
        if count := self._lengths[group]:
            made_up = {EPISODE: np.full(count, self._ids[group]), FRAME: np.arange(count)}
            yield self._batch(group, columns, range(count), made_up)

    def _fetch(self, group: int, paths: list[str], rows: range) -> Any:
        return self._source(group, paths)
