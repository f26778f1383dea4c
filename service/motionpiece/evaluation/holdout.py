"""Divides the sampled episodes between the probe's training and its test."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from motionpiece.evaluation.imitation import WAYPOINTS, Imitation, waypoints
from motionpiece.evaluation.results import Probe
from motionpiece.evaluation.tally import EpisodeTokens
from motionpiece.probe import run_probe
from motionpiece.probe.corpus import Rows
from motionpiece.progress import Observer, ignore
from motionpiece.tokenizer.signals import recombined, separate_kinds, separated
from motionpiece.tokenizer.stream import Stream
from motionpiece.tokenizer.tokenizer import Tokenizer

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
    def of(cls, sample: Sequence[EpisodeTokens], counts: Mapping[str, int]) -> Split:
        """Splits the sample, with the episodes of all datasets interleaved.

        `counts` are the scored episodes of each dataset.
        The probe validates on the last tenth of its training chunks, which so has some of each
        dataset.
        """
        placed = []
        for number, (dataset, count) in enumerate(counts.items()):
            placed += [
                (entry.position / count, number, is_held_out(entry.position, count), entry)
                for entry in sample
                if entry.dataset == dataset
            ]
        placed.sort(key=lambda item: item[:2])
        return cls(
            [entry for *_, held, entry in placed if not held],
            [entry for *_, held, entry in placed if held],
        )


@dataclass(frozen=True)
class _Follower:
    """Follows a row for the probe, whose own end class stands for the end token of any format."""

    stream: Stream
    end_token: int | None

    @property
    def complete(self) -> bool:
        end = self.end_token
        return self.stream.complete if end is None else bool(self.stream.allowed()[end])

    def allowed(self) -> NDArray[np.bool_]:
        flags = self.stream.allowed()
        flags[[] if self.end_token is None else self.end_token] = False
        return flags

    def push(self, token: int) -> None:
        self.stream.push(token)


@dataclass(frozen=True)
class Probing:
    """Trains the probe on a split, here or on a worker."""

    tokenizer: Tokenizer
    device: str
    steps: int | None

    def __call__(self, split: Split, observe: Observer = ignore) -> Probe:
        result = run_probe(
            *_flat(split.training),
            *_flat(split.held_out),
            self.tokenizer.vocab_size,
            device=self.device,
            steps=self.steps,
            progress=partial(observe, "Probing"),
        )
        return Probe(
            **vars(result),
            training_episodes=len(split.training),
            held_out_episodes=len(split.held_out),
            generated_error=self._generated_error(split, partial(observe, "Imitating")),
        )

    def _generated_error(self, split: Split, progress: Callable[[int, int], object]) -> float:
        tokenizer, kinds = self.tokenizer, separate_kinds(self.tokenizer)
        imitation = Imitation(
            kinds, self._waypoints(split.training), self._waypoints(split.held_out)
        )
        of_chunk = [episode.used for episode in split.held_out for _ in episode.lengths]
        ending = [] if tokenizer.end_token is None else [tokenizer.end_token]
        robots = [list(of_chunk[chunk]) for chunk in imitation.generated]

        def decode(rows: list[list[int]]) -> NDArray[np.float64]:
            chunks = np.zeros((len(rows), tokenizer.horizon, tokenizer.action_dim))
            starts = imitation.held_out[imitation.generated, 0]
            for chunk, row, used, start in zip(chunks, rows, robots, starts, strict=True):
                pose = recombined(tokenizer, used, start[None, None, used])[0, 0]
                decoded = tokenizer.decode([row + ending], True, columns=used, fallback=pose)
                chunk[:, used] = separated(tokenizer, used, decoded)[0]
            points: NDArray[np.float64] = waypoints(kinds, chunks)
            return points

        rows = Rows.checked(*_flat(split.training), tokenizer.vocab_size, "training")
        streams = [
            _Follower(tokenizer.stream(columns=used), tokenizer.end_token) for used in robots
        ]
        return imitation.error(
            rows, tokenizer.vocab_size, streams, decode, self.device, self.steps, progress=progress
        )

    def _waypoints(self, episodes: Sequence[EpisodeTokens]) -> NDArray[np.float64]:
        ends = np.cumsum([len(episode.lengths) for episode in episodes])
        points = np.full((ends[-1], WAYPOINTS, self.tokenizer.action_dim), np.nan)
        for own, episode in zip(np.split(points, ends[:-1]), episodes, strict=True):
            own[..., list(episode.used)] = episode.waypoints
        return points


def _flat(episodes: Sequence[EpisodeTokens]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    lengths = np.concatenate([episode.lengths for episode in episodes])
    return np.concatenate([episode.tokens for episode in episodes]), np.append(0, lengths.cumsum())
