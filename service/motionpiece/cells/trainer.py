"""The one trainer: a driver loop that sums the shards' counts and picks merges."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from motionpiece import _native
from motionpiece.cells.arguments import cell_array, thread_count, whole, wholes
from motionpiece.cells.codec import CellCodec, slot_kinds
from motionpiece.cells.shards import Shards, added_by, local_shards, read_only, repeated_as
from motionpiece.errors import MotionPieceError

Merge = tuple[int, int, int]
PAIRS_PER_PAGE = 2**23  # of a census, so that no report grows with the square of the vocabulary


@dataclass(frozen=True)
class Schedule:
    """How many merges share a round. Early merges shape all later ones, so they go one by one."""

    growth: int = 16  # a round takes one merge more for every `growth` learned so far
    share: float = 0.8  # each scores at least this share of the round's best
    overlap: float = 0.1  # a token is left alone once this share of its instances is spoken for

    def limit(self, learned: int) -> int:
        return 1 + learned // self.growth


@dataclass(frozen=True)
class TrainingPlan:
    """All that decides the merges, besides the corpus."""

    bins: Sequence[int]
    zero: Sequence[int]
    vocab_size: int
    lookahead: int = 8
    spatial_vocab_size: int = 0
    min_count: int = 2
    schedule: Schedule = Schedule()

    def layout(self) -> _native.Layout:
        return _native.Layout(self.bins, self.zero)

    def new_shard(self) -> _native.Shard:
        return _native.Shard(self.layout(), self.vocab_size, self.lookahead)


def add_reports(reports: Sequence[NDArray[np.uint8]]) -> NDArray[np.uint8]:
    return _native.add_reports(reports)  # which itself does not pickle


class MergeShard(Protocol):
    """What the trainer asks of a shard. A report is bytes that `PairCounts` reads."""

    @read_only
    @added_by(add_reports)
    def census(self, span: int, first: int, end: int) -> NDArray[np.uint8]:
        """Reports the count of each pair within the span that starts with one of these tokens."""

    def replay(self, merges: Sequence[Merge]) -> None:
        """Applies merges without a report."""

    @repeated_as(replay)
    @added_by(add_reports)
    def apply(self, merges: Sequence[Merge]) -> NDArray[np.uint8]:
        """Applies merges, and reports how the counts changed."""


class NativeShard:
    """A MergeShard, once a subclass has filled `native` with its chunks."""

    native: _native.Shard

    def census(self, span: int, first: int, end: int) -> NDArray[np.uint8]:
        return self.native.census(span, first, end)

    def replay(self, merges: Sequence[Merge]) -> None:
        self.native.replay(merges)

    def apply(self, merges: Sequence[Merge]) -> NDArray[np.uint8]:
        return self.native.apply(merges)

    def length_counts(self) -> NDArray[np.int64]:
        """How many chunks have each number of tokens."""
        return self.native.length_counts(0, len(self.native))


def learn_merges(
    shards: Shards[MergeShard],
    plan: TrainingPlan,
    resume: Sequence[Merge] = (),
    after_round: Callable[[Sequence[Merge]], None] = lambda merges: None,
) -> CellCodec:
    """Picks merges, round by round, until the vocabulary is full or no pair is common enough.

    The driver holds the exact valid count of every pair that can matter, so the result depends
    on the corpus and the plan alone. `resume` continues a plan without a spatial stage from the
    merges that `after_round` saw.
    """
    layout = plan.layout()
    schedule, merges = plan.schedule, list(resume)
    counts = _native.PairCounts(
        layout, plan.vocab_size, plan.lookahead, plan.min_count, schedule.share
    )
    if merges:
        counts.adopt(merges)
        shards.run(MergeShard.replay, list(merges))

    def take_census(span: int) -> None:
        tokens = layout.atom_count + len(merges)
        per_page = max(1, PAIRS_PER_PAGE // (tokens * span))
        for first in range(0, tokens, per_page):
            page = span, first, first + per_page
            counts.read_census(shards.run(MergeShard.census, *page), *page)

    def run_stage(span: int, until: int) -> None:
        counted = False
        while (room := until - layout.atom_count - len(merges)) > 0:
            if not counted or counts.needs_census():
                take_census(span)
                counted = True
                continue
            limit = min(room, schedule.limit(len(merges)))
            picked = counts.pick(limit, schedule.overlap)
            if not picked:
                return
            counts.read_changes(shards.run(MergeShard.apply, picked))
            merges.extend(picked)
            after_round(merges)

    run_stage(1, plan.spatial_vocab_size)
    spatial = [sorted(merge[:2]) for merge in merges[len(resume) :]]
    run_stage(plan.lookahead, plan.vocab_size)
    return CellCodec(plan.bins, plan.zero, spatial, plan.lookahead, merges[len(spatial) :])


class CellShard(NativeShard):
    """A range of chunks that are already cells."""

    def __init__(self, plan: TrainingPlan, cells: NDArray[Any], first: int, end: int) -> None:
        self.native, self._cells, self._first = plan.new_shard(), cells[first:end], first

    def load(self) -> None:
        self.native.add_cells(self._cells, self._first)


def cell_shards(
    plan: TrainingPlan, cells: NDArray[Any], count: int
) -> list[Callable[[], CellShard]]:
    edges = np.linspace(0, len(cells), max(1, min(count, len(cells))) + 1).astype(int).tolist()
    return [partial(CellShard, plan, cells, *ends) for ends in pairwise(edges)]


def train(
    cells: ArrayLike,
    bins: Iterable[int],
    zero: Iterable[int | None],
    vocab_size: int,
    lookahead: int = 8,
    spatial_vocab_size: int | None = None,
    shards: int = 1,
    threads: int = 1,
    min_count: int = 2,
) -> CellCodec:
    """Learns a vocabulary from (B, T, D) cells. `shards` and `threads` never change the result.

    Spatial merges are learned until `spatial_vocab_size`, then temporal ones until `vocab_size`
    or until no rule would join `min_count` matches.
    """
    array = cell_array(cells)
    if array.ndim != 3:
        raise MotionPieceError(f"cells must have shape (chunks, horizon, slots), not {array.shape}")
    size = whole("vocab_size", vocab_size)
    plan = TrainingPlan(
        wholes("bins", bins),
        slot_kinds(zero),
        size,
        whole("lookahead", lookahead),
        whole("spatial_vocab_size", spatial_vocab_size or 0, 0, max(size, 0)),
        whole("min_count", min_count, 1),
    )
    count = max(whole("shards", shards, 1), thread_count(threads))
    with local_shards(cell_shards(plan, array, count), threads) as group:
        group.run(CellShard.load)
        return learn_merges(group, plan)
