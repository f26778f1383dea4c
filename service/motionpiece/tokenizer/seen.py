"""The record of which episodes a fit saw, so that an evaluation can leave them out."""

from __future__ import annotations

import base64
import bisect
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from motionpiece.quantize.arrays import Floats, Indices, Used
from motionpiece.quantize.hashing import episode_checksums

MOST_HASHES = 2**14


def episode_hashes(actions: Floats, starts: Indices, used: Used) -> list[int]:
    """Hashes each episode's values, whatever their precision and the order of their columns."""
    return episode_checksums(actions.take(np.argsort(used), axis=1).astype("<f8") + 0.0, starts)


def episode_hash(actions: Floats, used: Used) -> int:
    return episode_hashes(actions, np.array([0, len(actions)]), used)[0]


@dataclass(frozen=True)
class Seen:
    """The lowest hashes of the episodes, in order. Any grouping of them merges to the same."""

    hashes: tuple[int, ...] = ()

    @classmethod
    def of(cls, hashes: Iterable[int]) -> Seen:
        return cls(tuple(sorted(set(hashes))[:MOST_HASHES]))

    def holds(self, episode: int) -> bool | None:
        """Returns None for a hash above all those of a record that is full."""
        place = bisect.bisect_left(self.hashes, episode)
        if place == MOST_HASHES:
            return None
        return self.hashes[place : place + 1] == (episode,)

    def to_json(self) -> str:
        return base64.b64encode(np.array(self.hashes, "<u4").tobytes()).decode()

    @classmethod
    def from_json(cls, stored: str) -> Seen:
        return cls.of(np.frombuffer(base64.b64decode(stored, validate=True), "<u4").tolist())
