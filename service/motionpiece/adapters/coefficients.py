"""Writes a decoded chunk as the text that FAST's BPE would give, for LeRobot's pi0_fast.

That policy never calls `decode`. It takes `ord` of each character that `bpe_tokenizer.decode(ids)`
returns, adds `min_token`, reshapes to (frames, columns), divides by `scale` and applies an inverse
DCT. So we return the characters from which those steps rebuild our chunk.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from motionpiece.errors import MotionPieceWarning
from motionpiece.tokenizer.tokenizer import Actions

MIN_TOKEN = -(sys.maxunicode // 2)


class CoefficientText:
    """Stands in for FAST's `bpe_tokenizer`.

    Args:
        decode: a list of rows of ids to (B, H, D). It must accept any ids, because if it raises,
            the host silently uses actions of zero.
        frames: how many leading frames the host expects.
        largest: (D,), the largest magnitude that each column must carry.
    """

    def __init__(self, decode: Callable[[Any], Actions], frames: int, largest: Actions) -> None:
        self._decode, self._largest = decode, largest
        order, time = np.ogrid[:frames, :frames]
        self._basis = np.sqrt((2 - (order == 0)) / frames) * np.cos(
            np.pi * order * (time + 0.5) / frames
        )
        # An orthonormal DCT keeps a column's norm, so no coefficient exceeds largest * √frames.
        # Each column has its own scale: a host that normalizes a constant column divides by its
        # epsilon, which can make that column 1e8 times as large as the others.
        self.scale: Actions = -MIN_TOKEN / (largest * np.sqrt(frames))

    def rounding(self, place: int, summed: bool) -> float:
        """The most that rounding to characters can move a column's value, or its running sum."""
        weights = self._basis.cumsum(axis=1) if summed else self._basis
        return float(np.abs(weights).sum(axis=0).max() / (2 * self.scale[place]))

    def decode(self, ids: Any) -> str:
        chunk = self._decode([ids])[0, : len(self._basis)]
        coefficients = self._basis @ chunk * self.scale
        if np.abs(coefficients).max() > -MIN_TOKEN:
            message = "a generated chunk goes far beyond the training data, and is clipped"
            warnings.warn(message, MotionPieceWarning, stacklevel=2)
            coefficients = self._basis @ np.clip(chunk, -self._largest, self._largest) * self.scale
        codes = np.rint(coefficients).astype(np.int64) - MIN_TOKEN
        return "".join(map(chr, codes.ravel().tolist()))
