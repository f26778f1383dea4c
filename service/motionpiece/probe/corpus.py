"""Rows of tokens, the unigram model over them, and the classes that the transformer predicts."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from motionpiece.errors import MotionPieceError
from motionpiece.loss.problem import Array

END_CLASS, SHARED_CLASS = 0, 1
# The output layer costs most of a step. Beyond this many classes, rare tokens share one.
MOST_CLASSES = 4096


@dataclass(frozen=True)
class Rows:
    """One row of symbols per chunk: its tokens, then the end token, whose id is `vocab_size`."""

    symbols: Array
    offsets: Array

    @classmethod
    def checked(cls, tokens: Array, offsets: Array, vocab_size: int, name: str) -> Rows:
        tokens, offsets = np.asarray(tokens), np.asarray(offsets)
        for kind, array in (("tokens", tokens), ("offsets", offsets)):
            if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
                raise MotionPieceError(f"the {name} {kind} must be a flat array of integers")
        if len(offsets) < 2:
            raise MotionPieceError(f"the probe needs at least one {name} chunk")
        offsets = offsets.astype(np.int64)
        if offsets[0] < 0 or offsets[-1] > len(tokens) or (np.diff(offsets) < 0).any():
            raise MotionPieceError(
                f"the {name} offsets must never fall, and must lie from 0 to {len(tokens)}"
            )
        tokens, offsets = tokens[offsets[0] : offsets[-1]], offsets - offsets[0]
        bad = tokens[(tokens < 0) | (tokens >= vocab_size)]
        if bad.size:
            raise MotionPieceError(
                f"{name} token {bad[0]} is outside the vocabulary of {vocab_size}"
            )
        symbols = np.insert(tokens.astype(np.int32), offsets[1:], vocab_size)
        return cls(symbols, offsets + np.arange(len(offsets)))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def between(self, start: int, stop: int) -> Rows:
        offsets = self.offsets[start : stop + 1]
        return Rows(self.symbols[offsets[0] : offsets[-1]], offsets - offsets[0])

    def thinned(self, symbols: int) -> Rows:
        """Evenly spaced rows with about this many symbols in all, or all rows if that is fewer."""
        count = max(1, len(self) * symbols // len(self.symbols))
        if count >= len(self):
            return self
        chosen = (2 * np.arange(count) + 1) * len(self) // (2 * count)
        lengths = np.diff(self.offsets)[chosen]
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        sources = np.arange(offsets[-1]) + np.repeat(self.offsets[chosen] - offsets[:-1], lengths)
        return Rows(self.symbols[sources], offsets)


class Vocabulary:
    """The unigram model of the training rows, and the class that stands for each symbol.

    The transformer predicts classes, to keep its output layer small. The end token and each
    frequent token have a class of their own. All other tokens, seen in training or not, fall in one
    shared class, whose probability is divided among them as the unigram model would. So a
    prediction over classes gives a probability to every token.
    """

    def __init__(self, rows: Rows, vocab_size: int) -> None:
        counts = np.bincount(rows.symbols, minlength=vocab_size + 1)
        # Witten-Bell smoothing: one extra count per distinct symbol, spread over the vocabulary.
        # Adding one to every count would punish a large vocabulary on a small dataset.
        smoothed = counts + np.count_nonzero(counts) / len(counts)
        probabilities = smoothed / smoothed.sum()

        frequent = np.argsort(-counts[:vocab_size], kind="stable")[: MOST_CLASSES - 2]
        frequent = frequent[counts[frequent] > 1]
        self.class_of = np.full(vocab_size + 1, SHARED_CLASS, np.int32)
        self.class_of[vocab_size] = END_CLASS
        self.class_of[frequent] = 2 + np.arange(len(frequent))

        # The floor is for a shared class that has no members.
        prior = np.maximum(np.bincount(self.class_of, probabilities, minlength=2), 1e-12)
        self.log_prior = np.log(prior)
        self.unigram_nats = -np.log(probabilities)
        self.nats_within_class = self.unigram_nats + self.log_prior[self.class_of]
