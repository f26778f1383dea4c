"""Opening datasets, and cutting them into segments."""

from __future__ import annotations

import hashlib
import json
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from motionpiece.datasets import columns
from motionpiece.datasets.grouping import EpisodeIndex, index_episodes
from motionpiece.datasets.lerobot import audit
from motionpiece.datasets.lerobot.metadata import Metadata, read_metadata
from motionpiece.datasets.listing import Listing, list_dataset
from motionpiece.datasets.mixture import Member, Mixture
from motionpiece.datasets.mixture_file import mixture_of
from motionpiece.datasets.readers.protocol import BadFileError
from motionpiece.datasets.scanning import EPISODE_COLUMNS, TIMESTAMP, Scan, scan_file
from motionpiece.datasets.segments import (
    SKIP_ADVICE,
    DataFile,
    EpisodeRows,
    Recipe,
    Segment,
    Skipped,
)
from motionpiece.datasets.selection import Selection, some
from motionpiece.datasets.states import matched_state
from motionpiece.errors import DatasetError, MotionPieceWarning
from motionpiece.quantize.arrays import Indices
from motionpiece.quantize.resampling import lengths_at
from motionpiece.storage import Location

_EVERYTHING = Selection()
_LOCAL_THREADS, _REMOTE_THREADS = 4, 16


@dataclass(frozen=True, eq=False)
class Dataset:
    """An opened dataset: where its episodes lie. It holds no actions; its `segments` read them.

    Opening does not check the action values. So the counts still include, and `skipped` does not
    yet list, episodes that `Segment.read` will find bad.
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
    fingerprint: str  # A hash of the data files. It does not depend on which episodes are chosen.
    selection: Selection
    member: Member = field(repr=False)
    listing: Listing = field(repr=False)
    data_files: tuple[DataFile, ...] = field(repr=False)
    index: EpisodeIndex = field(repr=False)
    recipe: Recipe = field(repr=False)

    @property
    def robot(self) -> str | None:
        return self.member.robot

    @property
    def own_columns(self) -> tuple[str, ...]:
        """`columns` without the robot's name."""
        skipped = len(self.robot) + 1 if self.robot else 0
        return tuple(name[skipped:] for name in self.columns)

    @property
    def lengths(self) -> Indices:
        """How many frames reading gives of each episode, at the rate that it is resampled to."""
        resampling = self.recipe.resampling
        return lengths_at(self.index.lengths, resampling.step) if resampling else self.index.lengths

    def as_robot(self, robot: str) -> Dataset:
        names = tuple(f"{robot}/{name}" for name in self.own_columns)
        return replace(self, columns=names, member=replace(self.member, robot=robot))

    def segments(self, max_frames: int, most: int | None = None) -> list[Segment]:
        """All episodes in order, in segments of at most `max_frames` or of one longer episode.

        With `most`, only that many of the segments, evenly spread.
        """
        if max_frames < 1:
            raise DatasetError(f"a segment needs at least one frame, not {max_frames}")
        starts = np.append(0, np.cumsum(np.maximum(self.index.lengths, self.lengths)))
        max_frames = min(max_frames, int(starts[-1]))
        bounds, first = [], 0
        while first < self.episode_count:
            fitting = int(np.searchsorted(starts, starts[first] + max_frames, side="right")) - 1
            stop = max(fitting, first + 1)
            bounds.append((first, stop))
            first = stop
        if most is not None and most < len(bounds):
            bounds = [bounds[(2 * place + 1) * len(bounds) // (2 * most)] for place in range(most)]
        return [self._segment(first, stop) for first, stop in bounds]

    units = segments  # Its name in release 0.1.

    def _segment(self, first: int, stop: int) -> Segment:
        low, high = np.searchsorted(self.index.episode_rows["episode"], [first, stop])
        rows = self.index.episode_rows[low:high].copy()
        files, rows["file"] = np.unique(rows["file"], return_inverse=True)
        rows["episode"] -= first
        return Segment(
            dataset=self.name,
            columns=self.columns,
            episode_ids=tuple(self.index.ids[first:stop].tolist()),
            episode_lengths=tuple(self.index.lengths[first:stop].tolist()),
            data_files=tuple(self.data_files[file] for file in files),
            episode_rows=tuple(map(EpisodeRows._make, rows.tolist())),
            recipe=self.recipe,
        )


def open_dataset(where: str | Location, selection: Selection = _EVERYTHING) -> Dataset:
    """Opens a file, folder, glob or URI."""
    first, *others = open_datasets([where], selection)
    if others:
        raise DatasetError(f"{Location.of(where)} lists several datasets; use open_datasets")
    return first


def open_datasets(
    wheres: Iterable[str | Location], selection: Selection = _EVERYTHING
) -> list[Dataset]:
    """Opens each under a name of its own. Differing rates give one `MotionPieceWarning`.

    A mixture file stands for the datasets that it lists.
    """
    datasets, _ = open_mixture(wheres, selection)
    warn_of_rates(datasets)
    return datasets


def open_mixture(
    wheres: Iterable[str | Location], selection: Selection, state: tuple[str, ...] = ()
) -> tuple[list[Dataset], Mixture]:
    """The datasets, and what is said of them all. `state` is read where no other is named."""
    mixture = Mixture.joined([mixture_of(where) for where in wheres])
    listings = [list_dataset(member.where) for member in mixture.members]
    _refuse_overlap(listings)
    names = _unique_names(listings)
    mixture = mixture.with_flags(selection, names)
    datasets = []
    for listing, name, member in zip(listings, names, mixture.members, strict=True):
        reading = replace(member.selection, state=member.selection.state or state)
        dataset = _Opening(listing, name, replace(member, selection=reading, robot=None)).finish()
        datasets.append(dataset.as_robot(member.robot) if member.robot else dataset)
    return datasets, mixture


def warn_of_rates(datasets: Sequence[Dataset]) -> None:
    rated = [dataset for dataset in datasets if dataset.fps is not None]
    if len({dataset.fps for dataset in rated}) > 1:
        rates = some((f"{dataset.name} {dataset.fps:g} Hz" for dataset in rated), 12)
        message = (
            f"the datasets differ in rate ({rates}), so a chunk spans a different time in each; "
            "fit --fps resamples them to one"
        )
        warnings.warn(message, MotionPieceWarning, stacklevel=3)


def _refuse_overlap(listings: Sequence[Listing]) -> None:
    """Refuses two datasets that have a file in common, whose episodes would count twice."""
    owners: dict[tuple[Location, str], Listing] = {}
    for listing in listings if len(listings) > 1 else ():
        # Links are followed for folders, but not for files: a download cache stores equal files of
        # two datasets once, and links both to that copy.
        folders = {folder: folder.resolved() for folder in {file.parent for file in listing.files}}
        for file in listing.files:
            owner = owners.setdefault((folders[file.parent], file.name), listing)
            if owner is not listing:
                raise DatasetError(
                    f"the same data is given twice: {owner.location} and {listing.location} "
                    f"both hold {file.name}"
                )


def _unique_names(listings: Sequence[Listing]) -> list[str]:
    """A name for each dataset: the shortest ending of its path that no other one has."""
    labels = Counter(listing.label for listing in listings)
    paths = [
        str(listing.label if labels[listing.label] == 1 else listing.location).strip("/").split("/")
        for listing in listings
    ]
    names = []
    for path in paths:
        depth = 1
        while depth < len(path) and sum(other[-depth:] == path[-depth:] for other in paths) > 1:
            depth += 1
        names.append("/".join(path[-depth:]))
    return names


class _Opening:
    """The steps of opening one dataset, and what they find on the way."""

    def __init__(self, listing: Listing, name: str, member: Member) -> None:
        self.listing, self.name, self.member = listing, name, member
        self.selection = member.selection
        self.where = str(listing.location)
        self.ranges = self.selection.episode_ranges()
        self.metadata = read_metadata(listing.base) if listing.is_lerobot else Metadata()
        self.warnings = list(listing.warnings)
        self.skipped: list[Skipped] = []

    def finish(self) -> Dataset:
        results = self._scan()
        actions, state = self._requests([scan for scan in results if isinstance(scan, Scan)])
        scans, after_gap = self._usable(results, actions, state)
        recipe = self._recipe(actions, state, scans)
        names, named, about_names = columns.name_columns(recipe.actions, self.metadata, self.where)
        index = self._index(scans, after_gap)
        disagreements = [*self.metadata.warnings, *about_names]
        disagreements += audit.audit_features(self.metadata, recipe.actions + recipe.state, scans)
        if self.listing.is_lerobot and self.listing.is_whole and self.ranges is None:
            files = set(map(self.listing.relative, self.listing.files))
            disagreements += audit.audit_counts(self.metadata, index, files)
        return Dataset(
            name=self.name,
            location=self.where,
            layout=self._layout(scans),
            fps=self.member.source_fps or self.metadata.fps,
            columns=names,
            named=named,
            episode_count=len(index.ids),
            frame_count=int(index.lengths.sum()),
            warnings=(*self.warnings, *index.warnings, *disagreements),
            disagreements=tuple(disagreements),
            skipped=tuple(self.skipped),
            fingerprint=self._fingerprint(scans),
            selection=self.selection,
            member=self.member,
            listing=self.listing,
            data_files=tuple(map(_data_file, scans)),
            index=index,
            recipe=recipe,
        )

    def _scan(self) -> list[Scan | BadFileError]:
        episode_column = self.selection.episode_column
        pool = ThreadPoolExecutor(_LOCAL_THREADS if self.listing.base.is_local else _REMOTE_THREADS)
        try:
            results = list(pool.map(lambda f: scan_file(f, episode_column), self.listing.files))
        finally:
            pool.shutdown(cancel_futures=True)
        if all(isinstance(result, BadFileError) for result in results):
            others = f" (and no other of the {len(results)} files can be read)"
            raise DatasetError(f"{results[0]}{others if len(results) > 1 else ''}")
        return results

    def _requests(
        self, scans: list[Scan]
    ) -> tuple[list[columns.ColumnRequest], list[columns.ColumnRequest]]:
        """The stored columns to read for the action, and those for the state."""
        # Only files with an episode column count, so a stray file cannot change the default action.
        types: dict[str, Any] = {}
        for scan in [scan for scan in scans if scan.episode_column] or scans:
            types.update(scan.types)
        texts = self.selection.columns
        if not texts:
            texts, notes = columns.default_columns(types, self.where)
            self.warnings += notes
        actions, state = (
            [columns.parse_request(text, types, self.metadata, self.where) for text in group]
            for group in (texts, self.selection.state)
        )
        if not any(scan.episode_column for scan in scans):
            raise DatasetError(
                f"{self.where} has no episode column "
                f"{self.selection.episode_column or EPISODE_COLUMNS[0]!r}; "
                f"choose with --episode-column from: {some(types, 30)}"
            )
        return actions, state

    def _usable(
        self,
        results: list[Scan | BadFileError],
        actions: list[columns.ColumnRequest],
        state: list[columns.ColumnRequest],
    ) -> tuple[list[Scan], list[bool]]:
        """The files that hold frames, and for each whether a skipped file comes before it."""
        needed = [request.column for request in (*actions, *state)]
        scans, after_gap, strays, empty, gap = [], [], [], [], False
        for result in results:
            if isinstance(result, BadFileError):
                self._reject(result.file, None, None, result.reason)
                gap = True
            elif not any(request.column in result.types for request in actions):
                strays.append(self.listing.relative(result.location))
            elif not result.problem and not result.rows:
                empty.append(self.listing.relative(result.location))
            elif problem := result.problem or columns.column_problem(result, needed):
                self._reject(result.location, None, None, problem)
                gap = True
            else:
                scans.append(result)
                after_gap.append(gap)
                gap = False
        if strays:
            self.warnings.append(f"files without {needed[0]!r} are ignored: {some(strays)}")
        if empty:
            self.warnings.append(f"files without rows are ignored: {some(empty)}")
        if not scans:
            raise self._nothing_left()
        return scans, after_gap

    def _recipe(
        self,
        actions: list[columns.ColumnRequest],
        state: list[columns.ColumnRequest],
        scans: list[Scan],
    ) -> Recipe:
        sources = columns.resolve_sources(actions + state, scans, self.metadata, self.where)
        own = sources[: len(actions)]
        matched = matched_state(own, sources[len(actions) :], self.metadata, self.where)
        return Recipe(own, matched, columns.value_type(sources, scans), self.selection.skip_bad)

    def _index(self, scans: list[Scan], after_gap: list[bool]) -> EpisodeIndex:
        index = index_episodes(scans, after_gap, self.ranges)
        for case in index.ambiguities:
            self._reject(scans[case.file].location, case.episode, case.frame, case.reason)
        if len(index.ids):
            return index
        if self.ranges is None or index.ambiguities:
            raise self._nothing_left()
        ids = index_episodes(scans, after_gap, None).ids
        known = f"; its ids run from {ids.min()} to {ids.max()}" if len(ids) else ""
        raise DatasetError(
            f"{self.where} has none of the episodes {self.selection.episodes}{known}"
        )

    def _reject(self, file: Location, episode: int | None, frame: int | None, reason: str) -> None:
        if frame is not None:
            reason = f"frame {frame}: {reason}"
        if not self.selection.skip_bad:
            where = file if episode is None else f"{file}, episode {episode}"
            raise DatasetError(f"{where}{':' if frame is None else ','} {reason}; {SKIP_ADVICE}")
        self.skipped.append(Skipped(self.name, str(file), episode, reason))

    def _nothing_left(self) -> DatasetError:
        if not self.skipped:
            return DatasetError(f"{self.where} has no frames")
        first = self.skipped[0]
        return DatasetError(f"{self.where} has no good episode; {first.file}: {first.reason}")

    def _layout(self, scans: list[Scan]) -> str:
        if self.listing.is_lerobot:
            version = str(self.metadata.info.get("codebase_version") or "").strip()
            return f"LeRobot {version}".strip() + (", GR00T" if self.metadata.slices else "")
        if self.listing.is_saved_by_datasets:
            return "Hugging Face datasets"
        return " and ".join(sorted({scan.format_name for scan in scans}))

    def _fingerprint(self, scans: list[Scan]) -> str:
        files = [(self.listing.relative(scan.location), scan.signature) for scan in scans]
        return hashlib.sha256(json.dumps(files).encode()).hexdigest()


def _data_file(scan: Scan) -> DataFile:
    assert scan.episode_column is not None  # A file without one has a problem, and is not used.
    sort_column = None if scan.order_column == TIMESTAMP else scan.order_column
    return DataFile(scan.location, scan.signature, scan.episode_column, sort_column)
