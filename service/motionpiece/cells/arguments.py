"""Checks what callers pass, and puts it in the form that the native core takes."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from motionpiece import _native
from motionpiece.errors import MotionPieceError

MAX_THREADS = 4096


def whole(name: str, value: Any, lowest: int = -(2**31), highest: int = 2**31 - 1) -> int:
    """`value` as an int from `lowest` to `highest`."""
    try:
        number = operator.index(value)
    except TypeError:
        raise MotionPieceError(f"{name} must be a whole number, not {value!r:.60}") from None
    if number < lowest:
        raise MotionPieceError(f"{name} must be at least {lowest:,}, not {number:,}")
    if number > highest:
        raise MotionPieceError(f"{name} can be at most {highest:,}, not {number:,}")
    return number


def thread_count(threads: Any) -> int:
    return whole("threads", threads, 1, MAX_THREADS)


def wholes(name: str, values: Any) -> list[int]:
    if not isinstance(values, (tuple, list, Iterable)):  # The first two are quick to tell.
        raise MotionPieceError(f"{name} must be a list of whole numbers, not {values!r:.60}")
    each = f"each of {name}"
    return [v if type(v) is int and abs(v) < 2**31 else whole(each, v) for v in values]


def cell_array(cells: ArrayLike) -> NDArray[np.signedinteger[Any]]:
    """Cells as contiguous int32 or int64, copied only if they are neither."""
    array = np.asarray(cells)
    if array.dtype.kind not in "iu":
        raise MotionPieceError(f"cells must be integers, not {array.dtype}")
    if array.dtype == np.uint64:  # its largest value would wrap to -1, which means inactive
        array = np.minimum(array, np.uint64(2**62))
    return np.ascontiguousarray(array, np.int32 if np.can_cast(array.dtype, np.int32) else np.int64)


def flatten_rows(rows: Any) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Rows of ids as (tokens, offsets)."""
    try:
        return _native.flatten(rows.tolist() if hasattr(rows, "tolist") else rows)
    except TypeError as error:
        raise MotionPieceError(f"rows must be lists of integer ids: {error}") from None


def id_array(name: str, values: ArrayLike) -> NDArray[np.int64]:
    array = np.asarray(values)
    if array.size and array.dtype.kind not in "iu":
        raise MotionPieceError(f"{name} must be integers, not {array.dtype}")
    return np.ascontiguousarray(array, np.int64)
