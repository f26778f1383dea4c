"""The probe as a policy: it sees an observation, and writes a whole row on its own.

Bits per chunk count every wrong token alike, though one may move the robot by a hair and another
across the table. What is generated shows the difference.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from threadpoolctl import threadpool_limits

from motionpiece.loss.device import Device, resolve_device
from motionpiece.loss.problem import Array
from motionpiece.probe.batches import CONTEXT, NO_TARGET, Sequences
from motionpiece.probe.corpus import END_CLASS, Rows, Vocabulary
from motionpiece.probe.model import MOST_POSITIONS, Shape, Transformer
from motionpiece.probe.optimizer import Adam, learning_rate

_WEIGHT_DECAY = 0.05


class Follower(Protocol):
    """Follows one row as it is written. A `Stream` is one."""

    @property
    def complete(self) -> bool: ...

    def allowed(self) -> Array: ...

    def push(self, token: int) -> None: ...


class Policy:
    def __init__(
        self, rows: Rows, observations: Array, vocab_size: int, device: str, seed: int
    ) -> None:
        """An untrained policy for rows of tokens, each with one of the (rows, features)."""
        self._rows, self._observations, self._seed = rows, observations, seed
        self._vocabulary = Vocabulary(rows, vocab_size)
        self._longest = int(np.diff(rows.offsets).max())
        self._device: Device = resolve_device(device)
        shape = Shape(min(self._longest, MOST_POSITIONS), features=observations.shape[1])
        self._model = Transformer(self._device.xp, shape, self._vocabulary.log_prior, seed)

    def train(
        self, steps: int, batch: int, progress: Callable[[int, int], object] | None = None
    ) -> None:
        """A step takes `batch` rows however long they are, so that tokenizers get equal data."""
        sequences = Sequences(self._rows, self._vocabulary.class_of)
        firsts = np.searchsorted(sequences.row, np.arange(len(self._rows) + 1))
        optimizer, rng = Adam(self._model, _WEIGHT_DECAY), np.random.default_rng(self._seed)
        with threadpool_limits(limits=1, user_api="blas"):
            for step in range(1, steps + 1):
                rows = rng.integers(len(self._rows), size=batch)
                chosen = np.concatenate([np.arange(firsts[row], firsts[row + 1]) for row in rows])
                packed, sources = sequences.pack(chosen)
                owners = np.searchsorted(self._rows.offsets, sources, side="right") - 1
                self._model.backpropagate(packed, observed=self._observations[owners])
                optimizer.step(learning_rate(step, steps))
                if progress is not None:
                    progress(step, steps)

    def generate(self, observations: Array, followers: Sequence[Follower]) -> list[list[int]]:
        """For each observation, the row of the likeliest tokens that its follower allows."""
        class_of, end = self._vocabulary.class_of, len(self._vocabulary.class_of) - 1
        rows: list[list[int]] = [[] for _ in followers]
        inputs = np.full((len(rows), self._longest), END_CLASS)
        writing = np.arange(len(rows))
        for length in range(1, self._longest):
            scores = self._next_logits(inputs[writing, :length], observations[writing])[:, class_of]
            scores -= self._vocabulary.nats_within_class
            allowed = [
                np.append(followers[n].allowed(), followers[n].complete) for n in writing.tolist()
            ]
            tokens = np.where(allowed, scores, -np.inf).argmax(axis=1)
            writing, tokens = writing[tokens != end], tokens[tokens != end]
            if not len(writing):
                break
            inputs[writing, length] = class_of[tokens]
            for number, token in zip(writing.tolist(), tokens.tolist(), strict=True):
                followers[number].push(token)
                rows[number].append(token)
        return rows

    def _next_logits(self, inputs: Array, observations: Array) -> Array:
        positions = np.arange(inputs.shape[1])[-CONTEXT:]
        batch = np.stack(np.broadcast_arrays(inputs[:, positions], positions, NO_TARGET, 0))
        with threadpool_limits(limits=1, user_api="blas"):
            logits = self._model.last_logits(batch, observations.repeat(len(positions), axis=0))
        return self._device.to_numpy(logits)
