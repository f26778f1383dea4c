"""A part, which is one file of an encoded folder, and the receipt that describes it."""

from __future__ import annotations

import math
import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from motionpiece.cells.arguments import whole
from motionpiece.datasets import Skipped
from motionpiece.errors import FormatError, MotionPieceError, StorageError
from motionpiece.quantize.arrays import Indices
from motionpiece.storage import Location, StoreUnavailableError, one_line

FILE_FORMATS = ("parquet", "arrow")
# `decode` writes a part that is too large for memory in pieces, and numbers all but the first.
PART_NAME = re.compile(rf"part-(\d{{5,9}})(_\d{{5}})?\.({'|'.join(FILE_FORMATS)})")

Run = tuple[str, int, int, int]
"""Episodes with consecutive ids: their file, how often each id came before, and the two ends."""


@dataclass(frozen=True)
class Receipt:
    """The record of a finished part: enough to check the file, and to report without reading it.

    Manifests before format 3 lack the last five fields.
    """

    name: str
    dataset: str
    bytes: int = 0
    crc32: int = 0
    rows: int = 0
    tokens: int = 0
    longest: int = 0  # The most tokens in a row.
    largest_errors: list[float] = field(default_factory=list)  # By column of the dataset.
    skipped: list[Skipped] = field(default_factory=list)
    episodes: list[Run] = field(default_factory=list)
    frames: tuple[int, ...] = ()  # Of one long episode, the range in which the part's chunks start.
    files: str = ""  # A hash of the episodes' files, which shows at no cost that nothing changed.
    values: str = ""  # A hash of what was read from them, which decides if the files did change.
    gaps: int = 0  # The places in its episodes where frames were dropped, and chunks end.

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Receipt:
        counts = ("bytes", "crc32", "rows", "tokens", "longest")
        size, crc32, rows, tokens, longest = (whole(n, stored[n], 0, 2**62) for n in counts)
        errors = [float(error) for error in stored["largest_errors"]]
        if not all(0 <= error < math.inf for error in errors):
            raise ValueError("largest_errors must be finite and not negative")
        return cls(
            *(str(stored["name"]), str(stored["dataset"]), size, crc32, rows, tokens, longest),
            errors,
            [Skipped(**item) for item in stored["skipped"]],
            [(str(f), int(n), int(a), int(b)) for f, n, a, b in stored.get("episodes", ())],
            tuple(map(int, stored.get("frames", ()))),
            str(stored.get("files", "")),
            str(stored.get("values", "")),
            whole("gaps", stored.get("gaps", 0), 0, 2**62),
        )

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "skipped": list(map(vars, self.skipped))}


def checked_format(file_format: str) -> str:
    if file_format not in FILE_FORMATS:
        raise MotionPieceError(f"the format must be one of {FILE_FORMATS}, not {file_format!r}")
    return file_format


def part_name(number: int, file_format: str) -> str:
    return f"part-{number:05d}.{file_format}"


def part_number(name: str) -> int:
    return int(re.split(r"\D+", name)[1])


def serialized(file_format: str, schema: Any, tables: Iterable[Any]) -> memoryview:
    """Returns one file with all these tables. Equal tables give equal bytes."""
    sink = pa.BufferOutputStream()
    if file_format == "arrow":
        writer = pa.ipc.new_file(sink, schema)
    else:
        writer = pq.ParquetWriter(sink, schema, write_statistics=["dataset", "episode_index"])
    with writer:
        for table in filter(len, tables):
            # Without a copy, the bytes would show how a column was cut into chunks and slices.
            whole_columns = [pa.concat_arrays(table[name].chunks) for name in schema.names]
            writer.write_table(pa.table(whole_columns, schema=schema))
    return memoryview(sink.getvalue())


def flat(lists: Any) -> tuple[Any, Indices]:
    """Returns the values of a column of lists, and where each list starts among them."""
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    return pc.list_flatten(lists), np.append(0, np.cumsum(lengths, dtype=np.int64))


def as_lists(values: Any, starts: Indices) -> Any:
    return pa.ListArray.from_arrays(pa.array(starts).cast(pa.int32()), values)


def as_rows(matrix: Any) -> Any:
    """Returns a list for each row of a NumPy matrix, without copying the values."""
    return as_lists(matrix.ravel(), np.arange(len(matrix) + 1) * matrix.shape[1])


def read_file(file: Location) -> bytes:
    """A file of a folder. One that is gone or unreadable is damage; a failing store is not."""
    try:
        return file.read_bytes()
    except StorageError as error:
        if isinstance(error, StoreUnavailableError) or (not file.is_local and file.exists()):
            raise
        raise FormatError(str(error)) from None


def read_part(folder: Location, receipt: Receipt) -> bytes:
    """Raises a FormatError unless the part's bytes are those of the receipt."""
    file = folder / receipt.name
    data = read_file(file)
    if (len(data), zlib.crc32(data)) != (receipt.bytes, receipt.crc32):
        raise FormatError(
            f"{file} is not the file that the manifest lists; run the command that wrote it again"
        )
    return data


def read_table(folder: Location, receipt: Receipt) -> Any:
    """Raises a FormatError unless the part's bytes and counts are those of the receipt."""
    file = folder / receipt.name
    table = _parsed(file, read_part(folder, receipt))
    found, stated = {"rows": len(table)}, {"rows": receipt.rows}
    if "tokens" in table.column_names and pa.types.is_list(table["tokens"].type):
        lengths = np.diff(flat(table["tokens"])[1])
        found |= {"tokens": int(lengths.sum()), "tokens in a row": int(lengths.max(initial=0))}
        stated |= {"tokens": receipt.tokens, "tokens in a row": receipt.longest}
    for what, count in found.items():
        if count != stated[what]:
            raise FormatError(
                f"{file} has {count:,} {what}, and the manifest says {stated[what]:,}"
            )
    return table


def has_our_columns(file: Location) -> bool | None:
    """Whether a file is a table such as encode and decode write; None if it is no table at all."""
    try:
        return "valid_frames" in _parsed(file, read_file(file)).column_names
    except FormatError:
        return None


def _parsed(file: Location, data: bytes) -> Any:
    try:
        if file.name.endswith(".arrow"):
            table = pa.ipc.open_file(data).read_all()
        else:
            table = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
        table.validate(full=True)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise FormatError(f"{file} is damaged: {one_line(error)}") from None
    return table
