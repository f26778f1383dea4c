"""A fit's time by stage."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from motionpiece.cells.shards import Round


@dataclass(frozen=True)
class FitTimes:
    """Seconds, apart from the counts. Start-up is the wait for the shards' processes."""

    shards: int
    frames: int
    seconds: float  # without start-up
    start_up: float
    loading: float  # the slowest shard's
    slowest_shards: float  # summed over the later rounds
    all_shards: float  # summed over all rounds and shards
    driver: float
    transport: float  # what rounds took beyond their slowest shard; meaningless in one process
    rounds: int
    bytes_sent: int  # by the shards to the driver
    fingerprint: str
    slowest_by_round: list[float]

    @classmethod
    def of(
        cls, rounds: Sequence[Round], shards: int, frames: int, seconds: float, fingerprint: str
    ) -> FitTimes:
        first, *later = rounds
        start_up = first.wall_seconds - first.slowest_seconds
        return cls(
            shards=shards,
            frames=frames,
            seconds=seconds - start_up,
            start_up=start_up,
            loading=first.slowest_seconds,
            slowest_shards=sum(r.slowest_seconds for r in later),
            all_shards=sum(r.total_seconds for r in rounds),
            driver=seconds - sum(r.wall_seconds for r in rounds),
            transport=sum(r.wall_seconds - r.slowest_seconds for r in later),
            rounds=len(rounds),
            bytes_sent=sum(r.reply_bytes for r in rounds),
            fingerprint=fingerprint,
            slowest_by_round=[round(r.slowest_seconds, 6) for r in rounds],
        )
