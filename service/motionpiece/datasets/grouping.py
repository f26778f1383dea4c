"""Works out which stretches of rows (see `file_index`) make up each episode.

An id with one stretch is an episode. An id with several was continued in the next file, was stored
out of order, or is used again in a merged dataset. The order column tells which. Where it cannot,
the id is reported as ambiguous, because a wrong guess would splice two motions together.
"""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from motionpiece.datasets.arrays import TEXT_ID_CEILING
from motionpiece.datasets.file_index import STRETCH, Scan, goes_back
from motionpiece.datasets.locating import EPISODE_ROWS
from motionpiece.datasets.names import FRAME, INDEX, numbers_of
from motionpiece.shell import some

# `position` counts rows through all files, which shows whether two stretches are neighbours.
# `number` is the episode id as the user sees it. It differs from `id` where ids are text, or
# only count the episodes of one file.
_PLACED_STRETCH = np.dtype([*STRETCH.descr, ("file", "i8"), ("position", "i8"), ("number", "i8")])


@dataclass(frozen=True)
class Ambiguity:
    """An episode id whose rows cannot be safely put in order or divided into episodes."""

    file: int
    episode: int
    frame: int | None
    reason: str


@dataclass(frozen=True, eq=False)
class EpisodeIndex:
    """A dataset's episodes in reading order, and where the rows of each lie."""

    ids: NDArray[np.int64]
    lengths: NDArray[np.int64]
    episode_rows: NDArray[np.void]  # Sorted by episode, then by file.
    ambiguities: tuple[Ambiguity, ...]
    warnings: tuple[str, ...]
    ids_are_stored: bool  # Whether each id is a number that the data gives to that episode alone.

    @cached_property
    def row_episodes(self) -> NDArray[np.int64]:
        """The episode of each of `episode_rows`, in one piece so that searching does not copy."""
        return np.ascontiguousarray(self.episode_rows["episode"])


def index_episodes(
    scans: Sequence[Scan],
    after_gap: Sequence[bool],
    ranges: list[tuple[int, int]] | None,
    split: str | None = None,
) -> EpisodeIndex:
    """Finds the episodes whose ids lie in `ranges` and in their file's `split`, where given.

    `after_gap` marks each file that follows a skipped file. Its first rows are not taken to
    continue an episode of the file before.
    """
    stretches, warnings = _place_stretches(scans, after_gap)
    if split is not None:
        listed = (np.isin(scan.stretches["id"], scan.notes.splits[split]) for scan in scans)
        stretches = stretches[np.concatenate(list(listed))]
    if ranges is not None:
        stretches, absent = _select(stretches, ranges)
        if absent:
            warnings.append(f"--episodes names episodes that are not there: {some(absent)}")

    # Files with different order columns come from different recorders, so no episode lies in both.
    orders = sorted({scan.order_column for scan in scans}, key=str)
    order_of_file = np.array([orders.index(scan.order_column) for scan in scans])
    stretches = stretches[
        np.lexsort((stretches["position"], order_of_file[stretches["file"]], stretches["number"]))
    ]
    bounds = _bounds(stretches["number"], order_of_file[stretches["file"]])

    begins = np.zeros(len(stretches), bool)  # Whether a stretch is the first of an episode.
    begins[bounds[:-1]] = True
    keep = np.ones(len(stretches), bool)
    ambiguities, unordered, assumed = [], [], []
    for group in np.flatnonzero(np.diff(bounds) > 1):
        members = slice(bounds[group], bounds[group + 1])
        own = stretches[members]
        number, order = int(own["number"][0]), scans[own["file"][0]].order_column
        result = _split_by_frames(own) if order == FRAME else _split_as_stored(own, order)
        if isinstance(result, Ambiguity):
            ambiguities.append(result)
            keep[members] = False
            continue
        begins[members] = result
        if not (result[1:] | _continues(own, order)).all():
            unordered.append(number)
        if order is None and not result[1:].all() and _fills_files(own, scans):
            assumed.append(number)
    stretches, begins = stretches[keep], begins[keep]

    ids, uses = np.unique(stretches["number"][begins], return_counts=True)
    if (uses > 1).any():
        warnings.append(
            f"episode ids start again ({some(ids[uses > 1])}); each use is read as its own episode"
        )
    if unordered:
        warnings.append(f"rows are out of order, and are sorted, in episodes {some(unordered)}")
    if assumed:
        warnings.append(
            f"whole files share an episode id ({some(assumed)}) and have no {FRAME}; "
            "they are read as one episode, in the order of their names"
        )
    # Episodes stay in stored order, so that a segment's rows lie together in the files. Where the
    # rows are shuffled that gains nothing, and episodes are sorted by id.
    by_id = bool(unordered) and not (uses > 1).any()
    made_up = any(scan.is_counted for scan in scans) or (stretches["id"] < TEXT_ID_CEILING).any()
    stored = not made_up and not (uses > 1).any()
    table = _tabulate(stretches, begins, by_id)
    return EpisodeIndex(*table, tuple(ambiguities), tuple(warnings), stored)


def _place_stretches(
    scans: Sequence[Scan], after_gap: Sequence[bool]
) -> tuple[NDArray[np.void], list[str]]:
    """The stretches of all files in one array, and warnings."""
    counts = [len(scan.stretches) for scan in scans]
    stretches = np.empty(sum(counts), _PLACED_STRETCH)
    for field in STRETCH.names or ():
        stretches[field] = np.concatenate([scan.stretches[field] for scan in scans])
    stretches["file"] = np.repeat(np.arange(len(scans)), counts)
    rows = np.array([scan.rows for scan in scans])
    offsets = np.cumsum(rows + np.array(after_gap)) - rows
    stretches["position"] = offsets[stretches["file"]] + stretches["start"]
    stretches["number"] = stretches["id"] + _first_numbers(scans)[stretches["file"]]
    if stretches["id"].min() >= TEXT_ID_CEILING:
        return stretches, []
    _, first_seen, inverse = np.unique(stretches["number"], return_index=True, return_inverse=True)
    stretches["number"] = np.argsort(np.argsort(first_seen))[inverse]
    return stretches, ["episode ids are text; they are numbered from 0 in stored order"]


def _first_numbers(scans: Sequence[Scan]) -> NDArray[np.int64]:
    """What to add to each file's ids, so that counted episodes go on from file to file.

    Files of one episode each, with names like episode_12, take the numbers in their names.
    """
    highest = np.array([scan.stretches["id"].max() for scan in scans])
    counted = np.array([scan.is_counted for scan in scans])
    if counted.all() and not highest.any():
        stems = (posixpath.splitext(scan.location.name)[0] for scan in scans)
        if numbers := numbers_of(stems):
            return np.array(numbers, np.int64)
    counts = np.where(counted, highest + 1, 0)
    after_stored = highest[~counted].max(initial=-1) + 1
    return np.where(counted, after_stored + np.cumsum(counts) - counts, 0)


def _select(
    stretches: NDArray[np.void], ranges: list[tuple[int, int]]
) -> tuple[NDArray[np.void], list[str]]:
    chosen, absent = np.zeros(len(stretches), bool), []
    for low, high in ranges:
        inside = (stretches["number"] >= low) & (stretches["number"] <= high)
        chosen |= inside
        if not inside.any():
            absent.append(str(low) if low == high else f"{low}-{high}")
    return stretches[chosen], absent


def _bounds(*keys: NDArray[np.int64]) -> NDArray[np.intp]:
    """Where each group of equal keys begins, and then the end of the last."""
    changes = np.ones(len(keys[0]) + 1, bool)
    changes[1:-1] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return np.flatnonzero(changes)


def _sizes(stretches: NDArray[np.void]) -> NDArray[np.int64]:
    return np.asarray(stretches["stop"] - stretches["start"])


def _touches(stretches: NDArray[np.void]) -> NDArray[np.bool_]:
    """For each stretch but the first, whether no row lies between it and the one before."""
    return np.asarray(stretches["position"][1:] == (stretches["position"] + _sizes(stretches))[:-1])


def _continues(stretches: NDArray[np.void], order: str | None) -> NDArray[np.bool_]:
    """For each stretch but the first, whether it simply goes on from the one before."""
    return _touches(stretches) & ~goes_back(stretches["last"][:-1], stretches["first"][1:], order)


def _is_unbroken(stretches: NDArray[np.void]) -> bool:
    """Whether there are as many rows as order values from the lowest to the highest."""
    lowest = stretches["first"].min()
    once = (stretches["first"] == lowest).sum() == 1
    return bool(once and _sizes(stretches).sum() == stretches["last"].max() - lowest + 1)


def _as_one(stretches: NDArray[np.void]) -> NDArray[np.bool_]:
    return np.asarray(np.arange(len(stretches)) == 0)


def _fills_files(stretches: NDArray[np.void], scans: Sequence[Scan]) -> bool:
    return all(
        stretch["stop"] - stretch["start"] == scans[stretch["file"]].rows for stretch in stretches
    )


def _split_by_frames(stretches: NDArray[np.void]) -> NDArray[np.bool_] | Ambiguity:
    """Marks the stretches of one id that begin an episode, using their frame numbers.

    A new episode begins each time that the id's lowest frame number occurs.
    """
    opening = np.asarray(stretches["first"] == stretches["first"].min())
    if opening.sum() == 1:  # Reading sorts the rows, and refuses any frame that repeats.
        return _as_one(stretches)
    same_file = stretches["file"][1:] == stretches["file"][:-1]
    doubled_row = _touches(stretches) & same_file & (opening & (_sizes(stretches) == 1))[:-1]
    if opening[0] and ((opening[1:] & ~doubled_row) | _continues(stretches, FRAME)).all():
        return opening
    if all(
        opening[start:stop].any() and _is_unbroken(stretches[start:stop])
        for start, stop in pairwise(_bounds(stretches["file"]))
    ):
        return np.append(True, ~same_file)
    again = stretches[opening][1]
    reason = "the frame occurs twice, and the rows do not fall into separate episodes"
    return Ambiguity(int(again["file"]), int(again["number"]), int(again["first"]), reason)


def _split_as_stored(
    stretches: NDArray[np.void], order: str | None
) -> NDArray[np.bool_] | Ambiguity:
    """Marks the stretches of one id that begin an episode, in files without frame numbers.

    Only rows that are stored next to each other are then known to belong together.
    """
    if order == INDEX and _is_unbroken(stretches):
        return _as_one(stretches)
    begins = np.append(True, ~_continues(stretches, order))
    stepped_back = _touches(stretches) & (stretches["file"][1:] == stretches["file"][:-1])
    lengths = np.add.reduceat(_sizes(stretches), np.flatnonzero(begins))
    if stepped_back.any():
        stretch = stretches[1:][stepped_back][0]
        cause = f"{order} goes back in row {stretch['start']}"
    elif len(lengths) > 1 and lengths.min() == 1:
        stretch = stretches[begins][1]
        cause = f"the episode comes back in row {stretch['start']}, among the rows of others"
    else:
        return begins
    reason = f"{cause}, and there is no {FRAME} column to put the rows in order"
    return Ambiguity(int(stretch["file"]), int(stretch["number"]), None, reason)


def _tabulate(
    stretches: NDArray[np.void], begins: NDArray[np.bool_], by_id: bool
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.void]]:
    """The `ids`, `lengths` and `episode_rows` of an `EpisodeIndex`."""
    starts = np.flatnonzero(begins)
    order = np.argsort(stretches["number" if by_id else "position"][starts], kind="stable")
    episode = np.argsort(order)[np.cumsum(begins) - 1]
    bounds = _bounds(episode, stretches["file"])
    first, last = stretches[bounds[:-1]], stretches[bounds[1:] - 1]
    rows = np.empty(len(first), EPISODE_ROWS)
    rows["episode"], rows["file"] = episode[bounds[:-1]], first["file"]
    rows["key"], rows["start"], rows["stop"] = first["id"], first["start"], last["stop"]
    return (
        stretches["number"][starts][order],
        np.add.reduceat(_sizes(stretches), starts)[order],
        rows[np.argsort(rows["episode"], kind="stable")],
    )
