"""Dealing a fit's segments to its shards."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from motionpiece import _native
from motionpiece.execution import ShardSpec
from motionpiece.fit.cost import Load
from motionpiece.fit.episode_shard import EpisodeShard
from motionpiece.fit.planning import Planned
from motionpiece.fit.shard import FitShard
from motionpiece.quantize.arrays import Used
from motionpiece.quantize.chunks import Recording
from motionpiece.sources.scanned import Readable, Scanned, files_of

MOST_SEGMENT_FRAMES = 250_000
_SEGMENTS_PER_SHARD = 8  # of all datasets together


class _Piece(NamedTuple):
    number: int  # in the order of the datasets and their episodes
    segment: Readable
    used: Used
    weight: float
    share: float


def shard_specs(
    planned: Planned[Scanned], loads: Sequence[Load], count: int
) -> list[ShardSpec[FitShard]]:
    """At most `count` shards, each of which reads its own episodes.

    A round waits for its slowest shard, and most merges concern one robot or one kind of motion.
    So equal totals are not enough: every shard gets its share of every dataset.
    """
    windowing = planned.plan.windowing
    costs = [x.share * x.seen * x.values for x in loads]
    totals = [cost * chunks for cost, chunks in zip(costs, planned.chunks, strict=True)]
    dealt: list[list[_Piece]] = [[] for _ in range(count)]
    work, pieces = [0.0] * count, 0
    for number, (dataset, used, weight) in enumerate(planned.inputs):
        cost, share = costs[number], loads[number].share
        each = max(1, round(_SEGMENTS_PER_SHARD * totals[number] / sum(totals)))
        segments = dataset.pieces(count * each if count > 1 else 1, MOST_SEGMENT_FRAMES)
        sizes = [windowing.count(segment.lengths) for segment in segments]
        # The largest segment goes to the shard with least of this dataset, and then least of all.
        takers = sorted((0, work[shard], shard) for shard in range(count))
        for place in sorted(range(len(segments)), key=lambda place: -sizes[place]):
            own, _, shard = takers[0]
            dealt[shard].append(_Piece(pieces + place, segments[place], used, weight, share))
            work[shard] += cost * sizes[place]
            heapq.heapreplace(takers, (own + sizes[place], work[shard], shard))
        pieces += len(segments)
    return [
        ShardSpec(
            partial(EpisodeShard, partial(_read, own), windowing),
            files_of([piece.segment for piece in own]),
        )
        for own in sorted(map(sorted, filter(None, dealt)))
    ]


def _read(pieces: Sequence[_Piece]) -> Iterator[tuple[Recording, float]]:
    for _, segment, used, weight, share in pieces:
        _native.check_interrupt()
        yield segment.recording(used, weight), share
