"""Opening datasets, and cutting them into segments."""

from __future__ import annotations

import hashlib
import json
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from motionpiece.datasets.grouping import EpisodeIndex
from motionpiece.datasets.listing import Listing, list_dataset
from motionpiece.datasets.locating import EpisodeRows
from motionpiece.datasets.mixture import Member, Mixture
from motionpiece.datasets.mixture_file import mixture_of
from motionpiece.datasets.opening import Opening
from motionpiece.datasets.segments import (
    DataFile,
    Recipe,
    Segment,
    Skipped,
)
from motionpiece.datasets.selection import Selection, some
from motionpiece.errors import DatasetError, MotionPieceWarning
from motionpiece.quantize.arrays import Indices
from motionpiece.storage import Location

_EVERYTHING = Selection()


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
    selection: Selection
    fps_source: str | None  # Who states the rate, such as "meta/info.json".
    unused_columns: tuple[str, ...]  # They look like part of the action, and are not read.
    stated_deltas: tuple[bool | None, ...]  # By column. None where the metadata does not say.
    ids_are_stored: bool  # Whether an episode's id and a frame's number find the stored row.
    member: Member = field(repr=False)
    listing: Listing = field(repr=False)
    data_files: tuple[DataFile, ...] = field(repr=False)
    index: EpisodeIndex = field(repr=False)
    recipe: Recipe = field(repr=False)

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
        return self.member.robot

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
        return replace(self, columns=names, member=replace(self.member, robot=robot))

    def segments(self, max_frames: int, most: int | None = None) -> list[Segment]:
        """All episodes in order, in segments of at most `max_frames` or of one longer episode.

        With `most`, only that many of the segments, evenly spread.
        """
        if max_frames < 1:
            raise DatasetError(f"a segment needs at least one frame, not {max_frames}")
        stored = self.index.lengths * self.recipe.frames
        starts = np.append(0, np.cumsum(np.maximum(stored, self.recipe.resampled(stored))))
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


def _hash(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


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
        dataset = _open(listing, name, replace(member, selection=reading, robot=None))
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
        # Names go into Arrow columns, and a path need not be UTF-8.
        names.append("/".join(path[-depth:]).encode(errors="backslashreplace").decode())
    return names


def _open(listing: Listing, name: str, member: Member) -> Dataset:
    opened = Opening(listing, name, member.selection)
    fps, fps_source = (member.source_fps, "--source-fps") if member.source_fps else opened.rate()
    return Dataset(
        name=name,
        location=str(listing.location),
        layout=opened.layout(),
        fps=fps,
        columns=opened.names,
        named=opened.named,
        episode_count=len(opened.index.ids),
        frame_count=int(opened.index.lengths.sum()) * opened.recipe.frames,
        warnings=(*opened.warnings, *opened.disagreements),
        disagreements=tuple(opened.disagreements),
        skipped=tuple(opened.skipped),
        selection=member.selection,
        fps_source=fps_source,
        unused_columns=opened.unused,
        stated_deltas=opened.stated_deltas(),
        ids_are_stored=opened.ids_are_stored(),
        member=member,
        listing=listing,
        data_files=opened.data_files(),
        index=opened.index,
        recipe=opened.recipe,
    )
