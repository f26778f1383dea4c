"""Finds the episodes in a set of named arrays, such as an npz file or a zarr store."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from motionpiece.datasets import names
from motionpiece.datasets.names import EPISODE, FRAME
from motionpiece.datasets.readers import axes
from motionpiece.datasets.readers.episode_ends import find_starts, role_of
from motionpiece.datasets.readers.from_arrays import (
    ArrayReader,
    ArraysByEpisode,
    Header,
    column_name,
    count_rows,
    lead_action,
    widened,
)
from motionpiece.datasets.readers.protocol import FAULT, BadFileError, Notes
from motionpiece.datasets.readers.stored import StoredFile

_GROUP_ROWS, _MOST_VALUES_IN_A_FRAME = 16_384, 64
JOIN_FRAMES = (
    "give the whole folder, with an ep_start_end_ids.npy that lists the numbers of each episode's "
    "first and last npz file, or stack each episode's frames in one array"
)
_FILE_OF_A_FRAME = re.compile(r"(?i:frame|step|timestep)[ _-]?[0-9]+\.\w+")
# "arr_0" or "demo_3/actions": an episode's name and then, perhaps, a path within the episode.
_IN_AN_EPISODE = re.compile(rf"((?:\w+/)??(?:arr_|actions?_)?{names.EPISODE_NAME})(?:[/._](.+))?")


def open_arrays(
    file: StoredFile,
    signature: str,
    headers: Mapping[str, Header],
    array: Callable[[str], Any],
    notes: Notes,
) -> ArrayReader:
    """`array(path)` gives anything that can be sliced. It is called only for what is read."""
    if not (episodes := _by_episode(headers)):
        return _open_joined(file, signature, headers, cache(array), notes)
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

    return ArraysByEpisode(file, signature, common, lengths, fetch, notes)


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


def _open_joined(
    file: StoredFile,
    signature: str,
    headers: Mapping[str, Header],
    array: Callable[[str], Any],
    notes: Notes,
) -> ArrayReader:
    """Opens arrays that each hold all episodes, end to end or along an axis of their own."""
    action = lead_action(headers)
    shape = headers[action].shape if action else ()
    if action and len(shape) == 2 and axes.is_transposed(headers[action], lambda: array(action)):
        reason = f"{action!r} has the shape {shape}, with time as its second axis; transpose it"
        raise BadFileError(file.location, reason)
    if not action or len(shape) != 3 or not all(shape):
        return LongArrays(file, signature, headers, array, notes)
    rows_are_chunks = _is_labelled(headers) or any(role_of(path) == "ends" for path in headers)
    try:
        padding = None if rows_are_chunks else axes.find_padding(action, headers, array)
        doubt = None if padding else axes.doubt_about_chunks(action, headers, array)
    except BadFileError:
        if any(axes.is_mask(path) or role_of(path) == "lengths" for path in headers):
            raise  # Without them, the episodes would be read as something else.
        padding = doubt = None  # Reading will say which episodes this costs.
    if not padding:
        notes = replace(notes, unclear={column_name(action): doubt} if doubt else {})
        return LongArrays(file, signature, headers, array, notes)
    time, lengths = padding.time_axis, padding.lengths

    def fetch(episode: int, paths: list[str]) -> dict[str, Any]:
        steps = slice(lengths[episode])
        return {path: array(path)[(episode, steps) if time else (steps, episode)] for path in paths}

    own = {
        path: Header((own[time], *own[2:]), dtype)
        for path, (own, dtype) in headers.items()
        if len(own) > 1 and own[1 - time] == shape[1 - time] and own[time] - shape[time] in (0, 1)
    }
    left_out = {padding.told_by: shape[0] * shape[1] - sum(lengths)}
    named = {str(number): length for number, length in enumerate(lengths)}
    notes = replace(notes, counted=True, left_out=left_out)
    return ArraysByEpisode(file, signature, own, named, fetch, notes)


def _is_labelled(headers: Mapping[str, Header]) -> bool:
    """Returns whether some array gives each row's episode."""
    rows = count_rows(headers)
    columns = [column_name(path) for path, one in headers.items() if one.shape[:1] >= (rows,)]
    return not {*columns, *names.stand_ins(columns)}.isdisjoint(names.EPISODE_COLUMNS)


class LongArrays(ArrayReader):
    """The episodes follow one another in the same arrays, and some other array says where."""

    def __init__(
        self,
        file: StoredFile,
        signature: str,
        headers: Mapping[str, Header],
        array: Callable[[str], Any],
        notes: Notes,
    ) -> None:
        self._file, self._array, self._headers = file, array, headers
        framed = {path: one for path, one in headers.items() if not path.startswith("meta/")}
        self._rows = self._stored_rows = count_rows(framed)
        labelled, warnings = _is_labelled(framed), list(notes.warnings)
        self._starts = find_starts(file.location, headers, array, self._rows, labelled)
        if (action := lead_action(framed)) and len(headers[action].shape) == 1:
            if self._starts is None and self._rows <= _MOST_VALUES_IN_A_FRAME:
                self._refuse_a_single_frame(action)
                notes = replace(notes, may_be_a_frame=not labelled)
            warnings.append(f"{action!r} has one axis, and is read as one value a frame")
        if self._starts is not None:
            self._rows = int(self._starts[-1])
        elif any(path.startswith("data/") for path in headers) and not labelled:
            warnings.append("there is no meta/episode_ends, so all rows are one episode")
        counted = self._starts is not None
        notes = replace(
            notes,
            one_episode=True,
            counted=counted,
            warnings=tuple(warnings),
            left_out={"they lie after the last episode's end": self._stored_rows - self._rows},
        )
        groups = [min(_GROUP_ROWS, self._rows - row) for row in range(0, self._rows, _GROUP_ROWS)]
        # An array with one entry for each episode, say, is no column. One that may be wanted is,
        # so that reading it reports its length.
        own = {
            path: header
            for path, header in headers.items()
            if self._fits(path) or len(header.shape) > 1 or column_name(path).startswith("action.")
        }
        super().__init__(file, signature, own, groups, (EPISODE, FRAME) if counted else (), notes)

    def _fits(self, path: str) -> bool:
        """Some recorders keep the state that follows the last action, or each episode's last."""
        extra = (self._headers[path].shape or (-1,))[0] - self._stored_rows
        return extra in (0, 1, 1 if self._starts is None else len(self._starts) - 1)

    def _refuse_a_single_frame(self, action: str) -> None:
        others = [p for p, h in self._headers.items() if h.shape and not names.looks_like_action(p)]
        named = _FILE_OF_A_FRAME.fullmatch(self._file.location.name)
        if named or (others and not any(map(self._fits, others))):
            reason = f"it holds one frame, with {self._rows} values in {action!r}; {JOIN_FRAMES}"
            raise BadFileError(self._file.location, reason)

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
        return {path: self._slice(path, rows) for path in paths}

    def _slice(self, path: str, rows: range) -> Any:
        length = self._headers[path].shape[0]
        if not self._fits(path):
            reason = f"{path!r} has {length:,} rows for {self._stored_rows:,} frames"
            raise BadFileError(self._file.location, reason)
        if self._starts is None or length - self._stored_rows < 2:
            return self._array(path)[rows.start : rows.stop]
        numbers = np.arange(rows.start, rows.stop)
        numbers += np.searchsorted(self._starts, numbers, side="right") - 1
        return self._array(path)[int(numbers[0]) : int(numbers[-1]) + 1][numbers - numbers[0]]
