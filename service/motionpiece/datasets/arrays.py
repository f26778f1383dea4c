"""Between Arrow columns and NumPy arrays, without a Python object per row."""

from __future__ import annotations

import hashlib
import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

# An episode id that is text is replaced by a hash below this, so it cannot equal a numeric id.
TEXT_ID_CEILING = -(1 << 62)
NULL_ROW = -1  # The length that `row_lengths` gives a null.


def plain_type(kind: Any) -> Any:
    """The type under any extension or dictionary encoding."""
    if isinstance(kind, pa.BaseExtensionType):
        return plain_type(kind.storage_type)
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def is_list(kind: Any) -> bool:
    return isinstance(plain_type(kind), pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_text(kind: Any) -> bool:
    return plain_type(kind) in (pa.string(), pa.large_string(), pa.string_view())


def number_type(kind: Any) -> np.dtype[Any] | None:
    """The type of a column of numbers or of lists of numbers, however nested, else None."""
    kind = plain_type(kind)
    if is_list(kind):
        return number_type(kind.value_type)
    if pa.types.is_floating(kind):
        return np.dtype(f"f{kind.bit_width // 8}")
    if pa.types.is_integer(kind):
        return np.dtype(f"{'i' if pa.types.is_signed_integer(kind) else 'u'}{kind.bit_width // 8}")
    return np.dtype(bool) if pa.types.is_boolean(kind) else None


def is_nested(kind: Any) -> bool:
    """Whether the column holds lists of lists."""
    return is_list(kind) and is_list(plain_type(kind).value_type)


def tensor_shape(kind: Any) -> tuple[int, ...]:
    """The shape that a tensor type, Arrow's or Ray's, gives each row. Else empty."""
    shape = tuple(getattr(kind, "shape", None) or ())
    return shape if all(isinstance(size, int) for size in shape) else ()


def from_numpy(values: NDArray[Any]) -> Any:
    """A column with a row for each entry of the first axis. Further axes become lists."""
    if values.dtype.kind in "SU":
        return pa.array(values.tolist()).cast(pa.string())
    dtype = np.float64 if values.dtype.itemsize > 8 else values.dtype.newbyteorder("=")
    array = pa.array(np.ascontiguousarray(values, dtype).ravel())
    for axis in reversed(range(1, values.ndim)):
        offsets = np.arange(math.prod(values.shape[:axis]) + 1) * values.shape[axis]
        array = pa.LargeListArray.from_arrays(offsets, array)
    return array


def _plain(array: Any) -> Any:
    if isinstance(array, pa.ExtensionArray):
        return _plain(array.storage)
    return array.dictionary_decode() if isinstance(array, pa.DictionaryArray) else array


def to_numpy(array: Any) -> NDArray[Any]:
    """A column of numbers, with NaN for null."""
    if array.null_count:
        array = array.cast(pa.float64(), safe=False)
    return np.asarray(array.to_numpy(zero_copy_only=False))


def row_lengths(array: Any) -> NDArray[np.int64]:
    """How many values each row has, or NULL_ROW."""
    array = _plain(array)
    if not is_list(array.type):
        return np.ones(len(array), np.int64)
    lengths = pc.list_value_length(array)
    return to_numpy(lengths.fill_null(NULL_ROW) if lengths.null_count else lengths).astype(np.int64)


def flattened(array: Any) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """All numbers of a column, and how many of them each row has, or NULL_ROW."""
    array = _plain(array)
    lengths = row_lengths(array)
    if not is_nested(array.type):
        return to_numpy(array.flatten() if is_list(array.type) else array), lengths
    values, inner = flattened(array.flatten())
    totals = np.append(0, np.cumsum(np.maximum(inner, 0)))
    counts = np.diff(totals[np.append(0, np.cumsum(np.maximum(lengths, 0)))])
    return values, np.where(lengths == NULL_ROW, NULL_ROW, counts)


def to_matrix(array: Any, width: int) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """The column as (rows, width), and each row's length. Rows of another length are left NaN."""
    values, lengths = flattened(array)
    regular = lengths == width
    if regular.all():
        return values.reshape(len(array), width), lengths
    matrix = np.full((len(array), width), np.nan)
    matrix[regular] = values[np.repeat(regular, np.maximum(lengths, 0))].reshape(-1, width)
    return matrix, lengths


def _scalars(array: Any) -> Any:
    """Unwraps lists of one value, which is how some writers store a feature of shape [1]."""
    array = _plain(array)
    return array.flatten() if is_list(array.type) and (row_lengths(array) == 1).all() else array


def to_integers(array: Any, first_row: int = 0) -> NDArray[np.int64]:
    """A column of episode ids or frame numbers as integers.

    A ValueError's message is worded to follow the column's name, as in "is null in row 3".
    """
    array = _scalars(array)
    if array.null_count:
        raise ValueError(f"is null in row {first_row + pc.index(array.is_null(), True).as_py()}")
    if is_text(array.type):
        encoded = array.cast(pa.large_string()).dictionary_encode()
        keys = np.array([_text_key(text) for text in encoded.dictionary.to_pylist()], np.int64)
        return np.asarray(keys[to_numpy(encoded.indices)])
    try:
        return to_numpy(array.cast(pa.int64()))
    except pa.ArrowException:
        raise ValueError(f"holds {array.type} values that are not whole numbers") from None


def text_at(array: Any, rows: NDArray[np.intp]) -> list[str] | None:
    """Some rows of a column of episode ids, if it holds text."""
    array = _scalars(array)
    return (
        list(array.cast(pa.large_string()).take(rows).to_pylist()) if is_text(array.type) else None
    )


def _text_key(text: str) -> int:
    if text.isdecimal() and len(text) <= 18:
        return int(text)
    return TEXT_ID_CEILING - 1 - (int(hashlib.sha256(text.encode()).hexdigest()[:16], 16) >> 3)


def to_seconds(array: Any) -> NDArray[np.float64]:
    """Timestamps in seconds, with NaN where there is none. Bare numbers are taken as they are."""
    array = _scalars(array)
    if isinstance(array.type, pa.TimestampType | pa.DurationType):
        ticks = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}[array.type.unit]
        return to_numpy(array.cast(pa.int64())).astype(np.float64) / ticks
    if is_list(array.type) or number_type(array.type) is None:
        return np.full(len(array), np.nan)
    return to_numpy(array).astype(np.float64)
