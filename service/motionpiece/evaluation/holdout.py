"""Divides the sampled episodes between the probe's training and its test."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from motionpiece.datasets import Dataset
from motionpiece.evaluation.tally import EpisodeTokens
from motionpiece.probe import ProbeResult, run_probe

_HOLD_OUT_EVERY = 5
_MOST_CHUNKS = 100_000
# A chunk has at most a few tokens per value, so this bounds the sample for large chunks too.
_MOST_VALUES = 2**26


def sample_rate(chunks: int, values_per_chunk: int) -> float:
    """The share of chunks to keep for the probe: more than it can train on, within memory."""
    return min(1.0, min(_MOST_CHUNKS, _MOST_VALUES // values_per_chunk) / chunks)


def is_held_out(position: int, episodes: int) -> bool:
    """Every fifth episode of a dataset, or the last of two to four."""
    every = min(_HOLD_OUT_EVERY, episodes)
    return every > 1 and position % every == every - 1


@dataclass(frozen=True, eq=False)
class Split:
    training: list[EpisodeTokens]
    held_out: list[EpisodeTokens]

    @classmethod
    def of(cls, sample: Sequence[EpisodeTokens], datasets: Sequence[Dataset]) -> Split:
        """Splits the sample, with the episodes of all datasets interleaved.

        The probe validates on the last tenth of its training chunks, which so has some of each
        dataset.
        """
        placed = []
        for number, dataset in enumerate(datasets):
            sampled = {entry.episode: entry for entry in sample if entry.dataset == dataset.name}
            ids, count = dataset.index.ids, dataset.episode_count
            for position in np.flatnonzero(np.isin(ids, list(sampled))).tolist():
                entry = sampled[int(ids[position])]
                placed.append((position / count, number, is_held_out(position, count), entry))
        placed.sort(key=lambda item: item[:2])
        return cls(
            [entry for *_, held, entry in placed if not held],
            [entry for *_, held, entry in placed if held],
        )


@dataclass(frozen=True)
class Probing:
    """Trains the probe on a split, here or on a worker."""

    vocab_size: int
    device: str
    steps: int | None

    def __call__(
        self, split: Split, progress: Callable[[int, int], object] | None = None
    ) -> ProbeResult:
        return run_probe(
            *_flat(split.training),
            *_flat(split.held_out),
            self.vocab_size,
            device=self.device,
            steps=self.steps,
            progress=progress,
        )


def _flat(episodes: Sequence[EpisodeTokens]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    lengths = np.concatenate([episode.lengths for episode in episodes])
    return np.concatenate([episode.tokens for episode in episodes]), np.append(0, lengths.cumsum())
