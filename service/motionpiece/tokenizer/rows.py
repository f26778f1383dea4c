"""Rows of ids as callers hold them, to flat arrays and back."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from motionpiece.cells.arguments import flatten_rows
from motionpiece.errors import MotionPieceError
from motionpiece.tokenizer.padding import Padded, unpad_rows


class Rows(NamedTuple):
    tokens: NDArray[np.int64]
    offsets: NDArray[np.int64]
    batch: tuple[int, ...]  # the shape in which the rows were given; () for one row alone
    unended: NDArray[np.bool_] | None  # by row: does it lack the end token that was added?


def read_rows(
    rows: Any, repair: bool, ends: bool, added_end: int | None, is_batch: bool = False
) -> Rows:
    """`ends` says that rows have an end token of their own, which the decoder looks for.

    A row of format 1 or 2 may have been given an `added_end`. It then stops at the first one.
    `is_batch` says that the caller takes only a list of rows.
    """
    if type(rows) is list and rows and type(rows[0]) is list and added_end is None:
        with suppress(MotionPieceError):
            return Rows(*flatten_rows(rows), (len(rows),), None)
    if not isinstance(rows, Iterable):
        raise MotionPieceError(f"rows must be lists of integer ids, not {rows!r:.60}")
    is_batch |= isinstance(rows, Padded) or getattr(rows, "ndim", 0) > 1
    if isinstance(rows, Padded):
        rows = unpad_rows(*rows)
    rectangular = getattr(rows, "ndim", 0) == 2
    rows = rows.tolist() if hasattr(rows, "tolist") else list(rows)
    if (
        rectangular
        and not ends
        and added_end is None
        and len(rows) > 1
        and [0] in [row[-1:] for row in rows]
    ):
        raise MotionPieceError(
            "a row of this array ends in 0, which may be padding or, in formats 1 and 2, a token; "
            "pass what pad_rows returned, or lists of ids"
        )
    single = (repair or ends) and not is_batch  # An empty list is a policy that said nothing.
    if rows:
        single = isinstance(rows[0], Integral) or getattr(rows[0], "ndim", 1) == 0
    batch: tuple[int, ...] = () if single else (len(rows),)
    try:
        tokens, offsets = flatten_rows([rows] if single else rows)
    except MotionPieceError:
        rows, batch = _unnested(rows)
        tokens, offsets = flatten_rows(rows)
    if added_end is None:
        return Rows(tokens, offsets, batch, None)

    found = np.append(np.flatnonzero(tokens == added_end), len(tokens))
    stops = np.minimum(found[np.searchsorted(found, offsets[:-1])], offsets[1:])
    unended = stops == offsets[1:]
    if unended.any() and not repair:
        raise MotionPieceError(
            f"row {unended.argmax()} lacks the end token {added_end}: it was cut off, or its ids "
            "are shifted"
        )
    kept = np.arange(len(tokens)) < np.repeat(stops, np.diff(offsets))
    return Rows(tokens[kept], np.append(0, np.cumsum(stops - offsets[:-1])), batch, unended)


def _unnested(rows: list[Any]) -> tuple[list[Any], tuple[int, ...]]:
    """The rows of a batch with any number of axes, in order, and the batch's shape."""
    batch = [len(rows)]
    while all(map(_is_list, rows)) and any(len(row) and _is_list(row[0]) for row in rows):
        sizes = sorted({len(row) for row in rows})
        if len(sizes) > 1:
            raise MotionPieceError(f"the lists of rows must have one length, not {sizes}")
        batch += sizes
        rows = [inner for row in rows for inner in row]
    return rows, tuple(batch)


def _is_list(value: Any) -> bool:
    return isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) > 0


def nested(rows: list[Any], batch: Sequence[int]) -> list[Any]:
    """The rows as lists of lists, in the shape of their batch."""
    for axis in range(len(batch) - 1, 0, -1):
        size = batch[axis]
        rows = [rows[n * size : (n + 1) * size] for n in range(math.prod(batch[:axis]))]
    return rows


def by_row(values: Any, batch: tuple[int, ...]) -> Any:
    """What was given for each row of a batch with several axes, with those as one."""
    shape = np.shape(values)
    if len(batch) < 2 or shape[: len(batch)] != batch:
        return values
    return np.reshape(values, (math.prod(batch), *shape[len(batch) :]))
