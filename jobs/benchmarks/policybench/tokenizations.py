"""The tokenizers that the benchmark compares, behind one interface."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from benchlib import peers
from benchlib.corpus import TOLERANCE, Array, Split

from motionpiece import Tokenizer, fill_masks

VOCAB_SIZE, BINS = 1024, 256
FAST_DEFAULT_SCALE = 10
_CHUNKS_FOR_SCALE = 2000  # the largest error of more chunks would only ask FAST for more tokens


class Mask(Protocol):
    """Follows a batch of rows as they are generated."""

    def allowed(self, rows: Array) -> Array:
        """(rows, vocab_size + 1) flags. The last says whether the row may end."""

    def push(self, row: int, token: int) -> None: ...


class Tokenization(Protocol):
    vocab_size: int

    def encode(self, chunks: Array) -> list[list[int]]: ...

    def decode(self, rows: Sequence[Sequence[int]]) -> Array: ...

    def mask(self, rows: int) -> Mask: ...


class StreamMask:
    def __init__(self, tokenizer: Tokenizer, rows: int, robot: str | None = None) -> None:
        first = tokenizer.stream(robot=robot)
        self._streams, self._size = [first.copy() for _ in range(rows)], tokenizer.vocab_size
        self._end = tokenizer.end_token

    def allowed(self, rows: Array) -> Array:
        streams = [self._streams[row] for row in rows.tolist()]
        words = np.empty((len(streams), -(-self._size // 32)), np.int32)
        fill_masks(streams, words)
        flags = np.unpackbits(words.view(np.uint8), 1, self._size + 1, "little").view(bool)
        flags[:, -1] = flags[:, self._end]
        flags[:, self._end] = False
        return flags

    def push(self, row: int, token: int) -> None:
        self._streams[row].push(token)


class LengthMask:
    """For tokens that spell a fixed number of values: a row ends once it has enough."""

    def __init__(self, lengths: Array, values: int, rows: int, may_end_early: bool) -> None:
        self._lengths, self._missing = lengths, np.full(rows, values)
        self._may_end_early = may_end_early

    def allowed(self, rows: Array) -> Array:
        short = self._missing[rows, None] > 0
        return np.hstack([short.repeat(len(self._lengths), 1), ~short | self._may_end_early])

    def push(self, row: int, token: int) -> None:
        self._missing[row] -= self._lengths[token]


class Ours:
    """The network has an id of its own for the end of a row, which stands for our end token."""

    def __init__(self, tokenizer: Tokenizer, robot: str | None = None) -> None:
        self.tokenizer, self.vocab_size, self._robot = tokenizer, tokenizer.vocab_size, robot

    def encode(self, chunks: Array) -> list[list[int]]:
        return [row[:-1] for row in self.tokenizer.encode(chunks, robot=self._robot)]

    def decode(self, rows: Sequence[Sequence[int]]) -> Array:
        ended = [[*row, self.tokenizer.end_token] for row in rows]
        # Only a row that ran into the network's longest can lack a column.
        typical = [c.median for c in self.tokenizer.columns if c.name.startswith(self._robot or "")]
        return self.tokenizer.decode(ended, repair=True, fallback=typical, robot=self._robot)

    def mask(self, rows: int) -> Mask:
        return StreamMask(self.tokenizer, rows, self._robot)


class Fast:
    """A row of the wrong length is cut or padded, where FAST's own decoder would give zeros."""

    def __init__(self, chunks: Array, scale: float, vocab_size: int = VOCAB_SIZE) -> None:
        self.fast = peers.Fast(Split("", chunks, chunks), scale, vocab_size)
        self.vocab_size = self.fast.vocab_size
        self._lengths = np.array(
            [len(self.fast.bpe.id_to_token(i)) for i in range(self.vocab_size)]
        )

    def encode(self, chunks: Array) -> list[list[int]]:
        return self.fast.encode_nearest(chunks)

    def decode(self, rows: Sequence[Sequence[int]]) -> Array:
        return np.array([self.fast.decode(row, lenient=True) for row in rows])

    def mask(self, rows: int) -> Mask:
        return LengthMask(self._lengths, int(np.prod(self.fast.shape)), rows, may_end_early=True)


class Bins:
    """One token per value, frame by frame: even bins over each column's training range."""

    vocab_size = BINS

    def __init__(self, chunks: Array) -> None:
        self._shape, self._low = chunks.shape[1:], chunks.min(axis=(0, 1))
        self._width = np.maximum(chunks.max(axis=(0, 1)) - self._low, 1e-9) / BINS

    def encode(self, chunks: Array) -> list[list[int]]:
        bins = np.clip((chunks - self._low) // self._width, 0, BINS - 1).astype(int)
        return list(bins.reshape(len(chunks), -1).tolist())

    def decode(self, rows: Sequence[Sequence[int]]) -> Array:
        return np.asarray(self._low + (np.reshape(rows, (-1, *self._shape)) + 0.5) * self._width)

    def mask(self, rows: int) -> Mask:
        return LengthMask(np.ones(BINS, int), int(np.prod(self._shape)), rows, may_end_early=False)


def tokenization_of(name: str, chunks: Array, vocab_size: int = VOCAB_SIZE) -> Tokenization:
    if name == "bins":
        return Bins(chunks)
    if name == "fast":
        return Fast(chunks, FAST_DEFAULT_SCALE, vocab_size)
    if name == "fast-bounded":
        some = chunks[:: -(-len(chunks) // _CHUNKS_FOR_SCALE)]
        return Fast(chunks, peers.fast_scale(some, peers.largest, TOLERANCE), vocab_size)
    horizon = chunks.shape[1]
    if name == "pretrained":
        return Ours(Tokenizer.pretrained(horizon, chunks.shape[2], TOLERANCE))
    return Ours(Tokenizer.fit(chunks, horizon, TOLERANCE, vocab_size, horizon, basis=name))
