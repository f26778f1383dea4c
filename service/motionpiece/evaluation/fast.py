"""FAST (Pertsch et al., 2025), refitted to some chunks, to compare with.

It is an orthonormal DCT over time, rounded, flattened with frequency outermost, and then BPE. Here
each value is one character, which gives fewer tokens than the bytes of the released processor.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from motionpiece.errors import MotionPieceError

FIRST_CHARACTER = 0xE000  # past the surrogates, so that every value is a character
_MOST_VALUES = 0x110000 - FIRST_CHARACTER

Array = NDArray[Any]


def as_text(values: Array) -> list[str]:
    """One string per row, and one character per non-negative integer."""
    rows = values.reshape(len(values), -1)
    text, size = (
        (rows + FIRST_CHARACTER).astype("<u4").tobytes().decode("utf-32-le"),
        rows.shape[1],
    )
    return [text[start : start + size] for start in range(0, len(text), size)]


def train_text_bpe(texts: Sequence[str], vocab_size: int, alphabet: Sequence[str] = ()) -> Any:
    """Hugging Face's BPE with no pre-tokenizer."""
    from tokenizers import Tokenizer, models, trainers

    bpe = Tokenizer(models.BPE())
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size, min_frequency=2, show_progress=False, initial_alphabet=list(alphabet)
    )
    bpe.train_from_iterator(texts, trainer)
    bpe.model._resize_cache(0)  # A repeated timing must not be answered from the cache.
    return bpe


@functools.cache
def _cosines(frames: int) -> Array:
    """The DCT-II, a row for each frequency."""
    rows = np.cos(np.pi / frames * np.outer(np.arange(frames), np.arange(frames) + 0.5))
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def coefficients(chunks: Array) -> Array:
    """Whole numbers, from (B, H, D) chunks that are scaled so that the rounding step is 1."""
    return np.asarray(np.rint(_cosines(chunks.shape[1]) @ chunks))


def restored(numbers: Array) -> Array:
    return np.asarray(_cosines(numbers.shape[1]).T @ numbers)


def count_tokens(training: Sequence[Array], held: Sequence[Array], vocab_size: int) -> int:
    """Of the `held` coefficients, with merges from the `training` ones. An array for each robot."""
    values = np.unique(np.concatenate([np.unique(part) for part in (*training, *held)]))
    if len(values) > _MOST_VALUES:
        raise MotionPieceError("the tolerance is too fine for FAST's alphabet; pass --no-fast")

    def texts(parts: Sequence[Array]) -> list[str]:
        return [text for part in parts for text in as_text(values.searchsorted(part))]

    # The held-out values join the alphabet, or BPE would drop them and look shorter.
    bpe = train_text_bpe(texts(training), vocab_size, as_text(np.arange(len(values))))
    return sum(map(len, bpe.encode_batch_fast(texts(held))))
