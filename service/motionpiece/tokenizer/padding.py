"""Rows of ids as the rectangular arrays that a training loop takes, and back."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from motionpiece.cells.arguments import flatten_rows, whole
from motionpiece.errors import MotionPieceError


class Padded(NamedTuple):
    """`Tokenizer.decode` takes this whole. It needs the mask only in formats 1 and 2."""

    ids: NDArray[np.int64]
    mask: NDArray[np.bool_]


def pad_rows(
    rows: Iterable[Iterable[int]], max_tokens: int | None = None, pad_id: int = 0
) -> Padded:
    """Returns (B, max_tokens) ids, and a mask that is True on tokens.

    A longer row raises an error, and is never cut. Id 0 is no token, except in formats 1 and 2.
    """
    tokens, offsets = flatten_rows(rows)
    lengths = np.diff(offsets)
    longest = int(lengths.max(initial=0))
    width = longest if max_tokens is None else whole("max_tokens", max_tokens, 0)
    if longest > width:
        raise MotionPieceError(
            f"row {lengths.argmax()} has {longest} tokens, more than max_tokens={width}; "
            "raise max_tokens, or fit with a looser tolerance or with max_tokens"
        )
    mask = np.arange(width) < lengths[:, None]
    ids = np.full(mask.shape, pad_id, np.int64)
    ids[mask] = tokens
    return Padded(ids, mask)


def unpad_rows(ids: ArrayLike, mask: ArrayLike) -> list[list[int]]:
    """The inverse of `pad_rows`."""
    padded, kept = np.asarray(ids), np.asarray(mask, bool)
    if padded.ndim != 2 or padded.shape != kept.shape:
        raise MotionPieceError(f"ids {padded.shape} and mask {kept.shape} must both be (B, N)")
    return [row[keep].tolist() for row, keep in zip(padded, kept, strict=True)]
