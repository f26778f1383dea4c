"""Counts over chunks. Their totals do not depend on how the work was divided or ordered."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from motionpiece.datasets import Skipped

SQUARES_SCALE = 2**32
"""Squared errors, in tolerances, are scaled by this and rounded: integers add up in any order."""


class ChunkAddress(NamedTuple):
    """Where a chunk is, so that it can be read again and a tally need not carry its frames."""

    segment: int
    row: int  # of the chunk's first frame, within the segment


class ExampleCandidate(NamedTuple):
    """A chunk that the report may show as the example for its number of tokens.

    The smallest tuple wins: a chunk without padding if there is one, and among those a random one.
    """

    padded: bool
    draw: int
    address: ChunkAddress


class FarValue(NamedTuple):
    """A value beyond its column's reach. The smallest tuple is the first in the datasets."""

    segment: int
    row: int
    column: int  # of the tokenizer
    place: str  # its file, episode and frame


class WrongTokenTrial(NamedTuple):
    """What one wrong token did to one chunk."""

    largest_error: float  # in tolerances
    rejected: bool
    held: bool  # whether it fell back on the robot's pose


class EpisodeTokens(NamedTuple):
    """The chunks of an episode that were sampled for the probe, in order."""

    dataset: str
    position: int  # among its scored episodes. Several episodes may have one id.
    tokens: NDArray[np.int32]
    lengths: NDArray[np.int64]
    waypoints: NDArray[np.float64]  # (chunks, WAYPOINTS, the dataset's columns)
    used: tuple[int, ...]


@dataclass(eq=False)
class Tally:
    """What was counted in some segments. Its size does not grow with the amount of data."""

    token_counts: NDArray[np.int64]
    largest_error: NDArray[np.float64]  # by the tokenizer's column, in its units
    squares: Counter[int] = field(default_factory=Counter)  # scaled squared errors, by column
    values: Counter[int] = field(default_factory=Counter)  # how many were summed, by column
    lengths: Counter[int] = field(default_factory=Counter)  # chunks, by their number of tokens
    tokens_alone: Counter[int] = field(default_factory=Counter)  # by column, on a sample
    episodes: int = 0
    frames: int = 0
    far_chunks: int = 0  # those with a value beyond reach
    far_by_column: Counter[int] = field(default_factory=Counter)
    first_far: FarValue | None = None
    unencodable: int = 0  # the far chunks that have no tokens, and so are in no other count
    outside_envelope: int = 0
    neighbour_tokens: int = 0  # all tokens of all pairs of consecutive chunks
    shared_tokens: int = 0  # those of them that the other chunk of the pair has too
    by_length: dict[int, ExampleCandidate] = field(default_factory=dict)
    # The chunk with the largest RMS error: its scaled squared error per column, and where it is.
    worst: tuple[int, ChunkAddress] = (-1, ChunkAddress(0, 0))
    trials: list[WrongTokenTrial] = field(default_factory=list)
    probe_sample: list[EpisodeTokens] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    dataset: int = 0  # its number, in the tally of a single segment

    @classmethod
    def empty(cls, vocab_size: int, columns: int) -> Tally:
        return cls(np.zeros(vocab_size, np.int64), np.zeros(columns))

    def offer(self, length: int, candidate: ExampleCandidate) -> None:
        self.by_length[length] = min(candidate, self.by_length.get(length, candidate))

    def offer_far(self, value: FarValue | None) -> None:
        self.first_far = min(filter(None, (self.first_far, value)), default=None)

    def add(self, other: Tally) -> None:
        """Adds another tally. The lists end up in order of arrival, so their readers must sort."""
        self.token_counts += other.token_counts
        np.maximum(self.largest_error, other.largest_error, out=self.largest_error)
        self.squares.update(other.squares)
        self.values.update(other.values)
        self.lengths.update(other.lengths)
        self.tokens_alone.update(other.tokens_alone)
        self.episodes += other.episodes
        self.frames += other.frames
        self.far_chunks += other.far_chunks
        self.far_by_column.update(other.far_by_column)
        self.offer_far(other.first_far)
        self.unencodable += other.unencodable
        self.outside_envelope += other.outside_envelope
        self.neighbour_tokens += other.neighbour_tokens
        self.shared_tokens += other.shared_tokens
        for length, candidate in other.by_length.items():
            self.offer(length, candidate)
        self.worst = max(self.worst, other.worst)
        self.trials += other.trials
        self.probe_sample += other.probe_sample
        self.skipped += other.skipped
