"""Segments: consecutive whole episodes of a dataset, which any process can read in one go."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from motionpiece.datasets import arrays
from motionpiece.datasets.columns import ColumnSlice
from motionpiece.datasets.readers.protocol import BadFileError
from motionpiece.datasets.scanning import FRAME
from motionpiece.datasets.tables import reopen
from motionpiece.errors import DatasetError
from motionpiece.quantize.resampling import Resampling, Timeline, lengths_at
from motionpiece.storage import Location

SKIP_ADVICE = "pass --skip-bad to leave it out"


@dataclass(frozen=True)
class Skipped:
    """An episode that was left out, or a whole file if `episode` is None."""

    dataset: str
    file: str
    episode: int | None
    reason: str


@dataclass(frozen=True, eq=False)
class Episodes:
    """Frames of whole episodes, in order. Episode `e` has rows `starts[e]` to `starts[e + 1]`."""

    actions: NDArray[np.floating[Any]]  # (N, D), finite and C-contiguous.
    state: NDArray[np.floating[Any]] | None  # (N, D)
    starts: NDArray[np.int64]  # (E + 1,)
    episode_index: NDArray[np.int64]  # (E,)
    frame_index: NDArray[np.int64]  # (N,), as stored, else counted from 0.
    skipped: tuple[Skipped, ...]
    files: tuple[str, ...]
    file_of_row: NDArray[np.int32]  # (N,), an index into `files`.
    positions: NDArray[np.int64]  # (E,), in the segment. Unlike ids, these never repeat.
    # (N,), once resampled: how far past `frame_index` each row lies, as a share of a source frame.
    frame_offset: NDArray[np.float64] | None = None

    def locate(self, row: int) -> str:
        """Where a row came from: "FILE, episode 7, frame 12"."""
        episode = self.episode_index[np.searchsorted(self.starts, row, side="right") - 1]
        file = self.files[self.file_of_row[row]]
        return f"{file}, episode {episode}, frame {self.frame_index[row]}"

    def resampled(self, resampling: Resampling) -> Episodes:
        timeline = Timeline(self.starts, resampling.step)
        return replace(
            self,
            actions=resampling.actions(self.actions, timeline),
            state=None if self.state is None else resampling.states(self.state, timeline),
            starts=timeline.starts,
            frame_index=self.frame_index[timeline.row],
            file_of_row=self.file_of_row[timeline.row],
            frame_offset=timeline.offset,
        )


@dataclass(frozen=True)
class DataFile:
    """A data file as it was found on opening, and the columns that put its rows in order."""

    location: Location
    signature: str
    episode_column: str
    sort_column: str | None


@dataclass(frozen=True)
class Recipe:
    """How stored rows become actions. It is the same for all segments of a dataset."""

    actions: tuple[ColumnSlice, ...]
    state: tuple[ColumnSlice, ...]
    dtype: str
    skip_bad: bool
    resampling: Resampling | None = None


class EpisodeRows(NamedTuple):
    """Where one episode's rows lie in one file. Rows of other episodes may lie among them."""

    episode: int  # Its position in the segment.
    file: int  # A position in `Segment.data_files`.
    key: int  # The value that its rows have in the episode column.
    start: int  # Its first row in the file.
    stop: int  # One past its last.


@dataclass(frozen=True)
class Segment:
    """Consecutive whole episodes of one dataset. It pickles, so any process can `read` it.

    `frames` and `episode_lengths` include episodes that `read` may yet find bad and skip. They
    count stored frames, before any resampling.
    """

    dataset: str
    columns: tuple[str, ...]
    episode_ids: tuple[int, ...] = field(repr=False)
    episode_lengths: tuple[int, ...] = field(repr=False)
    data_files: tuple[DataFile, ...] = field(repr=False)
    episode_rows: tuple[EpisodeRows, ...] = field(repr=False)
    recipe: Recipe = field(repr=False)

    @property
    def frames(self) -> int:
        return sum(self.episode_lengths)

    @property
    def lengths(self) -> NDArray[np.int64]:
        """`episode_lengths` at the rate that `read` resamples to."""
        resampling = self.recipe.resampling
        return lengths_at(self.episode_lengths, resampling.step if resampling else Fraction(1))

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(str(file.location) for file in self.data_files)

    @property
    def pieces(self) -> tuple[EpisodeRows, ...]:
        """The name of `episode_rows` in release 0.1."""
        return self.episode_rows

    def read(self) -> Episodes:
        episodes, resampling = _Assembler(self).read(), self.recipe.resampling
        return episodes if resampling is None else episodes.resampled(resampling)


class _Assembler:
    """Copies a segment's rows into arrays as they are stored, then sorts and checks them."""

    def __init__(self, segment: Segment) -> None:
        self.segment, self.recipe = segment, segment.recipe
        frames = segment.frames
        shape = (frames, len(segment.columns))
        self.rows: dict[str, NDArray[Any]] = {
            "episode": np.empty(frames, np.int32),
            "file": np.empty(frames, np.int32),
            "frame": np.zeros(frames, np.int64),
            "action": np.empty(shape, self.recipe.dtype),
        }
        if self.recipe.state:
            self.rows["state"] = np.empty(shape, self.recipe.dtype)
        self.filled = 0
        self.ragged: list[tuple[ColumnSlice, NDArray[np.intp], NDArray[np.int64]]] = []
        self.skipped: dict[int, Skipped] = {}

    def read(self) -> Episodes:
        by_file = defaultdict(list)
        for entry in self.segment.episode_rows:
            by_file[entry.file].append(entry)
        for file, entries in sorted(by_file.items()):
            try:
                self._read_file(file, entries)
            except BadFileError as error:
                if not self.recipe.skip_bad:
                    raise DatasetError(f"{error}; {SKIP_ADVICE}") from None
                for entry in entries:
                    self._skip(entry.episode, str(error.file), error.reason)
        self._keep(slice(self.filled))
        if self.filled != self.segment.frames and not self.skipped:
            raise self._changed(0)
        order = self._sort()
        self._check(order)

        good = np.ones(len(self.segment.episode_ids), bool)
        good[list(self.skipped)] = False
        if self.skipped:
            self._keep(good[self.rows["episode"]])
        lengths = np.bincount(self.rows["episode"], minlength=len(good))[good]
        return Episodes(
            actions=self.rows["action"],
            state=self.rows.get("state"),
            starts=np.append(0, np.cumsum(lengths)).astype(np.int64),
            episode_index=np.array(self.segment.episode_ids, np.int64)[good],
            frame_index=self.rows["frame"],
            skipped=tuple(self.skipped[episode] for episode in sorted(self.skipped)),
            files=self.segment.files,
            file_of_row=self.rows["file"],
            positions=np.flatnonzero(good),
        )

    def _read_file(self, number: int, entries: list[EpisodeRows]) -> None:
        file = self.segment.data_files[number]
        wanted = [source.column for source in (*self.recipe.actions, *self.recipe.state)]
        columns = list(
            dict.fromkeys(filter(None, [file.episode_column, file.sort_column, *wanted]))
        )
        ranges, finder = list(_row_ranges(entries)), _EpisodeFinder(entries)
        with reopen(file.location, file.signature, columns, ranges[0][0]) as table:
            for start, stop in ranges:
                for row, batch in table.rows(columns, start, stop):
                    episode = finder.of(arrays.to_integers(batch[file.episode_column]), row)
                    self._append(number, batch, episode)

    def _append(self, file: int, batch: Any, episode: NDArray[np.int64]) -> None:
        if (others := episode < 0).any():
            batch, episode = batch.filter(~others), episode[~others]
        target = slice(self.filled, self.filled + len(episode))
        if target.stop > len(self.rows["episode"]):
            raise self._changed(file)
        self.rows["episode"][target], self.rows["file"][target] = episode, file
        if sort_column := self.segment.data_files[file].sort_column:
            self.rows["frame"][target] = arrays.to_integers(batch[sort_column])
        else:
            self.rows["frame"][target] = np.arange(target.start, target.stop)
        for name, sources in (("action", self.recipe.actions), ("state", self.recipe.state)):
            place = 0
            for source in sources:
                matrix, lengths = arrays.to_matrix(batch[source.column], source.width)
                values = matrix[:, source.start : source.stop]
                self.rows[name][target, place : place + values.shape[1]] = values
                place += values.shape[1]
                if len(odd := np.flatnonzero(lengths != source.width)):
                    self.ragged.append((source, target.start + odd, lengths[odd]))
        self.filled = target.stop

    def _keep(self, rows: slice | NDArray[Any]) -> None:
        self.rows = {name: values[rows] for name, values in self.rows.items()}

    def _sort(self) -> NDArray[np.intp] | None:
        """Puts the rows in order. Returns where each came from, or None if none moved."""
        step, advance = np.diff(self.rows["episode"]), np.diff(self.rows["frame"])
        if ((step > 0) | ((step == 0) & (advance >= 0))).all():
            return None
        order = np.lexsort((self.rows["frame"], self.rows["episode"]))
        self._keep(order)
        return order

    def _check(self, order: NDArray[np.intp] | None) -> None:
        """Finds repeated frames and values that are not finite, and refuses or skips the episode.

        It also numbers the frames from 0 where a file has no frame numbers. `order` is what `_sort`
        returned.
        """
        episode, frame = self.rows["episode"], self.rows["frame"]
        repeats = np.zeros(len(frame), bool)
        repeats[1:] = (episode[1:] == episode[:-1]) & (frame[1:] == frame[:-1])
        counted = np.array([file.sort_column != FRAME for file in self.segment.data_files])
        if counted.any():
            rows = np.flatnonzero(counted[self.rows["file"]])
            lengths = np.bincount(episode)
            frame[rows] = rows - (np.cumsum(lengths) - lengths)[episode[rows]]

        bad = repeats.copy()
        for name in {"action", "state"} & self.rows.keys():
            if not (finite := np.isfinite(self.rows[name])).all():
                bad |= ~finite.all(axis=1)
        bad_rows = np.flatnonzero(bad)
        for row in bad_rows[np.unique(episode[bad_rows], return_index=True)[1]]:
            file = self.segment.data_files[self.rows["file"][row]]
            if repeats[row]:
                cause = f"two rows have the same {file.sort_column}"
            else:
                cause = self._bad_value(row, row if order is None else order[row])
            if not self.recipe.skip_bad:
                where = f"{file.location}, episode {self.segment.episode_ids[episode[row]]}"
                raise DatasetError(f"{where}, frame {frame[row]}: {cause}; {SKIP_ADVICE}")
            self._skip(int(episode[row]), str(file.location), f"frame {frame[row]}: {cause}")

    def _bad_value(self, row: int, row_as_read: int) -> str:
        """Says what is wrong with a row, given its number after sorting and before."""
        for source, rows, lengths in self.ragged:
            for length in lengths[rows == row_as_read]:
                if length == arrays.NULL_ROW:
                    return f"{source.column!r} is null"
                return f"{source.column!r} has {length} values, not {source.width}"
        name = "state" if np.isfinite(self.rows["action"][row]).all() else "action"
        values = self.rows[name][row]
        place = int(np.argmin(np.isfinite(values)))
        subject = self.segment.columns[place]
        fault = "NaN or null" if np.isnan(values[place]) else "infinite"
        return f"{'the state of ' if name == 'state' else ''}{subject} is {fault}"

    def _skip(self, episode: int, file: str, reason: str) -> None:
        entry = Skipped(self.segment.dataset, file, self.segment.episode_ids[episode], reason)
        self.skipped.setdefault(episode, entry)

    def _changed(self, file: int) -> DatasetError:
        return DatasetError(f"{self.segment.files[file]} changed since the dataset was opened")


def _row_ranges(entries: Sequence[EpisodeRows]) -> Iterator[tuple[int, int]]:
    """Row ranges that cover the episodes' rows, in rising order and without overlap."""
    ranges = sorted((entry.start, entry.stop) for entry in entries)
    start, stop = ranges[0]
    for low, high in ranges[1:]:
        if low > stop:
            yield start, stop
            start = low
        stop = max(stop, high)
    yield start, stop


class _EpisodeFinder:
    """Finds the episode of each row of a file from its id and row number."""

    def __init__(self, entries: Sequence[EpisodeRows]) -> None:
        table = np.array(sorted(entries, key=lambda entry: (entry.key, entry.start)), np.int64)
        self.episode, _, self.key, self.start, self.stop = table.T
        self.keys, ranks = np.unique(self.key, return_inverse=True)
        # Id and first row are packed into one number, so one binary search finds a row's entry.
        self.stride = int(self.stop.max())
        self.codes = ranks * self.stride + self.start

    def of(self, ids: NDArray[np.int64], first_row: int) -> NDArray[np.int64]:
        """Each row's episode, or -1 if it belongs to another segment."""
        rows = np.arange(first_row, first_row + len(ids))
        codes = np.searchsorted(self.keys, ids) * self.stride + rows
        entry = np.searchsorted(self.codes, codes, side="right") - 1
        inside = (self.key[entry] == ids) & (self.start[entry] <= rows) & (rows < self.stop[entry])
        return np.where(inside, self.episode[entry], -1)
