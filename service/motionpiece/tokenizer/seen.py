"""The record of which episodes a fit saw, so that an evaluation can leave them out."""

from __future__ import annotations

import base64
import bisect
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from motionpiece.quantize.arrays import Floats, Used
from motionpiece.quantize.hashing import episode_hashes

MOST_HASHES = 2**14


def episode_hash(actions: Floats, used: Used) -> int:
    return int(episode_hashes(actions, np.array([0, len(actions)]), used)[0]) % 2**32


def lowest_hashes(hashes: ArrayLike) -> NDArray[np.uint32]:
    """Returns those that a record keeps, each cut to its low 32 bits."""
    ordered = np.sort(np.asarray(hashes, np.uint64).astype(np.uint32))
    return np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])[:MOST_HASHES]


@dataclass(frozen=True)
class Seen:
    """The lowest hashes of the episodes, in order. Any grouping of them merges to the same."""

    hashes: tuple[int, ...] = ()

    @classmethod
    def of(cls, hashes: ArrayLike) -> Seen:
        return cls(tuple(lowest_hashes(hashes).tolist()))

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
        return cls.of(np.frombuffer(base64.b64decode(stored, validate=True), "<u4"))
