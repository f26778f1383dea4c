"""Reads a model's logits and targets from files, a few megabytes at a time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from motionpiece.datasets import arrays
from motionpiece.datasets.readers import open_reader
from motionpiece.datasets.readers.protocol import Reader
from motionpiece.datasets.tables import TableFile
from motionpiece.errors import DatasetError
from motionpiece.shell import some
from motionpiece.storage import Location, one_line

_VALUES_PER_BATCH = 2**22
_ANY_ROWS = 2**62  # Only the values limit a batch.


@dataclass(frozen=True)
class FileSlice:
    """The rows of a file that one task scores: some of its groups (see `Reader`)."""

    file: Location
    groups: range

    def __str__(self) -> str:
        return f"{self.file}, groups {self.groups[0]} to {self.groups[-1]}"


@dataclass(frozen=True, eq=False)
class Predictions:
    """One entry per predicted token. A stored row holds one, or a sequence of them."""

    logits: NDArray[Any]  # (N, V)
    targets: NDArray[Any]  # (N,) ids or (N, V) weights
    rows: NDArray[np.intp]  # (N,), the stored row of each, counted within the batch


class BadRowError(DatasetError):
    """A bad row, numbered within its batch. The caller adds the file and the row's place in it."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = int(row), problem


def plan_slices(file: Location, logits: str, target: str, slice_bytes: int) -> list[FileSlice]:
    """Checks the file's columns, and cuts it into slices of about `slice_bytes`."""
    with TableFile(file) as table:
        _check_columns(file, table.schema, logits, target)
    with _opened(file) as reader:
        count, size = reader.group_count, reader.size
    step = max(1, count * slice_bytes // size)
    return [FileSlice(file, range(n, min(n + step, count))) for n in range(0, count, step)]


def read_batches(file_slice: FileSlice, logits: str, target: str) -> Iterator[Any]:
    with _opened(file_slice.file) as reader:
        yield from reader.batches([logits, target], file_slice.groups, _ANY_ROWS, _VALUES_PER_BATCH)


def rows_before(file_slice: FileSlice, target: str) -> int:
    """The number of the slice's first row. For errors only: it may read all earlier rows."""
    with _opened(file_slice.file) as reader:
        earlier = range(file_slice.groups.start)
        if reader.group_rows is not None:
            return sum(reader.group_rows[group] for group in earlier)
        return sum(map(len, reader.batches([target], earlier, _ANY_ROWS, _VALUES_PER_BATCH)))


def to_predictions(logits: Any, targets: Any) -> Predictions:
    """Two columns of a batch as arrays. Raises a BadRowError where their shapes do not fit."""
    rows = np.arange(len(logits))
    if _depth(logits.type) == 2:
        logits, steps = _unnest(logits, rows, "logits")
        targets, target_steps = _unnest(targets, rows, "target")
        refuse(steps != target_steps, rows, "the logits and the target differ in length")
        rows = rows.repeat(steps)
    scores = _matrix(logits, rows, "logits")
    if not arrays.is_list(targets.type):
        refuse(arrays.to_numpy(targets.is_null()), rows, "the target is null")
        return Predictions(scores, arrays.to_numpy(targets), rows)
    weights = _matrix(targets, rows, "target")
    if weights.shape != scores.shape:
        problem = f"the target has {weights.shape[1]} weights for {scores.shape[1]} logits"
        raise BadRowError(rows[0], problem)
    return Predictions(scores, weights, rows)


def _depth(kind: Any) -> int:
    return 1 + _depth(arrays.plain_type(kind).value_type) if arrays.is_list(kind) else 0


def _element(kind: Any) -> Any:
    plain = arrays.plain_type(kind)
    return _element(plain.value_type) if arrays.is_list(kind) else plain


def _check_columns(file: Location, schema: Any, logits: str, target: str) -> None:
    for name, option in ((logits, "--logits-column"), (target, "--target-column")):
        if schema.names.count(name) != 1:
            raise DatasetError(
                f"{file} has no single column {name!r}; choose with {option} from: "
                f"{some(schema.names, 30)}"
            )
    scores, labels = schema.field(logits).type, schema.field(target).type
    if _depth(scores) not in (1, 2) or not pa.types.is_floating(_element(scores)):
        raise DatasetError(
            f"{file}: {logits!r} must hold lists of floats, or lists of such lists, not {scores}"
        )
    is_whole = pa.types.is_integer(_element(labels))
    are_ids = _depth(labels) == _depth(scores) - 1 and is_whole
    is_number = is_whole or pa.types.is_floating(_element(labels))
    if not are_ids and not (_depth(labels) == _depth(scores) and is_number):
        raise DatasetError(
            f"{file}: {target!r} must hold an integer id or a list of weights for each list of "
            f"logits, not {labels}"
        )


def refuse(bad: NDArray[np.bool_], rows: NDArray[np.intp], problem: str) -> None:
    if bad.any():
        raise BadRowError(rows[bad.argmax()], problem)


def _unnest(column: Any, rows: NDArray[np.intp], name: str) -> tuple[Any, NDArray[np.int64]]:
    lengths = arrays.row_lengths(column)
    refuse(lengths == arrays.NULL_ROW, rows, f"there is a null for the {name}")
    plain = column.storage if isinstance(column, pa.ExtensionArray) else column
    return plain.flatten(), lengths


def _matrix(column: Any, rows: NDArray[np.intp], name: str) -> NDArray[Any]:
    values, lengths = _unnest(column, rows, name)
    width = int(lengths[0]) if len(lengths) else 1
    refuse(lengths == 0, rows, f"there is an empty list for the {name}")
    if len(odd := np.flatnonzero(lengths != width)):
        problem = f"the length of the {name} is {lengths[odd[0]]}, and {width} just before"
        raise BadRowError(rows[odd[0]], problem)
    return arrays.to_numpy(values).reshape(len(lengths), width)


@contextmanager
def _opened(file: Location) -> Iterator[Reader]:
    try:
        with closing(open_reader(file)[1]) as reader:
            yield reader
    except (OSError, pa.ArrowException) as error:
        raise DatasetError(f"cannot read {file}: {one_line(error)}") from None
