"""An opened dataset, and cutting it into segments."""

from __future__ import annotations

import hashlib
import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np

from motionpiece.datasets.file_index import Scan
from motionpiece.datasets.grouping import EpisodeIndex
from motionpiece.datasets.listing import Listing
from motionpiece.datasets.scan_records import to_record
from motionpiece.datasets.segments import DataFile, Recipe, Segment, Skipped
from motionpiece.errors import DatasetError, MotionPieceWarning
from motionpiece.quantize.arrays import Indices, Used
from motionpiece.quantize.chunks import Windowing
from motionpiece.quantize.resampling import Resampling, step_between
from motionpiece.shell import flag_for
from motionpiece.sources.profile import Profile
from motionpiece.sources.rotations import StatedRotation
from motionpiece.sources.scanned import balanced_ranges
from motionpiece.sources.source import Source

_MOST_RATE_CHANGE = 1000


@dataclass(frozen=True, eq=False)
class Dataset:
    """An opened dataset: where its episodes lie. It holds no actions; its `segments` read them.

    The counts still include, and `skipped` does not list, episodes whose values `Segment.read`
    finds bad. A scan that makes a profile lists those in `bad_episodes`.
    """

    name: str
    location: str
    layout: str
    fps: float | None  # As the user or the metadata states it.
    columns: tuple[str, ...]  # With a robot, each is called ROBOT/column.
    named: bool  # Whether the dataset names its columns. If not, they are numbered.
    episode_count: int
    frame_count: int
    warnings: tuple[str, ...]
    disagreements: tuple[str, ...]  # Those of the warnings that are about wrong metadata.
    skipped: tuple[Skipped, ...]
    source: Source
    estimated_fps: float | None  # By its timestamps.
    fps_source: str | None  # Who states the rate, such as "meta/info.json".
    unused_columns: tuple[str, ...]  # They look like part of the action, and are not read.
    stated_deltas: tuple[bool | None, ...]  # By column. None where the metadata does not say.
    stated_rotations: tuple[StatedRotation, ...]
    ids_are_stored: bool  # Whether an episode's id and a frame's number find the stored row.
    kept_types: Mapping[str, Any]  # The Arrow type of each column that is kept.
    listing: Listing = field(repr=False)
    data_files: tuple[DataFile, ...] = field(repr=False)
    index: EpisodeIndex = field(repr=False)
    recipe: Recipe = field(repr=False)
    scans: tuple[Scan, ...] = field(repr=False)  # Of every file that could be opened.
    scanned: Profile | None = field(default=None, repr=False)
    bad_episodes: tuple[Skipped, ...] = ()

    @property
    def profile(self) -> Profile:
        """What the scan found of the values."""
        if self.scanned is None:
            raise DatasetError(f"{self.name} was opened without a profile")
        return self.scanned

    def scan_record(self) -> dict[str, Any]:
        """Returns, ready for JSON, what lets a later scan pass over the unchanged files."""
        return to_record(self.scans, self.listing, self.source)

    @property
    def fingerprint(self) -> str:
        """Changes with any value that is read, but not with the place or the choice of episodes."""
        files, values = self.files_fingerprint, self.values_fingerprint
        return files if values is None else _hash([files, values])

    @property
    def files_fingerprint(self) -> str:
        """Of the files' names and signatures."""
        relative = self.listing.relative
        return _hash([(relative(one.location), one.version.signature) for one in self.data_files])

    @property
    def values_fingerprint(self) -> str | None:
        """Of the columns that are read, in files that their signatures do not cover, if any."""
        digests = [one.version.digest for one in self.data_files]
        return _hash(digests) if any(digests) else None

    @property
    def chunk_frames(self) -> int | None:
        """The frames in each row, if rows hold chunks. Each row is then read as an episode."""
        return self.recipe.frames if self.recipe.frames > 1 else None

    @property
    def robot(self) -> str | None:
        return self.source.robot

    @property
    def own_columns(self) -> tuple[str, ...]:
        """`columns` without the robot's name."""
        skipped = len(self.robot) + 1 if self.robot else 0
        return tuple(name[skipped:] for name in self.columns)

    @property
    def lengths(self) -> Indices:
        """How many frames reading gives of each episode, at the rate that it is resampled to."""
        return self.recipe.lengths(self.index.lengths)

    def as_robot(self, robot: str) -> Dataset:
        names = tuple(f"{robot}/{name}" for name in self.own_columns)
        return replace(self, columns=names, source=replace(self.source, robot=robot))

    def identity(self) -> dict[str, Any]:
        """Returns what a job records of it, to recognize it again even if it has been moved."""
        return {
            "data": self.files_fingerprint,
            **({"values": self.values_fingerprint} if self.values_fingerprint else {}),
            **({"--robot": self.robot} if self.robot else {}),
            **({"--source-fps": self.fps} if self.recipe.resampling else {}),
            "columns": list(self.columns),
            "--column": list(self.source.column),
            "--relative-to": list(self.source.relative_to),
            "--episode-column": self.source.episode_column,
            "--episodes": self.source.episodes,
        }

    def at_rate(self, fps: float, windowing: Windowing, used: Used) -> Dataset:
        """Returns the dataset with segments that resample what they read. It needs the profile."""
        source_fps = self.fps or self._rate_of_timestamps(fps)
        step = step_between(source_fps, fps)
        if not Fraction(1, _MOST_RATE_CHANGE) <= step <= _MOST_RATE_CHANGE:
            raise DatasetError(
                f"{self.name} cannot be resampled from {source_fps:g} Hz to {fps:g} Hz; "
                f"the rates may differ by a factor of {_MOST_RATE_CHANGE} at most"
            )
        if step == 1:
            return replace(self, fps=source_fps)
        # Whether a column is discrete is settled here, once, so that no shard has a say in it.
        discrete = {place for place, levels in enumerate(self.profile.levels) if levels}
        resampling = Resampling.of(step, windowing, used, discrete)
        return replace(self, fps=source_fps, recipe=replace(self.recipe, resampling=resampling))

    def _rate_of_timestamps(self, fps: float) -> float:
        if self.estimated_fps is None:
            raise DatasetError(
                f"{self.name} cannot be resampled to {fps:g} Hz: it states no frame rate and has "
                "no timestamps in seconds; state it with "
                f"{flag_for('--source-fps', self.name, 'HZ')}"
            )
        flag = flag_for("--source-fps", self.name, f"{self.estimated_fps:g}")
        message = (
            f"{self.name} states no frame rate, so that of its timestamps is used, as with {flag}"
        )
        warnings.warn(message, MotionPieceWarning, stacklevel=3)
        return self.estimated_fps

    @property
    def _frames_held(self) -> Indices:
        """Of each stored episode: its frames before or after resampling, whichever are more."""
        stored = self.index.lengths * self.recipe.frames
        return np.maximum(stored, self.recipe.resampled(stored))

    def segments(self, max_frames: int, most: int | None = None) -> list[Segment]:
        """All episodes in order, in segments of at most `max_frames` or of one longer episode.

        With `most`, only that many of the segments, evenly spread.
        """
        if max_frames < 1:
            raise DatasetError(f"a segment needs at least one frame, not {max_frames}")
        starts = np.append(0, np.cumsum(self._frames_held))
        max_frames = min(max_frames, int(starts[-1]))
        bounds, first = [], 0
        while first < self.episode_count:
            fitting = int(np.searchsorted(starts, starts[first] + max_frames, side="right")) - 1
            stop = max(fitting, first + 1)
            bounds.append((first, stop))
            first = stop
        if most is not None and most < len(bounds):
            bounds = [bounds[(2 * place + 1) * len(bounds) // (2 * most)] for place in range(most)]
        return [self.segment(np.arange(first, stop)) for first, stop in bounds]

    def pieces(self, count: int, frames: int) -> list[Segment]:
        """All episodes in order, in segments of about equal size, as `balanced_ranges` has it."""
        ranges = balanced_ranges(self._frames_held, count, frames)
        return [self.segment(np.arange(first, stop)) for first, stop in ranges]

    def segment(self, positions: Sequence[int] | Indices) -> Segment:
        """Returns the episodes at these rising positions as one segment."""
        places, table = np.asarray(positions, np.int64), self.index.episode_rows
        low, high = (self.index.row_episodes.searchsorted(places + end) for end in (0, 1))
        counts = high - low
        ends = counts.cumsum()
        rows = table.take((high - ends).repeat(counts) + np.arange(counts.sum()))
        files = sorted(set(rows["file"].tolist()))
        rows["file"] = np.array(files).searchsorted(rows["file"])
        rows["episode"] = np.arange(len(places)).repeat(counts)
        return Segment(
            dataset=self.name,
            columns=self.columns,
            episode_ids=tuple(self.index.ids[places].tolist()),
            episode_lengths=tuple(self.index.lengths[places].tolist()),
            data_files=tuple(self.data_files[file] for file in files),
            episode_rows=rows,
            recipe=self.recipe,
        )


def _hash(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
