"""The tokenizers that the benchmark compares, behind one interface."""

from __future__ import annotations

import copy
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from benchlib import peers
from benchlib.corpus import TOLERANCE, Array, Split, pretrained
from scipy.fft import dct, idct

from motionpiece import Tokenizer, fill_masks
from motionpiece.adapters import IdMap, soft_targets
from motionpiece.adapters.processor import _with_first_ids
from motionpiece.tokenizer.stream import HeadPlace

FAST_DEFAULT_SCALE, FAST_VOCAB_SIZE = 10, 1024
_FEW_MERGES = 128  # of the tokens whose name ends in "-small"
_CHUNKS_FOR_SCALE = 2000  # the largest error of more chunks would only ask FAST for more tokens


class Mask(Protocol):
    """Follows a batch of rows as they are generated."""

    def allowed(self, rows: Array) -> Array:
        """(rows, vocab_size + 1) flags. The last says whether the row may end."""

    def push(self, row: int, token: int) -> None: ...


class Tokenization(Protocol):
    vocab_size: int
    head: Sequence[HeadPlace]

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
    """For tokens that spell a fixed number of values: a row must end once it has enough."""

    def __init__(self, lengths: Array, values: int, rows: int) -> None:
        self._lengths, self._missing = lengths, np.full(rows, values)

    def allowed(self, rows: Array) -> Array:
        short = self._missing[rows, None] > 0
        return np.hstack([short.repeat(len(self._lengths), 1), np.ones_like(short)])

    def push(self, row: int, token: int) -> None:
        self._missing[row] -= self._lengths[token]


class Ours:
    """The network has an id of its own for the end of a row, which stands for our end token."""

    def __init__(self, tokenizer: Tokenizer, robot: str | None = None) -> None:
        self.tokenizer, self.vocab_size, self._robot = tokenizer, tokenizer.vocab_size, robot
        self.head: Sequence[HeadPlace] = tokenizer.head(robot=robot)

    def encode(self, chunks: Array) -> list[list[int]]:
        return [row[:-1] for row in self.tokenizer.encode(chunks, robot=self._robot)]

    def decode(self, rows: Sequence[Sequence[int]]) -> Array:
        ended = [[*row, self.tokenizer.end_token] for row in rows]
        # Only a row that ran into the network's longest can lack a column.
        typical = [c.median for c in self.tokenizer.columns if c.name.startswith(self._robot or "")]
        return self.tokenizer.decode(ended, repair=True, fallback=typical, robot=self._robot)

    def mask(self, rows: int) -> Mask:
        return StreamMask(self.tokenizer, rows, self._robot)

    def soft_targets(self, rows: Sequence[Sequence[int]]) -> Array:
        labels = [row[: len(self.head)] for row in rows]
        return soft_targets(self.tokenizer, IdMap.of(self.tokenizer, 0), labels, robot=self._robot)


class Fast:
    """A row of the wrong length is cut or padded, where FAST's own decoder would give zeros."""

    head: Sequence[HeadPlace] = ()

    def __init__(self, fast: peers.Fast, shape: tuple[int, ...]) -> None:
        self.fast = copy.copy(fast)
        self.fast.shape = shape
        self.vocab_size = self.fast.vocab_size
        self._lengths = np.array(
            [len(self.fast.bpe.id_to_token(i)) for i in range(self.vocab_size)]
        )

    def encode(self, chunks: Array) -> list[list[int]]:
        return self.fast.encode_nearest(chunks)

    def decode(self, rows: Sequence[Sequence[int]]) -> Array:
        return np.array([self.fast.decode(row, lenient=True) for row in rows])

    def mask(self, rows: int) -> Mask:
        return LengthMask(self._lengths, int(np.prod(self.fast.shape)), rows)


class FastPlus:
    """The published FAST+ vocabulary: byte-level BPE over one character for each coefficient.

    A row of the wrong length is cut or padded, and bytes that make no character count as a zero.
    """

    head: Sequence[HeadPlace] = ()

    def __init__(self, folder: Path, shape: tuple[int, ...]) -> None:
        import tokenizers

        settings = json.loads((folder / "processor_config.json").read_text())
        self._scale, self._lowest, self._shape = settings["scale"], settings["min_token"], shape
        self._bpe = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.vocab_size = self._bpe.get_vocab_size()

    def encode(self, chunks: Array) -> list[list[int]]:
        values = np.rint(dct(chunks, axis=1, norm="ortho") * self._scale) - self._lowest
        codes = np.maximum(values, 0).astype(int).reshape(len(chunks), -1)
        texts = ["".join(map(chr, row)) for row in codes.tolist()]
        return [row.ids for row in self._bpe.encode_batch_fast(texts)]

    def decode(self, rows: Sequence[Sequence[int]]) -> Array:
        values = np.zeros((len(rows), int(np.prod(self._shape))))
        for row, text in zip(values, self._bpe.decode_batch(rows), strict=True):
            found = [0 if c == "\ufffd" else ord(c) + self._lowest for c in text[: len(row)]]
            row[: len(found)] = found
        return np.asarray(
            idct(values.reshape(-1, *self._shape) / self._scale, axis=1, norm="ortho")
        )

    def mask(self, rows: int) -> Mask:
        """A token may hold half a character, so only the network ends a row."""
        return LengthMask(np.zeros(self.vocab_size, int), 1, rows)


def tokenizations_of(
    name: str,
    robots: Sequence[Array],
    fast_plus: Path | None = None,
    vocabulary: Path | None = None,
) -> list[Tokenization]:
    """One vocabulary for the chunks of all robots, as each of them uses it."""
    if name == "fast-plus":
        assert fast_plus is not None
        return [FastPlus(fast_plus, chunks.shape[1:]) for chunks in robots]
    if name.startswith("fast"):
        fast = _fit_fast(robots, bounded="bounded" in name, small=name.endswith("-small"))
        return [Fast(fast, chunks.shape[1:]) for chunks in robots]
    horizon = robots[0].shape[1]
    if name == "pretrained":
        return [Ours(pretrained(horizon, chunks.shape[2], vocabulary)) for chunks in robots]
    basis = name.removesuffix("-small")

    def fitted(episodes: Any, columns: list[list[str]] | None = None) -> Tokenizer:
        whole = Tokenizer.fit(
            episodes, horizon, TOLERANCE, stride=horizon, columns=columns, basis=basis
        )
        few = len(whole.codec.atom_ids) + _FEW_MERGES
        return whole if name == basis else _with_first_ids(whole, few)

    if len(robots) == 1:
        return [Ours(fitted(robots[0]))]
    names = [[f"robot{n}/{c}" for c in range(r.shape[2])] for n, r in enumerate(robots)]
    columns = [own for own, chunks in zip(names, robots, strict=True) for _ in chunks]
    shared = fitted([chunk for chunks in robots for chunk in chunks], columns)
    return [Ours(shared, f"robot{n}") for n in range(len(robots))]


def tokenization_of(name: str, chunks: Array) -> Tokenization:
    return tokenizations_of(name, [chunks])[0]


def _fit_fast(robots: Sequence[Array], bounded: bool, small: bool) -> peers.Fast:
    scale: float = FAST_DEFAULT_SCALE
    if bounded:
        some = [c[:: -(-len(c) * len(robots) // _CHUNKS_FOR_SCALE)] for c in robots]
        scale = max(peers.fast_scale(chunks, peers.largest, TOLERANCE) for chunks in some)
    size = FAST_VOCAB_SIZE
    if small:
        values = [np.rint(dct(chunks, axis=1, norm="ortho") * scale) for chunks in robots]
        size = len(np.unique(np.concatenate(values, axis=None))) + _FEW_MERGES
    return peers.Fast(Split("", robots[0], robots[0]), scale, size, robots[1:])
