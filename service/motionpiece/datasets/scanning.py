"""The scan: workers read the files, and the driver merges what they find.

The first round finds where each file's episodes lie. Once the driver has chosen the columns, a
second hashes them in the large files, and a third profiles the values. The driver reads no action.
"""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from motionpiece.datasets.dataset import Dataset
from motionpiece.datasets.opening import Opening
from motionpiece.datasets.places import list_sources
from motionpiece.datasets.segments import Segment, Skipped
from motionpiece.datasets.selection import Selection
from motionpiece.errors import DatasetError, MotionPieceWarning
from motionpiece.shell import some
from motionpiece.sources.profile import Profile, require_few_columns
from motionpiece.sources.scanned import files_of, warn_of_rates
from motionpiece.storage import Location

_MOST_FILES_PER_TASK, _TASKS_PER_WORKER, _REMOTE_THREADS = 64, 4, 16
_MOST_SEGMENT_VALUES, _FEWEST_SEGMENT_VALUES = 2**21, 2**17
_MERGED_AT_ONCE = 256  # profiles
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_FileCall = tuple[Location, Callable[[], _Result]]


class Workers(Protocol):
    """The part of an `Executor` that a scan needs."""

    workers: int

    def map(
        self,
        task: Callable[[_Item], _Result],
        items: Sequence[_Item],
        label: Callable[[_Item], str],
    ) -> Iterator[_Result]: ...


def scan(
    given: Any,
    executor: Workers | None = None,
    selection: Selection | None = None,
    *,
    state: Sequence[str] = (),
    keep: Sequence[str] = (),
    profile: bool = True,
    known: Mapping[str, Any] | None = None,
    warn: bool = True,
) -> list[Dataset]:
    """Opens datasets on the executor's workers or, without one, in this thread.

    Args:
        given: a `Source`, or any place that one takes, or a list of them.
        selection: what is said of all of them.
        state: the state's columns, for the datasets that name none.
        keep: further stored columns, which `Episodes.kept` is to hold.
        profile: also read every value, for each dataset's `profile`.
        known: by dataset name, the `scan_record()` of an earlier scan. A file that has the same
            size and stamp as then is not opened, unless for the profile.
        warn: issue each dataset's `warnings`.
    """
    openings = [
        Opening(source, listing, name, tuple(keep), (known or {}).get(name))
        for source, listing, name in list_sources(given, selection or Selection(), state, keep)
    ]
    indexes = _for_files(executor, [opening.files_to_index() for opening in openings])
    for opening, found in zip(openings, indexes, strict=True):
        opening.arrange(found)
    versions = _for_files(executor, [opening.files_to_hash() for opening in openings])
    datasets = [one.dataset(found) for one, found in zip(openings, versions, strict=True)]
    _refuse_overlapping_splits(datasets)
    if profile:
        datasets = with_profiles(datasets, executor)
    for dataset in datasets if warn else ():
        for warning in dataset.warnings:
            warnings.warn(f"{dataset.name}: {warning}", MotionPieceWarning, stacklevel=2)
    return datasets


def _refuse_overlapping_splits(datasets: Sequence[Dataset]) -> None:
    for split in (dataset for dataset in datasets if dataset.source.split):
        for other in datasets:
            same_files = other is not split and other.listing.files == split.listing.files
            if same_files and (shared := np.intersect1d(split.index.ids, other.index.ids).tolist()):
                raise DatasetError(
                    f"the same data is given twice: the split {split.source.split!r} of "
                    f"{split.location} shares episodes {some(shared)} with {other.name}"
                )


def open_dataset(where: Any, selection: Selection | None = None) -> Dataset:
    """Opens a file, folder, glob, URI or `Source`, without reading its values."""
    first, *others = open_datasets([where], selection)
    if others:
        raise DatasetError(f"{where} lists several datasets; use open_datasets")
    return first


def open_datasets(wheres: Iterable[Any], selection: Selection | None = None) -> list[Dataset]:
    """Opens each under a name of its own. Differing rates give one `MotionPieceWarning`.

    A mixture file stands for the datasets that it lists.
    """
    places = [Location.of(where) if isinstance(where, str) else where for where in wheres]
    datasets = scan(places, None, selection, profile=False, warn=False)
    warn_of_rates(datasets)
    return datasets


def with_profiles(datasets: Sequence[Dataset], executor: Workers | None = None) -> list[Dataset]:
    """Reads every value, and returns the datasets with their `profile` and `bad_episodes`."""
    for dataset in datasets:
        require_few_columns(dataset.name, len(dataset.columns))
    tasks = (executor.workers if executor else 1) * _TASKS_PER_WORKER
    values = sum(dataset.frame_count * len(dataset.columns) for dataset in datasets) // tasks
    values = min(max(values, _FEWEST_SEGMENT_VALUES), _MOST_SEGMENT_VALUES)
    parts = [
        _Part(number, order, segment, dataset.frame_count)
        for number, dataset in enumerate(datasets)
        for order, segment in enumerate(dataset.pieces(1, values // len(dataset.columns)))
    ]
    profiles, notes = defaultdict[int, list[Profile]](list), defaultdict(list)
    for found in _map(executor, _profile, parts, lambda part: files_of([part.segment])):
        notes[found.dataset].append(found._replace(profile=None))
        if found.profile is not None:
            (own := profiles[found.dataset]).append(found.profile)
            if len(own) > _MERGED_AT_ONCE:
                own[:] = [Profile.merged(own)]
    return [
        _profiled(dataset, profiles[number], sorted(notes[number], key=lambda one: one.order))
        for number, dataset in enumerate(datasets)
    ]


class _Part(NamedTuple):
    dataset: int
    order: int
    segment: Segment
    dataset_frames: int


class _Found(NamedTuple):
    dataset: int
    order: int
    profile: Profile | None
    skipped: tuple[Skipped, ...]
    with_gaps: list[int]  # The ids of episodes.


def _profile(part: _Part) -> _Found:
    recipe = replace(part.segment.recipe, resampling=None, kept=())
    read, profile = replace(part.segment, recipe=recipe).read(), None
    if len(read.actions):
        profile = Profile.of(read.actions, read.starts, read.episode_index, part.dataset_frames)
    again = np.flatnonzero((np.diff(read.positions) == 0) & (recipe.frames == 1))
    with_gaps = np.unique(read.episode_index[again]).tolist()
    return _Found(part.dataset, part.order, profile, read.skipped, with_gaps)


def _profiled(dataset: Dataset, profiles: Sequence[Profile], parts: Sequence[_Found]) -> Dataset:
    bad = tuple(skipped for part in parts for skipped in part.skipped)
    if not profiles:
        first = (*dataset.skipped, *bad)[0]
        raise DatasetError(f"{dataset.location} has no good episode; {first.file}: {first.reason}")
    gaps = [episode for part in parts for episode in part.with_gaps]
    said = (f"frames were dropped in episodes {some(gaps)}; chunks end at each gap",) * bool(gaps)
    return replace(
        dataset,
        scanned=Profile.merged(profiles),
        bad_episodes=bad,
        warnings=dataset.warnings + said,
    )


def _map(
    executor: Workers | None,
    task: Callable[[_Item], _Result],
    items: Sequence[_Item],
    label: Callable[[_Item], str],
) -> Iterator[_Result]:
    return executor.map(task, items, label) if executor and items else map(task, items)


def _for_files(
    executor: Workers | None, calls: Sequence[Sequence[_FileCall[_Result]]]
) -> list[list[_Result]]:
    """Makes each dataset's calls, all in one round, and returns their results in order."""
    flat = [call for own in calls for call in own]
    tasks = (executor.workers if executor else 1) * _TASKS_PER_WORKER
    size = min(max(-(-len(flat) // tasks), 1), _MOST_FILES_PER_TASK)
    size = size if all(file.is_local for file, _ in flat) else max(size, _REMOTE_THREADS)
    batches = [(first, flat[first : first + size]) for first in range(0, len(flat), size)]
    done = dict(_map(executor, _call_each, batches, lambda batch: str(batch[1][0][0])))
    results = (result for first, _ in batches for result in done[first])
    return [[next(results) for _ in own] for own in calls]


def _call_each(batch: tuple[int, Sequence[_FileCall[_Result]]]) -> tuple[int, list[_Result]]:
    first, calls = batch
    pool = ThreadPoolExecutor(1 if calls[0][0].is_local else _REMOTE_THREADS)
    try:
        return first, list(pool.map(lambda call: call[1](), calls))
    finally:
        pool.shutdown(cancel_futures=True)
