"""Chooses the episodes to score: those that no tokenizer's fit saw, if there are any."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from motionpiece.datasets import Dataset
from motionpiece.evaluation.batching import Batch, batches
from motionpiece.evaluation.results import Novelty
from motionpiece.execution import Executor
from motionpiece.quantize.arrays import Indices, Used
from motionpiece.sources.robots import columns_of
from motionpiece.tokenizer.tokenizer import Tokenizer

# An episode may be read in several pieces, and has the highest verdict of any.
_BAD, _UNKNOWN, _UNSEEN, _SEEN = range(4)
_VERDICTS = {None: _UNKNOWN, False: _UNSEEN, True: _SEEN}

Verdicts = NDArray[np.int8]


class Choice(NamedTuple):
    positions: list[Indices]  # of the episodes to score, in each dataset
    novelty: Novelty


def choose_episodes(
    opened: Sequence[tuple[Tokenizer, Sequence[Dataset]]], executor: Executor, include_seen: bool
) -> list[Choice]:
    """Returns a choice for each tokenizer. They get the same episodes, so that they compare."""
    verdicts = [_verdicts(tokenizer, datasets, executor) for tokenizer, datasets in opened]
    informed = [own for own in verdicts if (own > _UNKNOWN).any()]
    choices = []
    for own, (_, datasets) in zip(verdicts, opened, strict=True):
        # With --skip-bad, a tokenizer that also reads the state may have lost more files.
        fresh = [other == _UNSEEN for other in informed if len(other) == len(own)]
        scored = np.all([own != _BAD, *fresh], axis=0)
        if include_seen or not scored.any():
            scored = own != _BAD
        counts = np.bincount(own[scored], minlength=_SEEN + 1).tolist()
        left_out = int((own[~scored] != _BAD).sum())
        # The bad episodes are read again, so that they are reported.
        parts = np.split(scored | (own == _BAD), np.cumsum([d.episode_count for d in datasets]))
        novelty = Novelty(counts[_UNSEEN], counts[_SEEN], counts[_UNKNOWN], left_out)
        choices.append(Choice([np.flatnonzero(part) for part in parts[:-1]], novelty))
    return choices


def _verdicts(tokenizer: Tokenizer, datasets: Sequence[Dataset], executor: Executor) -> Verdicts:
    """Returns one for each episode of each dataset, in order."""
    found = [np.full(dataset.episode_count, _BAD, np.int8) for dataset in datasets]
    tasks = batches(datasets, [np.arange(len(own)) for own in found], executor.workers)
    recognize = _Recognizing(tokenizer, [columns_of(tokenizer, one) for one in datasets])
    for number, positions, verdicts in executor.map(recognize, tasks):
        np.maximum.at(found[number], positions, verdicts)
    return np.concatenate(found)


@dataclass(frozen=True)
class _Recognizing:
    tokenizer: Tokenizer
    used: Sequence[Used]  # for each dataset

    def __call__(self, batch: Batch) -> tuple[int, Indices, Verdicts]:
        read, used = batch.segment.read(), self.used[batch.dataset]
        pieces = np.split(read.actions, read.starts[1:])[:-1]
        verdicts = [_VERDICTS[self.tokenizer.has_seen(piece, columns=used)] for piece in pieces]
        return batch.dataset, batch.positions[read.positions], np.array(verdicts, np.int8)
