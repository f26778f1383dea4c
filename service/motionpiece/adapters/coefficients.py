"""Writes a decoded chunk as the text that FAST's BPE would give, for LeRobot's pi0_fast.

That policy never calls `decode`. It takes `ord` of each character that `bpe_tokenizer.decode(ids)`
returns, adds `min_token`, reshapes to (frames, columns), divides by `scale` and applies an inverse
DCT. So we return the characters from which those steps rebuild our chunk.

The division is the one step that is outside LeRobot's `try` and that shows the host's shape. So
`scale` is an array that takes part in it. It raises if the shape is not ours, and it restores what
rounding took, since a character's 20 bits are too few for a column with a long reach.
"""

from __future__ import annotations

import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from motionpiece.errors import MotionPieceError, MotionPieceWarning
from motionpiece.tokenizer.facts import Actions

_LARGEST = sys.maxunicode // 2
MIN_TOKEN = -_LARGEST
_latest = threading.local()  # a thread's latest `exact` and `rounded` values, or its `refusal`


class _Scale(np.ndarray[Any, Any]):
    frames = 0

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        plain = [np.asarray(value) for value in inputs]
        if ufunc is np.divide and inputs[-1] is self and self.frames and plain[0].ndim == 2:
            if plain[0].shape != (self.frames, len(self)):
                raise MotionPieceError(
                    f"the host decodes chunks of the shape {plain[0].shape}, and the export's are "
                    f"{self.frames, len(self)}; export for its chunk size, with its "
                    "n_action_steps as --action-steps"
                )
            if np.array_equal(plain[0], getattr(_latest, "rounded", ())):
                plain[0] = _latest.exact
        return getattr(ufunc, method)(*plain, **options)


class CoefficientText:
    """Stands in for FAST's `bpe_tokenizer`.

    Args:
        decode: a list of rows of ids to (B, H, D). It may raise a RepairError.
        frames: how many leading frames the host expects.
        largest: (D,), the largest magnitude that each column's characters must carry.
        vocab_size: how many ids rows are written with.
    """

    def __init__(
        self, decode: Callable[[Any], Actions], frames: int, largest: Actions, vocab_size: int
    ) -> None:
        self._decode, self._largest, self.vocab_size = decode, largest, vocab_size
        order, time = np.ogrid[:frames, :frames]
        self._basis = np.sqrt((2 - (order == 0)) / frames) * np.cos(
            np.pi * order * (time + 0.5) / frames
        )
        # An orthonormal DCT keeps a column's norm, so no coefficient exceeds largest * √frames.
        # Each column has its own scale: a host that normalizes a constant column divides by its
        # epsilon, which can make that column 1e8 times as large as the others.
        self._scale: Actions = _LARGEST / (largest * np.sqrt(frames))

    @property
    def scale(self) -> Actions:
        """Raises the error of a row that `decode` has just refused.

        LeRobot catches an error in `decode`, and goes on with zeros, which send the robot to its
        mean pose. It reads this next, outside of its `try`, so raising again stops it.
        """
        if (refusal := vars(_latest).pop("refusal", None)) is not None:
            raise refusal
        scale = self._scale.view(_Scale)
        scale.frames = len(self._basis)
        return scale

    def get_vocab_size(self) -> int:
        """RLinf asks this, and takes a row with any higher id for invalid."""
        return self.vocab_size

    def decode(self, ids: Any) -> str:
        _latest.refusal = None
        try:
            chunk = self._decode([ids])[0, : len(self._basis)]
        except MotionPieceError as error:
            _latest.refusal = error
            raise
        exact = written = self._basis @ chunk * self._scale
        if np.abs(exact).max() > _LARGEST:
            message = "a chunk lies too far beyond the training data for LeRobot's characters"
            warnings.warn(message, MotionPieceWarning, stacklevel=2)
            written = self._basis @ np.clip(chunk, -self._largest, self._largest) * self._scale
        _latest.exact, _latest.rounded = exact, np.rint(written).astype(np.int64)
        return "".join(map(chr, (_latest.rounded.ravel() - MIN_TOKEN).tolist()))
