"""From runs of rows to episodes.

An id with one run is an episode. One with several was continued in the next file, was stored out
of order, or is used again in a merged set. The order column tells which; where it cannot, the id
is reported as ambiguous, because a wrong guess would splice two motions together.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from motionpiece.datasets.arrays import TEXT_ID_CEILING
from motionpiece.datasets.scanning import FRAME, INDEX, RUN, Scan, goes_back
from motionpiece.datasets.selection import some

# `position` counts rows through all files, which shows whether two runs are neighbours.
_PLACED_RUN = np.dtype([*RUN.descr, ("file", "i8"), ("position", "i8"), ("number", "i8")])

# An episode's share of one file: the rows from `start` to `stop` whose episode id is `key`.
PIECE = np.dtype([(name, "i8") for name in ("episode", "file", "key", "start", "stop")])


@dataclass(frozen=True)
class Ambiguity:
    file: int
    episode: int
    frame: int | None
    reason: str


@dataclass(frozen=True, eq=False)
class EpisodeIndex:
    ids: NDArray[np.int64]
    lengths: NDArray[np.int64]
    pieces: NDArray[np.void]  # Sorted by episode, then by file.
    ambiguities: tuple[Ambiguity, ...]
    warnings: tuple[str, ...]


def index_episodes(
    scans: Sequence[Scan], after_gap: Sequence[bool], ranges: list[tuple[int, int]] | None
) -> EpisodeIndex:
    """`after_gap` marks files that follow a skipped one, and so continue no episode."""
    runs, warnings = _place_runs(scans, after_gap)
    if ranges is not None:
        runs, absent = _select(runs, ranges)
        if absent:
            warnings.append(f"--episodes names episodes that are not there: {some(absent)}")

    # Files with different order columns come from different recorders, and share no episode.
    orders = sorted({scan.order_column for scan in scans}, key=str)
    order_of_file = np.array([orders.index(scan.order_column) for scan in scans])
    runs = runs[np.lexsort((runs["position"], order_of_file[runs["file"]], runs["number"]))]
    bounds = _bounds(runs["number"], order_of_file[runs["file"]])

    begins = np.zeros(len(runs), bool)  # Whether a run is the first of an episode.
    begins[bounds[:-1]] = True
    keep = np.ones(len(runs), bool)
    ambiguities, unordered, assumed = [], [], []
    for group in np.flatnonzero(np.diff(bounds) > 1):
        span = slice(bounds[group], bounds[group + 1])
        own = runs[span]
        number, order = int(own["number"][0]), scans[own["file"][0]].order_column
        result = _split_by_frames(own) if order == FRAME else _split_as_stored(own, order)
        if isinstance(result, Ambiguity):
            ambiguities.append(result)
            keep[span] = False
            continue
        begins[span] = result
        if not (result[1:] | _continues(own, order)).all():
            unordered.append(number)
        if order is None and not result[1:].all() and _fills_files(own, scans):
            assumed.append(number)
    runs, begins = runs[keep], begins[keep]

    ids, uses = np.unique(runs["number"][begins], return_counts=True)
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
    framed = np.array([scan.order_column == FRAME for scan in scans])[runs["file"]]
    if gaps := _episodes_with_gaps(runs[framed], begins[framed]):
        warnings.append(f"{FRAME} has gaps, which chunks will span, in episodes {some(gaps)}")
    # Stored order keeps a unit's rows together. Shuffled rows have none worth keeping.
    by_id = bool(unordered) and not (uses > 1).any()
    return EpisodeIndex(*_tabulate(runs, begins, by_id), tuple(ambiguities), tuple(warnings))


def _place_runs(
    scans: Sequence[Scan], after_gap: Sequence[bool]
) -> tuple[NDArray[np.void], list[str]]:
    counts = [len(scan.runs) for scan in scans]
    runs = np.empty(sum(counts), _PLACED_RUN)
    for field in RUN.names or ():
        runs[field] = np.concatenate([scan.runs[field] for scan in scans])
    runs["file"] = np.repeat(np.arange(len(scans)), counts)
    rows = np.array([scan.rows for scan in scans])
    offsets = np.cumsum(rows + np.array(after_gap)) - rows
    runs["position"] = offsets[runs["file"]] + runs["start"]
    if runs["id"].min() >= TEXT_ID_CEILING:
        runs["number"] = runs["id"]
        return runs, []
    _, first_seen, inverse = np.unique(runs["id"], return_index=True, return_inverse=True)
    runs["number"] = np.argsort(np.argsort(first_seen))[inverse]
    return runs, ["episode ids are text; they are numbered from 0 in stored order"]


def _select(
    runs: NDArray[np.void], ranges: list[tuple[int, int]]
) -> tuple[NDArray[np.void], list[str]]:
    chosen, absent = np.zeros(len(runs), bool), []
    for low, high in ranges:
        inside = (runs["number"] >= low) & (runs["number"] <= high)
        chosen |= inside
        if not inside.any():
            absent.append(str(low) if low == high else f"{low}-{high}")
    return runs[chosen], absent


def _bounds(*keys: NDArray[np.int64]) -> NDArray[np.intp]:
    """Where each stretch of equal keys begins, and then the end of the last."""
    changes = np.ones(len(keys[0]) + 1, bool)
    changes[1:-1] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return np.flatnonzero(changes)


def _sizes(runs: NDArray[np.void]) -> NDArray[np.int64]:
    return np.asarray(runs["stop"] - runs["start"])


def _touches(runs: NDArray[np.void]) -> NDArray[np.bool_]:
    """For each run but the first, whether no row lies between it and the one before."""
    return np.asarray(runs["position"][1:] == (runs["position"] + _sizes(runs))[:-1])


def _continues(runs: NDArray[np.void], order: str | None) -> NDArray[np.bool_]:
    return _touches(runs) & ~goes_back(runs["last"][:-1], runs["first"][1:], order)


def _is_unbroken(runs: NDArray[np.void]) -> bool:
    """Whether the runs have as many rows as one count from their lowest value to their highest."""
    lowest = runs["first"].min()
    once = (runs["first"] == lowest).sum() == 1
    return bool(once and _sizes(runs).sum() == runs["last"].max() - lowest + 1)


def _as_one(runs: NDArray[np.void]) -> NDArray[np.bool_]:
    return np.asarray(np.arange(len(runs)) == 0)


def _fills_files(runs: NDArray[np.void], scans: Sequence[Scan]) -> bool:
    return all(run["stop"] - run["start"] == scans[run["file"]].rows for run in runs)


def _split_by_frames(runs: NDArray[np.void]) -> NDArray[np.bool_] | Ambiguity:
    """Which of one id's runs begin an episode: one for each time its first frame occurs."""
    opening = np.asarray(runs["first"] == runs["first"].min())
    if opening.sum() == 1:  # Reading sorts the rows, and refuses any frame that repeats.
        return _as_one(runs)
    same_file = runs["file"][1:] == runs["file"][:-1]
    doubled_row = _touches(runs) & same_file & (opening & (_sizes(runs) == 1))[:-1]
    if opening[0] and ((opening[1:] & ~doubled_row) | _continues(runs, FRAME)).all():
        return opening
    if all(
        opening[start:stop].any() and _is_unbroken(runs[start:stop])
        for start, stop in pairwise(_bounds(runs["file"]))
    ):
        return np.append(True, ~same_file)
    again = runs[opening][1]
    reason = "the frame occurs twice, and the rows do not fall into separate episodes"
    return Ambiguity(int(again["file"]), int(again["number"]), int(again["first"]), reason)


def _split_as_stored(runs: NDArray[np.void], order: str | None) -> NDArray[np.bool_] | Ambiguity:
    """The same without frame numbers, when only neighbouring rows are known to belong together."""
    if order == INDEX and _is_unbroken(runs):
        return _as_one(runs)
    begins = np.append(True, ~_continues(runs, order))
    stepped_back = _touches(runs) & (runs["file"][1:] == runs["file"][:-1])
    lengths = np.add.reduceat(_sizes(runs), np.flatnonzero(begins))
    if stepped_back.any():
        run = runs[1:][stepped_back][0]
        cause = f"{order} goes back in row {run['start']}"
    elif len(lengths) > 1 and lengths.min() == 1:
        run = runs[begins][1]
        cause = f"the episode comes back in row {run['start']}, among the rows of others"
    else:
        return begins
    reason = f"{cause}, and there is no {FRAME} column to put the rows in order"
    return Ambiguity(int(run["file"]), int(run["number"]), None, reason)


def _episodes_with_gaps(runs: NDArray[np.void], begins: NDArray[np.bool_]) -> list[int]:
    starts = np.flatnonzero(begins)
    reach = np.maximum.reduceat(runs["last"], starts) - np.minimum.reduceat(runs["first"], starts)
    return list(runs["number"][starts][reach >= np.add.reduceat(_sizes(runs), starts)])


def _tabulate(
    runs: NDArray[np.void], begins: NDArray[np.bool_], by_id: bool
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.void]]:
    starts = np.flatnonzero(begins)
    order = np.argsort(runs["number" if by_id else "position"][starts], kind="stable")
    episode = np.argsort(order)[np.cumsum(begins) - 1]
    bounds = _bounds(episode, runs["file"])
    first, last = runs[bounds[:-1]], runs[bounds[1:] - 1]
    pieces = np.empty(len(first), PIECE)
    pieces["episode"], pieces["file"] = episode[bounds[:-1]], first["file"]
    pieces["key"], pieces["start"], pieces["stop"] = first["id"], first["start"], last["stop"]
    return (
        runs["number"][starts][order],
        np.add.reduceat(_sizes(runs), starts)[order],
        pieces[np.argsort(pieces["episode"], kind="stable")],
    )
