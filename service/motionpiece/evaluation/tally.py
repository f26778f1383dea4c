"""Counts over chunks that add up to the same totals in any order and under any split."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from motionpiece.datasets import Skipped

SQUARES_SCALE = 2**32
"""Squared errors, in tolerances, are summed as integers of this resolution."""


class ChunkAddress(NamedTuple):
    """Finds a chunk again, so that a tally need not carry its frames."""

    segment: int
    row: int  # of the chunk's first frame, within the segment


class ExampleCandidate(NamedTuple):
    """The least of these stands for the chunks of one length: a full chunk, drawn by lot."""

    padded: bool
    draw: int
    address: ChunkAddress


class WrongTokenTrial(NamedTuple):
    """What one wrong token did to one chunk."""

    largest_error: float  # in tolerances
    rejected: bool


class EpisodeTokens(NamedTuple):
    """The chunks of an episode that were sampled for the probe, in order."""

    dataset: str
    episode: int
    tokens: NDArray[np.int32]
    lengths: NDArray[np.int64]


@dataclass(eq=False)
class Tally:
    """Its size depends on the tokenizer and the sample sizes, not on the amount of data."""

    token_counts: NDArray[np.int64]
    largest_error: NDArray[np.float64]  # by the tokenizer's column, in its units
    squares: Counter[int] = field(default_factory=Counter)  # by column; see SQUARES_SCALE
    values: Counter[int] = field(default_factory=Counter)  # by column
    lengths: Counter[tuple[str, int]] = field(default_factory=Counter)  # by dataset and length
    episodes: Counter[str] = field(default_factory=Counter)
    frames: Counter[str] = field(default_factory=Counter)
    neighbour_tokens: int = 0  # in both chunks of each pair of neighbours
    shared_tokens: int = 0  # those of them that the other chunk has too
    by_length: dict[int, ExampleCandidate] = field(default_factory=dict)
    worst: tuple[int, ChunkAddress] = (-1, ChunkAddress(0, 0))  # with its mean of `squares`
    trials: list[WrongTokenTrial] = field(default_factory=list)
    probe_sample: list[EpisodeTokens] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    @classmethod
    def empty(cls, vocab_size: int, columns: int) -> Tally:
        return cls(np.zeros(vocab_size, np.int64), np.zeros(columns))

    def offer(self, length: int, candidate: ExampleCandidate) -> None:
        self.by_length[length] = min(candidate, self.by_length.get(length, candidate))

    def add(self, other: Tally) -> None:
        """The lists end up in the order of arrival. Whoever reads them sorts them."""
        self.token_counts += other.token_counts
        np.maximum(self.largest_error, other.largest_error, out=self.largest_error)
        self.squares.update(other.squares)
        self.values.update(other.values)
        self.lengths.update(other.lengths)
        self.episodes.update(other.episodes)
        self.frames.update(other.frames)
        self.neighbour_tokens += other.neighbour_tokens
        self.shared_tokens += other.shared_tokens
        for length, candidate in other.by_length.items():
            self.offer(length, candidate)
        self.worst = max(self.worst, other.worst)
        self.trials += other.trials
        self.probe_sample += other.probe_sample
        self.skipped += other.skipped
