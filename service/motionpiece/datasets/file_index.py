"""What a worker finds in one file: its columns, their shapes, and its stretches of rows.

A stretch is a series of neighbouring rows with one episode id, in rising order. A tidy file has one
stretch per episode, so what is kept of it does not grow with its frames.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from motionpiece.datasets import arrays
from motionpiece.datasets.names import EPISODE, EPISODE_COLUMNS, FRAME, INDEX, TIMESTAMP, plain
from motionpiece.datasets.readers.protocol import FAULT, BadFileError, Notes
from motionpiece.datasets.tables import TableFile, Version
from motionpiece.storage import Location

EACH_FILE = ":file"  # In place of an episode column's name, it makes each file one episode.
_VOTING_ROWS = 4096
_END_FLAGS = ("is_last", "done")

Shape = tuple[int, int]
"""The lists in a row of a column (0 unless it is nested), and the values in all of them."""
Chooser = Callable[[Mapping[str, Any], Notes], Iterable[str]]
"""Given a file's types and notes, it names the columns whose shapes will be needed."""

# Rows `start` to `stop` of the file; `first` and `last` are their values in the order column.
STRETCH = np.dtype([("id", "i8"), ("start", "i8"), ("stop", "i8"), ("first", "f8"), ("last", "f8")])


@dataclass(frozen=True, eq=False)
class Scan:
    """What one pass over a file found. It holds no action."""

    location: Location
    format_name: str
    version: Version
    hashed_whole: bool  # Whether the version's signature covers all that can be read.
    notes: Notes
    types: dict[str, Any]  # Arrow types by column name.
    episode_column: str | None
    has_episodes: bool  # True without an episode column, if the file is one episode.
    order_column: str | None  # The first of FRAME, INDEX and TIMESTAMP that can order the rows.
    stretches: NDArray[np.void]
    problem: str | None  # Why there are no stretches. It matters only if the file holds actions.
    shapes: dict[str, dict[Shape, int]]  # By column, how many of its first rows have each shape.
    shape_fault: str | None  # Why some column has no shapes.
    interval: float | None  # The median time between its first frames, by their timestamps.

    @property
    def rows(self) -> int:
        return int(self.stretches["stop"][-1]) if len(self.stretches) else 0

    @property
    def is_counted(self) -> bool:
        """Whether the ids of its episodes only count them, from 0."""
        return self.episode_column is None or (
            self.episode_column == EPISODE and self.notes.counted
        )

    def row_by_row(self) -> Scan:
        """The same file, with each row an episode."""
        stretches = np.zeros(self.rows, STRETCH)
        stretches["id"] = stretches["start"] = np.arange(self.rows)
        stretches["stop"] = stretches["start"] + 1
        return replace(self, order_column=None, stretches=stretches)

    def as_one_episode(self) -> Scan:
        """The same file, whose only episode id, if it has one, is set aside."""
        stretches = self.stretches.copy()
        stretches["id"] = 0
        return replace(self, episode_column=None, has_episodes=True, stretches=stretches)


def scan_file(
    location: Location, episode_column: str | None, choose: Chooser
) -> Scan | BadFileError:
    """Scans a file, or returns the error for a damaged one.

    Files are scanned in parallel. If errors were raised, timing would decide which is reported.
    """
    try:
        with TableFile(location) as table:
            return _scan(table, episode_column, choose)
    except BadFileError as error:
        return error.with_traceback(None)


def _scan(table: TableFile, wanted: str | None, choose: Chooser) -> Scan:
    names = table.schema.names
    types = dict(zip(names, table.schema.types, strict=True))
    candidates = (
        () if wanted == EACH_FILE else (wanted, plain(wanted)) if wanted else EPISODE_COLUMNS
    )
    episode = next((name for name in candidates if name in types), None)
    has_episodes = bool(episode or wanted == EACH_FILE or (not wanted and table.notes.one_episode))
    order = next((name for name in (FRAME, INDEX, TIMESTAMP) if _can_order(name, types)), None)
    stretches, problem, fault, interval = np.empty(0, STRETCH), None, None, None
    shapes = {}
    if len(types) < len(names):
        problem = f"two columns are named {max(names, key=names.count)!r}"
    else:
        try:
            flag = None if episode or wanted else _end_flag(types)
            stretches = _find_stretches(table, episode, order, flag)
            has_episodes = has_episodes or bool(flag and stretches["id"].any())
            interval = _interval(table, episode, order) if TIMESTAMP in types else None
        except BadFileError as error:
            problem = error.reason
        rows = int(stretches["stop"][-1]) if len(stretches) else 0
        for column in choose(types, table.notes):
            try:
                shapes[column] = dict(_sample_shapes(table, column, types[column], rows))
            except BadFileError as error:
                fault = error.reason
    with table.file.reading():
        version = Version(table.signature, table.file.stamp)
    return Scan(
        table.location,
        table.format.name,
        version,
        table.format.self_contained and table.file.is_small,
        replace(table.notes, episode_names={}),
        types,
        episode,
        has_episodes,
        order,
        stretches,
        problem,
        shapes,
        fault,
        interval,
    )


def _sample_shapes(table: TableFile, column: str, stored: Any, rows: int) -> Counter[Shape]:
    kind, tensor = arrays.plain_type(stored), arrays.tensor_shape(stored)
    outer, nested = tensor[0] if len(tensor) > 1 else 0, arrays.is_nested(kind)
    size = getattr(kind, "list_size", 0) if arrays.is_list(kind) else 1
    if size and not nested:
        return Counter({(outer, size): min(rows or 1, _VOTING_ROWS)})
    votes, fault = Counter[Shape](), None
    for _, batch in table.rows([column]):
        lists = arrays.row_lengths(batch[column])
        for row in np.flatnonzero(lists > 0)[:1].tolist():
            values = batch[column].slice(row, _VOTING_ROWS - votes.total())
            sizes = arrays.flattened(values)[1].tolist()
            outers = lists[row:].tolist() if nested else repeat(outer)
            votes.update(shape for shape in zip(outers, sizes, strict=False) if shape[1] > 0)
        if FAULT in batch.schema.names:
            fault = fault or batch[FAULT].drop_null()[0].as_py()
        if votes.total() >= _VOTING_ROWS:
            break
    if fault and not votes:
        raise BadFileError(table.location, fault)
    return votes


def _interval(table: TableFile, episode: str | None, order: str | None) -> float | None:
    columns = list(filter(None, [episode, TIMESTAMP, FRAME if order == FRAME else None]))
    with suppress(BadFileError):  # Damaged timestamps do not stop a job.
        for _, batch in table.rows(columns):
            ids = arrays.to_integers(batch[episode]) if episode else np.zeros(len(batch))
            seconds = arrays.to_seconds(batch[TIMESTAMP])
            frames = arrays.to_integers(batch[FRAME]) if order == FRAME else np.arange(len(ids))
            rows = np.lexsort((frames, ids))
            elapsed, advanced = np.diff(seconds[rows]), np.diff(frames[rows])
            usable = (np.diff(ids[rows]) == 0) & (advanced > 0) & (elapsed > 0)
            return float(np.median(elapsed[usable] / advanced[usable])) if usable.any() else None
    return None


def _end_flag(types: dict[str, Any]) -> str | None:
    flags = (name for name in _END_FLAGS if name in types and not arrays.is_list(types[name]))
    return next((name for name in flags if arrays.number_type(types[name]) is not None), None)


def _can_order(name: str, types: dict[str, Any]) -> bool:
    if name != INDEX:
        return name in types
    # LeRobot counts rows in "index". Elsewhere it may hold any labels, so only integers are used.
    number = arrays.number_type(types[name]) if name in types else None
    return number is not None and number.kind in "iu"


def _find_stretches(
    table: TableFile, episode: str | None, order: str | None, flag: str | None
) -> NDArray[np.void]:
    if not (episode or order or flag):
        rows = table.count_rows()
        return np.array([(0, 0, rows, 0, 0)] if rows else [], STRETCH)
    found, count, ended = [], 0, False
    for row, batch in table.rows(list(dict.fromkeys(filter(None, (episode, order, flag))))):
        ids = _integers(table, batch, episode, row) if episode else np.zeros(len(batch), np.int64)
        if flag:  # It may stay set for a while, so an episode begins where it is cleared.
            ends = np.append(ended, arrays.to_matrix(batch[flag], 1)[0][:, 0] > 0)
            ids = count + np.cumsum(ends[:-1] & ~ends[1:])
            count, ended = int(ids[-1]), bool(ends[-1])
        if order is None:
            places = np.zeros(len(ids))
        elif order == TIMESTAMP:
            places = arrays.to_seconds(batch[order])
        else:
            places = _integers(table, batch, order, row).astype(np.float64)
        starts = _stretch_starts(ids, places, places, order)
        stops = np.append(starts[1:], len(ids))
        stretches = np.empty(len(starts), STRETCH)
        stretches["id"], stretches["start"], stretches["stop"] = (
            ids[starts],
            row + starts,
            row + stops,
        )
        stretches["first"], stretches["last"] = places[starts], places[stops - 1]
        found.append(stretches)
    if len(found) < 2:
        return found[0] if found else np.empty(0, STRETCH)
    # Join again the stretches that only a batch boundary cut.
    stretches = np.concatenate(found)
    starts = _stretch_starts(stretches["id"], stretches["first"], stretches["last"], order)
    joined, ends = stretches[starts], stretches[np.append(starts[1:], len(stretches)) - 1]
    joined["stop"], joined["last"] = ends["stop"], ends["last"]
    return joined


def goes_back(before: NDArray[Any], after: NDArray[Any], order: str | None) -> NDArray[np.bool_]:
    """Where the order value `after` cannot follow `before` within one episode.

    A timestamp may repeat, but a frame or row counter must rise.
    """
    return after <= before if order in (FRAME, INDEX) else after < before


def _stretch_starts(
    ids: NDArray[Any], first: NDArray[Any], last: NDArray[Any], order: str | None
) -> NDArray[np.intp]:
    breaks = (ids[1:] != ids[:-1]) | goes_back(last[:-1], first[1:], order)
    return np.flatnonzero(np.append(True, breaks))


def _integers(table: TableFile, batch: Any, column: str, row: int) -> NDArray[np.int64]:
    try:
        values = arrays.to_integers(batch[column], row)
    except ValueError as error:
        raise BadFileError(table.location, f"column {column!r} {error}") from None
    if column == FRAME and values.min() < arrays.TEXT_ID_CEILING:
        raise BadFileError(table.location, f"column {column!r} holds text, not frame numbers")
    return values
