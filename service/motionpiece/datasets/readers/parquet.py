"""Parquet files. Only the columns that are asked for are fetched and decoded."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow.parquet as pq

from motionpiece.datasets.readers.protocol import BadFileError, rows_per_batch
from motionpiece.datasets.readers.stored import StoredFile

_MAGIC = b"PAR1"
_BLOCK_BYTES = 4 << 20


def recognizes(file: StoredFile) -> bool:
    return file.head.startswith(_MAGIC)


class ParquetReader:
    """A `Reader` whose groups are the file's row groups."""

    def __init__(self, file: StoredFile) -> None:
        self._file, self.size = file, file.size
        self.signature = file.signature(_footer_range(file))
        # Without a buffer size, a row group's whole column is fetched before its first batch.
        self._parquet = pq.ParquetFile(file.stream, buffer_size=1 << 20, pre_buffer=False)
        self._footer = self._parquet.metadata
        self.schema = self._parquet.schema_arrow
        self.group_count: int = self._footer.num_row_groups
        self.group_rows: Sequence[int] | None = [
            self._footer.row_group(group).num_rows for group in range(self.group_count)
        ]

    def batches(
        self, columns: Sequence[str], groups: range, max_rows: int, max_values: int | None = None
    ) -> Iterator[Any]:
        if max_values is None:
            yield from self._decode(columns, groups, max_rows)
            return
        for group in groups:
            stated = self._footer.row_group(group)
            values = max(stated.column(i).num_values for i in range(stated.num_columns))
            size = rows_per_batch(stated.num_rows, values, max_rows, max_values)
            yield from self._decode(columns, [group], size)

    def stored_bytes(self, columns: Sequence[str]) -> Iterator[bytes]:
        """The columns' pages as they are stored, which is quicker than decoding them."""
        prefixes = tuple(f"{name}." for name in columns)
        schema = self._footer.schema
        leaves = [i for i in range(len(schema)) if f"{schema.column(i).path}.".startswith(prefixes)]
        for group in range(self.group_count):
            for chunk in map(self._footer.row_group(group).column, leaves):
                pages = (chunk.dictionary_page_offset, chunk.data_page_offset)
                start = min(filter(None, pages), default=self.size)
                stop = min(start + chunk.total_compressed_size, self.size)
                for offset in range(start, stop, _BLOCK_BYTES):
                    yield self._file.stream.read_at(min(_BLOCK_BYTES, stop - offset), offset)

    def close(self) -> None:
        self._file.close()

    def _decode(self, columns: Sequence[str], groups: Sequence[int], size: int) -> Any:
        return self._parquet.iter_batches(size, groups, list(columns), use_threads=False)


def _footer_range(file: StoredFile) -> tuple[int, int]:
    """The footer's offset and length. The file ends with its length and the magic bytes."""
    tail = file.stream.read_at(min(file.size, 8), max(file.size - 8, 0))
    length = int.from_bytes(tail[:4], "little") + 8
    if tail[4:] != _MAGIC or length > file.size:
        raise BadFileError(file.location, "the file is truncated: it has no Parquet footer")
    return file.size - length, length
