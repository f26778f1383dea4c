"""A part, which is one file of an encoded folder, and the receipt that describes it."""

from __future__ import annotations

import math
import zlib
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from motionpiece.cells.arguments import whole
from motionpiece.datasets import Skipped
from motionpiece.errors import FormatError
from motionpiece.storage import Location, one_line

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


def part_name(number: int, file_format: str) -> str:
    return f"part-{number:05d}.{file_format}"


def write_table(file: Location, table: Any) -> tuple[int, int]:
    """Writes Parquet or Arrow, by the file's ending. Returns the size and the CRC-32."""
    sink = pa.BufferOutputStream()
    if file.name.endswith(".arrow"):
        with pa.ipc.new_file(sink, table.schema) as writer:
            writer.write_table(table)
    else:
        pq.write_table(table, sink, write_statistics=["dataset", "episode_index"])
    data = memoryview(sink.getvalue())
    file.write_bytes(data)
    return len(data), zlib.crc32(data)


def read_table(folder: Location, receipt: Receipt) -> Any:
    file = folder / receipt.name
    data = file.read_bytes()
    if (len(data), zlib.crc32(data)) != (receipt.bytes, receipt.crc32):
        raise FormatError(
            f"{file} is not the file that the manifest lists; delete it and encode again"
        )
    try:
        if file.name.endswith(".arrow"):
            table = pa.ipc.open_file(data).read_all()
        else:
            table = pq.ParquetFile(pa.BufferReader(data)).read()
        table.validate(full=True)
    except (pa.ArrowException, OSError) as error:
        raise FormatError(f"{file} is damaged: {one_line(error)}") from None
    return table
