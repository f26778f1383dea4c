"""A part, which is one file of an encoded folder, and the receipt that describes it."""

from __future__ import annotations

import math
import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from motionpiece.cells.arguments import whole
from motionpiece.datasets import Skipped
from motionpiece.errors import FormatError, MotionPieceError, StorageError
from motionpiece.storage import Location, StoreUnavailableError, one_line

FILE_FORMATS = ("parquet", "arrow")


@dataclass(frozen=True)
class Receipt:
    """The record of a finished part: enough to check the file, and to report without reading it."""

    name: str
    dataset: str
    bytes: int
    crc32: int
    rows: int
    tokens: int
    longest: int  # the most tokens in a row
    largest_errors: list[float]  # by column of the dataset
    skipped: list[Skipped] = field(default_factory=list)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Receipt:
        counts = ("bytes", "crc32", "rows", "tokens", "longest")
        size, crc32, rows, tokens, longest = (whole(n, stored[n], 0, 2**62) for n in counts)
        errors = [float(error) for error in stored["largest_errors"]]
        if not all(0 <= error < math.inf for error in errors):
            raise ValueError("largest_errors must be finite and not negative")
        skipped = [Skipped(**item) for item in stored["skipped"]]
        name, dataset = str(stored["name"]), str(stored["dataset"])
        return cls(name, dataset, size, crc32, rows, tokens, longest, errors, skipped)


def checked_format(file_format: str) -> str:
    if file_format not in FILE_FORMATS:
        raise MotionPieceError(f"the format must be one of {FILE_FORMATS}, not {file_format!r}")
    return file_format


def part_name(number: int, file_format: str) -> str:
    return f"part-{number:05d}.{file_format}"


def serialized(name: str, table: Any) -> memoryview:
    """Parquet or Arrow, by the name's ending."""
    sink = pa.BufferOutputStream()
    if name.endswith(".arrow"):
        with pa.ipc.new_file(sink, table.schema) as writer:
            writer.write_table(table)
    else:
        pq.write_table(table, sink, write_statistics=["dataset", "episode_index"])
    return memoryview(sink.getvalue())


def read_file(file: Location, limit: int | None = None) -> bytes:
    """A file of a folder. One that is gone or unreadable is damage; a failing store is not."""
    try:
        return file.read_bytes(limit)
    except StorageError as error:
        if isinstance(error, StoreUnavailableError) or (not file.is_local and file.exists()):
            raise
        raise FormatError(str(error)) from None


def read_table(folder: Location, receipt: Receipt) -> Any:
    """A part's rows. Raises a FormatError unless its bytes and counts are those of the receipt."""
    file = folder / receipt.name
    data = read_file(file)
    if (len(data), zlib.crc32(data)) != (receipt.bytes, receipt.crc32):
        raise FormatError(
            f"{file} is not the file that the manifest lists; run the command that wrote it again"
        )
    table = _parsed(file, data)
    found, stated = {"rows": len(table)}, {"rows": receipt.rows}
    if "tokens" in table.column_names and pa.types.is_list(table["tokens"].type):
        lengths = np.diff(table["tokens"].combine_chunks().offsets)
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
