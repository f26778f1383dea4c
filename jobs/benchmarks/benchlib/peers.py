"""What we compare with: text BPE and FAST."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.fft import dct, idct

from benchlib.corpus import Array, Split
from motionpiece.evaluation.fast import FIRST_CHARACTER
from motionpiece.evaluation.fast import as_text as as_text
from motionpiece.evaluation.fast import train_text_bpe as train_text_bpe

os.environ.update(TOKENIZERS_PARALLELISM="false", RAYON_NUM_THREADS="1")  # one thread, as we use

FAST_SCALES = np.geomspace(2, 200, 95)


class Fast:
    """FAST (Pertsch et al., 2025), refitted to a dataset: an orthonormal DCT over time, scaled,
    rounded, flattened with frequency outermost, and then BPE."""

    def __init__(
        self, split: Split, scale: float, vocab_size: int = 2048, others: Sequence[Array] = ()
    ) -> None:
        """`others` are the chunks of more robots, which share the vocabulary."""
        from tokenizers import decoders

        self.scale, self.shape = scale, split.train.shape[1:]
        train = [self._coefficients(chunks) for chunks in (split.train, *others)]
        held = [self._coefficients(chunks) for chunks in (split.held, *others)]
        self.lowest = int(min(values.min() for values in train + held))
        # The held-out values join the alphabet, or BPE would drop them and look shorter.
        self._held_values = np.unique(np.concatenate(held, axis=None))
        alphabet = as_text(self._held_values[:, None] - self.lowest)
        texts = [text for values in train for text in as_text(values - self.lowest)]
        self.bpe = train_text_bpe(texts, vocab_size, alphabet)
        self.bpe.decoder = decoders.Fuse()
        self.vocab_size = self.bpe.get_vocab_size()

    def _coefficients(self, chunks: Array) -> Array:
        return np.asarray(np.rint(dct(chunks, axis=1, norm="ortho") * self.scale), np.int32)

    def encode(self, chunks: Array) -> list[list[int]]:
        texts = as_text(np.maximum(self._coefficients(chunks) - self.lowest, 0))
        return [encoding.ids for encoding in self.bpe.encode_batch_fast(texts)]

    def encode_nearest(self, chunks: Array) -> list[list[int]]:
        """As `encode`, but a coefficient outside the alphabet becomes the nearest within it."""
        known = self._held_values
        nearest = known[np.searchsorted(known[:-1] + known[1:], 2 * self._coefficients(chunks))]
        return [row.ids for row in self.bpe.encode_batch_fast(as_text(nearest - self.lowest))]

    def decode(self, row: Sequence[int], lenient: bool = False) -> Array | None:
        """None if the row has the wrong length; `lenient` cuts it or pads it with zeros instead."""
        text = "".join(self.bpe.id_to_token(token) for token in row)
        values = [ord(character) - FIRST_CHARACTER + self.lowest for character in text]
        size = int(np.prod(self.shape))
        if len(values) != size and not lenient:
            return None
        coefficients = np.reshape((values + [0] * size)[:size], self.shape)
        return np.asarray(idct(coefficients / self.scale, axis=0, norm="ortho"))

    def decode_batch(self, rows: Sequence[Sequence[int]]) -> Array:
        """The quickest way that we found, which is several times as quick as FAST's own."""
        text = "".join(self.bpe.decode_batch(rows, skip_special_tokens=False))
        characters = np.frombuffer(text.encode("utf-32-le"), "<i4").reshape(-1, *self.shape)
        coefficients = (characters + (self.lowest - FIRST_CHARACTER)) / self.scale
        return np.asarray(idct(coefficients, axis=1, norm="ortho", overwrite_x=True))


class FastProcessor:
    """The steps of FAST's released processor, refitted to a dataset: byte-level BPE behind
    transformers' tokenizer class, and a Python loop over the chunks."""

    def __init__(self, split: Split, scale: float, vocab_size: int = 2048) -> None:
        from tokenizers import ByteLevelBPETokenizer
        from transformers import PreTrainedTokenizerFast

        self.scale, self.shape = scale, split.train.shape[1:]
        train = self._coefficients(split.train)
        self.lowest = int(min(train.min(), self._coefficients(split.held).min()))
        bpe = ByteLevelBPETokenizer()
        bpe.train_from_iterator(map(self._text, train), vocab_size, show_progress=False)
        self.bpe: Any = PreTrainedTokenizerFast(
            tokenizer_object=bpe._tokenizer, clean_up_tokenization_spaces=False
        )

    def _coefficients(self, chunks: Array) -> Array:
        return np.asarray(np.around(dct(chunks, axis=1, norm="ortho") * self.scale))

    def _text(self, coefficients: Array) -> str:
        return "".join(map(chr, (coefficients.ravel() - self.lowest).astype(int)))

    def __call__(self, chunks: Array) -> list[list[int]]:
        return [self.bpe(self._text(each))["input_ids"] for each in self._coefficients(chunks)]

    def decode(self, rows: Sequence[Sequence[int]]) -> Array:
        chunks = []
        for row in rows:
            coefficients = np.array(list(map(ord, self.bpe.decode(row)))) + self.lowest
            chunks.append(idct(coefficients.reshape(self.shape) / self.scale, axis=0, norm="ortho"))
        return np.stack(chunks)


def fast_errors(chunks: Array, scale: float) -> Array:
    rounded = np.rint(dct(chunks, axis=1, norm="ortho") * scale) / scale
    return np.asarray(idct(rounded, axis=1, norm="ortho") - chunks)


def largest(errors: Array) -> float:
    return float(np.abs(errors).max())


def rms(errors: Array) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


def fast_scale(chunks: Array, measure: Callable[[Array], float], target: float) -> float:
    """The smallest scale that meets an error, or the largest there is."""
    meeting = (s for s in FAST_SCALES if measure(fast_errors(chunks, s)) <= target)
    return float(next(meeting, FAST_SCALES[-1]))
