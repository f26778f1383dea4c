"""A fit's time by stage, and from those a projection to more workers than were run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from motionpiece.cells.shards import Round

NETWORK_BYTES_PER_SECOND = 1.25e9  # an assumption: 10 Gbit/s into the driver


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

    @property
    def imbalance(self) -> float:
        return (self.loading + self.slowest_shards) * self.shards / self.all_shards


@dataclass(frozen=True)
class FitModel:
    """Made from one corpus fitted with several numbers of shards, one shard at a time."""

    times: Sequence[FitTimes]
    round_trips: dict[int, float]  # actors -> seconds for an empty round

    def seconds(self, frames: float, workers: int, evening_out: bool = True) -> dict[str, float]:
        """With `evening_out`, shards differ as sums of independent episodes do: by the root of
        their size. Without, they stay as uneven as the small shards that were measured.
        """
        one, counts = self.times[0], [fit.shards for fit in self.times]
        imbalance = np.interp(workers, counts, [fit.imbalance for fit in self.times])
        if evening_out:
            imbalance = 1 + (imbalance - 1) * np.sqrt(one.frames / frames)

        # A shard's reports grow more slowly than its frames. The growth between the two largest
        # shards measured is carried on, which overstates it, since the counts saturate.
        sizes = np.log([fit.frames / fit.shards for fit in self.times[:2]])
        reports = np.log([fit.bytes_sent / fit.shards for fit in self.times[:2]])
        sent = workers * np.exp(np.polyval(np.polyfit(sizes, reports, 1), np.log(frames / workers)))
        per_byte, fixed = np.polyfit(
            [fit.bytes_sent for fit in self.times],
            [fit.driver for fit in self.times],
            1,
        )
        per_actor, per_round = np.polyfit(
            list(self.round_trips), list(self.round_trips.values()), 1
        )
        return {
            "shards": float(one.all_shards / one.frames * frames / workers * imbalance),
            "driver": float(fixed + max(per_byte, 0) * sent),
            "round_trips": float(one.rounds * (per_round + max(per_actor, 0) * workers)),
            "network": float(sent / NETWORK_BYTES_PER_SECOND),
        }

    def total(self, frames: float, workers: int, evening_out: bool = True) -> float:
        return sum(self.seconds(frames, workers, evening_out).values())

    def efficiency(self, frames: float, workers: int, evening_out: bool = True) -> float:
        return self.total(frames, 1) / (workers * self.total(frames, workers, evening_out))
