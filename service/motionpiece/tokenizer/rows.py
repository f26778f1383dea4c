"""What `decode` takes for rows of ids, as flat arrays."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from motionpiece.cells.arguments import flatten_rows
from motionpiece.errors import MotionPieceError, MotionPieceWarning
from motionpiece.tokenizer.padding import Padded, unpad_rows


class Rows(NamedTuple):
    tokens: NDArray[np.int64]
    offsets: NDArray[np.int64]
    single: bool  # was one row given, and not a list of them?
    unended: NDArray[np.bool_]  # by row: does it lack the end token that it should have?


def read_rows(rows: Any, repair: bool, end_token: int | None) -> Rows:
    """With an `end_token`, a row stops at the first one."""
    if not isinstance(rows, Iterable):
        raise MotionPieceError(f"rows must be lists of integer ids, not {rows!r:.60}")
    if isinstance(rows, Padded):
        rows = unpad_rows(*rows)
    rectangular = getattr(rows, "ndim", 0) == 2
    rows = rows.tolist() if hasattr(rows, "tolist") else list(rows)
    if rectangular and end_token is None and len(rows) > 1 and [0] in [row[-1:] for row in rows]:
        message = (
            "a row of this array ends in 0, which is a real token; if it is padding, pass what "
            "pad_rows returned, or unpad_rows(ids, mask)"
        )
        warnings.warn(message, MotionPieceWarning, stacklevel=3)
    single = repair  # an empty list is then a policy that said nothing
    if rows:
        single = isinstance(rows[0], Integral) or getattr(rows[0], "ndim", 1) == 0
    tokens, offsets = flatten_rows([rows] if single else rows)
    if end_token is None:
        return Rows(tokens, offsets, single, np.zeros(len(offsets) - 1, bool))

    ends = np.append(np.flatnonzero(tokens == end_token), len(tokens))
    stops = np.minimum(ends[np.searchsorted(ends, offsets[:-1])], offsets[1:])
    unended = stops == offsets[1:]
    if unended.any() and not repair:
        raise MotionPieceError(
            f"row {unended.argmax()} lacks the end token {end_token}: it was cut off, or its ids "
            "are shifted"
        )
    kept = np.arange(len(tokens)) < np.repeat(stops, np.diff(offsets))
    return Rows(tokens[kept], np.append(0, np.cumsum(stops - offsets[:-1])), single, unended)
