"""Segments: consecutive whole episodes of a dataset, which any process can read in one go."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from motionpiece.datasets import arrays
from motionpiece.datasets.columns import ColumnSlice
from motionpiece.datasets.gaps import after_frame_gaps, after_time_gaps
from motionpiece.datasets.locating import EpisodeFinder, row_ranges
from motionpiece.datasets.names import EPISODE, FRAME, RECORDED_FRAME
from motionpiece.datasets.readers.protocol import FAULT, BadFileError
from motionpiece.datasets.tables import Version, reopen
from motionpiece.errors import DatasetError
from motionpiece.quantize.arrays import Used
from motionpiece.quantize.chunks import Recording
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
    """Frames of whole episodes, in order. Episode `e` has rows `starts[e]` to `starts[e + 1]`.

    A stored episode is several here if frames were dropped in it, or if its rows hold chunks.
    """

    actions: NDArray[np.floating[Any]]  # (N, D), finite and C-contiguous.
    state: NDArray[np.floating[Any]] | None  # (N, D)
    starts: NDArray[np.int64]  # (E + 1,)
    episode_index: NDArray[np.int64]  # (E,)
    frame_index: NDArray[np.int64]  # (N,), as stored, else counted from 0.
    skipped: tuple[Skipped, ...]
    files: tuple[str, ...]
    file_of_row: NDArray[np.int32]  # (N,), an index into `files`.
    positions: NDArray[np.int64]  # (E,), in the segment. Two stored episodes never share one.
    # (N,), once resampled: how far past `frame_index` each row lies, as a share of a source frame.
    frame_offset: NDArray[np.float64] | None = None
    # (N,), the stored row of each frame, counted from 0 in its file.
    source_row: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    episode_names: tuple[str, ...] = ()  # (E,), as the source calls them: "7", or "data/demo_7".
    kept: Mapping[str, Any] = field(default_factory=dict)  # Arrow arrays of N values, by column.

    def locate(self, row: int) -> str:
        """Where a row came from: "FILE, episode 7, frame 12"."""
        episode = self.episode_index[np.searchsorted(self.starts, row, side="right") - 1]
        file = self.files[self.file_of_row[row]]
        return f"{file}, episode {episode}, frame {self.frame_index[row]}"

    def recording(self, used: Used, weight: float = 1.0) -> Recording:
        """Returns them ready to be cut into chunks. `used` has the tokenizer's columns for them."""
        return Recording(self.actions, self.starts, used, self.state, weight, self.locate)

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
            source_row=self.source_row[timeline.row],
            kept=_taken(self.kept, timeline.row),
        )

    def unrolled(self, frames: int) -> Episodes:
        """From rows that each hold so many frames, an episode for each row."""
        rows = len(self.actions)
        shape = (rows * frames, self.actions.shape[1] // frames)
        episode = np.repeat(np.arange(len(self.positions)), np.diff(self.starts))
        return replace(
            self,
            actions=self.actions.reshape(shape),
            state=None if self.state is None else self.state.reshape(shape),
            starts=np.arange(rows + 1) * frames,
            episode_index=self.episode_index[episode],
            frame_index=(self.frame_index[:, None] + np.arange(frames)).ravel(),
            file_of_row=self.file_of_row.repeat(frames),
            positions=self.positions[episode],
            source_row=self.source_row.repeat(frames),
            episode_names=tuple(self.episode_names[place] for place in episode.tolist()),
            kept=_taken(self.kept, np.arange(rows).repeat(frames)),
        )

    def cut_before(self, rows: NDArray[np.intp]) -> Episodes:
        """Returns them with a new episode beginning at each of these rows."""
        if not len(rows):
            return self
        starts = np.union1d(self.starts, rows)
        episode = np.searchsorted(self.starts, starts[:-1], side="right") - 1
        return replace(
            self,
            starts=starts,
            episode_index=self.episode_index[episode],
            positions=self.positions[episode],
            episode_names=tuple(self.episode_names[place] for place in episode.tolist()),
        )


def _taken(kept: Mapping[str, Any], rows: NDArray[Any]) -> dict[str, Any]:
    return {name: values.take(rows) for name, values in kept.items()}


@dataclass(frozen=True)
class DataFile:
    """A data file as it was found on opening, and the columns that put its rows in order."""

    location: Location
    version: Version
    episode_column: str | None  # Without one, an episode is known by its rows alone.
    sort_column: str | None
    clock: str | None = None  # The column that shows dropped frames, if `sort_column` cannot.

    def columns(self, recipe: Recipe) -> tuple[str, ...]:
        """Returns the columns whose values are read of it, which its version's digest covers."""
        wanted = [source.column for source in (*recipe.actions, *recipe.state)]
        wanted += [name for name, _ in recipe.kept]
        return tuple(dict.fromkeys(filter(None, [self.episode_column, self.sort_column, *wanted])))

    def episode_keys(self, batch: Any) -> NDArray[np.int64]:
        if self.episode_column is None:
            return np.zeros(len(batch), np.int64)
        return arrays.to_integers(batch[self.episode_column])


@dataclass(frozen=True)
class Recipe:
    """How stored rows become actions. It is the same for all segments of a dataset."""

    actions: tuple[ColumnSlice, ...]
    state: tuple[ColumnSlice, ...]
    dtype: str
    skip_bad: bool
    resampling: Resampling | None = None
    kept: tuple[tuple[str, Any], ...] = ()  # Further columns, each with its Arrow type.
    cut_at_gaps: bool = True

    @property
    def frames(self) -> int:
        """The frames in a stored row."""
        return self.actions[0].frames

    def resampled(self, frames: Sequence[int] | NDArray[np.int64]) -> NDArray[np.int64]:
        return lengths_at(frames, self.resampling.step if self.resampling else Fraction(1))

    def lengths(self, rows: Sequence[int] | NDArray[np.int64]) -> NDArray[np.int64]:
        """The frames of each episode that reading gives, from the rows of the stored episodes."""
        return self.resampled(rows if self.frames == 1 else np.full(np.sum(rows), self.frames))


@dataclass(frozen=True)
class Segment:
    """Consecutive whole episodes of one dataset. It pickles, so any process can `read` it.

    `frames` and `episode_lengths` include episodes that `read` may yet find bad and skip. They
    are counted before any resampling or cutting at gaps, and `episode_lengths` in stored rows.
    """

    dataset: str
    columns: tuple[str, ...]
    episode_ids: tuple[int, ...] = field(repr=False)
    episode_lengths: tuple[int, ...] = field(repr=False)
    data_files: tuple[DataFile, ...] = field(repr=False)
    episode_rows: NDArray[np.void] = field(repr=False, compare=False)  # Of `EPISODE_ROWS`.
    recipe: Recipe = field(repr=False)

    @property
    def frames(self) -> int:
        return sum(self.episode_lengths) * self.recipe.frames

    @property
    def lengths(self) -> NDArray[np.int64]:
        """The frames of each episode that `read` gives, at the rate that it resamples to."""
        return self.recipe.lengths(self.episode_lengths)

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(str(file.location) for file in self.data_files)

    def recording(self, used: Used, weight: float) -> Recording:
        """Reads them for a fit, which holds them for long and needs the memory of the reading."""
        episodes = self.read()
        pa.default_memory_pool().release_unused()
        return episodes.recording(used, weight)

    def read(self) -> Episodes:
        episodes, resampling = _Assembler(self).read(), self.recipe.resampling
        if self.recipe.frames > 1:
            episodes = episodes.unrolled(self.recipe.frames)
        return episodes if resampling is None else episodes.resampled(resampling)


class _Assembler:
    """Copies a segment's rows into arrays as they are stored, then sorts and checks them."""

    def __init__(self, segment: Segment) -> None:
        self.segment, self.recipe = segment, segment.recipe
        self.count = count = sum(segment.episode_lengths)
        shape = (count, self.recipe.frames * len(segment.columns))
        self.rows: dict[str, NDArray[Any]] = {
            "episode": np.empty(count, np.int32),
            "file": np.empty(count, np.int32),
            "source": np.empty(count, np.int64),
            "frame": np.zeros(count, np.int64),
            "action": np.empty(shape, self.recipe.dtype),
        }
        if self.recipe.state:
            self.rows["state"] = np.empty(shape, self.recipe.dtype)
        if any(file.clock for file in segment.data_files):
            self.rows["time"] = np.full(count, np.nan)
        if self.recipe.kept:
            self.rows["as read"] = np.arange(count)
        self.kept: dict[str, list[Any]] = {name: [] for name, _ in self.recipe.kept}
        self.filled = 0
        self.ragged: list[tuple[ColumnSlice, NDArray[np.intp], NDArray[np.int64]]] = []
        self.faults: dict[int, str] = {}  # What the reader found wrong, by row.
        self.skipped: dict[int, Skipped] = {}
        self.names = list(map(str, segment.episode_ids))

    def read(self) -> Episodes:
        rows = self.segment.episode_rows
        rows = rows[np.argsort(rows["file"], kind="stable")]
        for file, entries in enumerate(np.split(rows, 1 + np.flatnonzero(np.diff(rows["file"])))):
            try:
                self._read_file(file, entries)
            except BadFileError as error:
                if not self.recipe.skip_bad:
                    raise DatasetError(f"{error}; {SKIP_ADVICE}") from None
                for episode in entries["episode"].tolist():
                    self._skip(episode, str(error.file), error.reason)
        self._keep(slice(self.filled))
        if self.filled != self.count and not self.skipped:
            raise self._changed(0)
        order = self._sort()
        self._check(order)

        good = np.ones(len(self.segment.episode_ids), bool)
        good[list(self.skipped)] = False
        if self.skipped:
            self._keep(good[self.rows["episode"]])
        lengths = np.bincount(self.rows["episode"], minlength=len(good))[good]
        kept = {
            name: pa.chunked_array(self.kept[name], kind)
            .take(self.rows["as read"])
            .combine_chunks()
            for name, kind in self.recipe.kept
        }
        episodes = Episodes(
            actions=self.rows["action"],
            state=self.rows.get("state"),
            starts=np.append(0, np.cumsum(lengths)).astype(np.int64),
            episode_index=np.array(self.segment.episode_ids, np.int64)[good],
            frame_index=self.rows["frame"],
            skipped=tuple(self.skipped[episode] for episode in sorted(self.skipped)),
            files=self.segment.files,
            file_of_row=self.rows["file"],
            positions=np.flatnonzero(good),
            source_row=self.rows["source"],
            episode_names=tuple(compress(self.names, good)),
            kept=kept,
        )
        if self.recipe.frames > 1 or not self.recipe.cut_at_gaps:
            return episodes
        episodes = episodes.cut_before(after_frame_gaps(episodes.frame_index, episodes.starts))
        if "time" not in self.rows:
            return episodes
        if all(file.clock == RECORDED_FRAME for file in self.segment.data_files):
            frames = np.nan_to_num(self.rows["time"]).clip(0, 2**62).astype(np.int64)
            return episodes.cut_before(after_frame_gaps(frames, episodes.starts))
        return episodes.cut_before(after_time_gaps(self.rows["time"], episodes.starts))

    def _read_file(self, number: int, entries: NDArray[np.void]) -> None:
        file = self.segment.data_files[number]
        columns, ranges = file.columns(self.recipe), list(row_ranges(entries))
        columns += (file.clock,) if file.clock and file.clock not in columns else ()
        if file.episode_column is None:
            entries["key"] = 0
        finder = EpisodeFinder(entries)
        with reopen(file.location, file.version, columns, ranges[0][0]) as table:
            for start, stop in ranges:
                for row, batch in table.rows(columns, start, stop):
                    self._append(number, batch, row, finder.of(file.episode_keys(batch), row))
            labels = table.notes.episode_names if file.episode_column == EPISODE else {}
        for episode, key in entries[["episode", "key"]].tolist() if labels else ():
            self.names[episode] = labels[key]

    def _append(self, file: int, batch: Any, row: int, episode: NDArray[np.int64]) -> None:
        own = np.flatnonzero(episode >= 0)
        if len(own) < len(episode):
            batch, episode = batch.filter(episode >= 0), episode[own]
        target = slice(self.filled, self.filled + len(episode))
        if target.stop > len(self.rows["episode"]):
            raise self._changed(file)
        self.rows["episode"][target], self.rows["file"][target] = episode, file
        self.rows["source"][target] = row + own
        self._note_texts(self.segment.data_files[file], batch, episode)
        if sort_column := self.segment.data_files[file].sort_column:
            self.rows["frame"][target] = arrays.to_integers(batch[sort_column])
        else:
            self.rows["frame"][target] = np.arange(target.start, target.stop)
        if clock := self.segment.data_files[file].clock:
            self.rows["time"][target] = arrays.to_seconds(batch[clock])
        for name, kind in self.recipe.kept:
            self.kept[name].append(batch[name].cast(kind))
        for name, sources in (("action", self.recipe.actions), ("state", self.recipe.state)):
            place = 0
            for source in sources:
                matrix, lengths = arrays.to_matrix(batch[source.column], source.size)
                values = matrix.reshape(-1, source.frames, source.width)
                values = values[..., source.start : source.stop]
                shape = (len(episode), self.recipe.frames, len(self.segment.columns))
                into = self.rows[name][target].reshape(shape)
                into[..., place : place + values.shape[2]] = values
                place += values.shape[2]
                if len(odd := np.flatnonzero(lengths != source.size)):
                    self.ragged.append((source, target.start + odd, lengths[odd]))
        for odd_row, reason in enumerate(
            batch[FAULT].to_pylist() if FAULT in batch.schema.names else ()
        ):
            if reason is not None:
                self.faults[target.start + odd_row] = reason
                self.rows["action"][target.start + odd_row] = np.nan
        self.filled = target.stop

    def _note_texts(self, file: DataFile, batch: Any, episode: NDArray[np.int64]) -> None:
        """Keeps the episode ids that are text."""
        if file.episode_column is not None:
            first = np.flatnonzero(np.diff(episode, prepend=-1))
            texts = arrays.text_at(batch[file.episode_column], first)
            for place, text in zip(episode[first].tolist(), texts or (), strict=False):
                self.names[place] = text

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
        if row_as_read in self.faults:
            return self.faults[row_as_read]
        for source, rows, lengths in self.ragged:
            for length in lengths[rows == row_as_read]:
                if length == arrays.NULL_ROW:
                    return f"{source.column!r} is null"
                return f"{source.column!r} has {length} values, not {source.size}"
        name = "state" if np.isfinite(self.rows["action"][row]).all() else "action"
        values = self.rows[name][row]
        place = int(np.argmin(np.isfinite(values)))
        subject = self.segment.columns[place % len(self.segment.columns)]
        fault = "NaN or null" if np.isnan(values[place]) else "infinite"
        return f"{'the state of ' if name == 'state' else ''}{subject} is {fault}"

    def _skip(self, episode: int, file: str, reason: str) -> None:
        entry = Skipped(self.segment.dataset, file, self.segment.episode_ids[episode], reason)
        self.skipped.setdefault(episode, entry)

    def _changed(self, file: int) -> DatasetError:
        return DatasetError(f"{self.segment.files[file]} changed since the dataset was opened")
