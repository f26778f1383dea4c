"""Arrow IPC, in its file form (Feather) and its stream form (Hugging Face `save_to_disk`)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from motionpiece.datasets.arrays import number_type
from motionpiece.datasets.readers.protocol import rows_per_batch
from motionpiece.datasets.readers.stored import StoredFile

_FILE_MAGIC, _STREAM_MAGIC = b"ARROW1", b"\xff\xff\xff\xff"
_BYTES_PER_VALUE = 4  # An estimate, to size batches.


def recognizes(file: StoredFile) -> bool:
    return file.head.startswith((_FILE_MAGIC, _STREAM_MAGIC))


class ArrowReader:
    """A `Reader` whose groups are a file's record batches. A stream is one group."""

    def __init__(self, file: StoredFile) -> None:
        self._file, self.size, self.signature = file, file.size, file.signature()
        self._is_stream = file.head.startswith(_STREAM_MAGIC)
        # A record batch can be as large as the file, and cannot be read a few rows at a time.
        file.map_if_large()
        opened = self._open(None)
        self.schema = opened.schema
        self.group_count: int = 1 if self._is_stream else opened.num_record_batches
        self.group_rows: Sequence[int] | None = None

    def batches(
        self, columns: Sequence[str], groups: range, max_rows: int, max_values: int | None = None
    ) -> Iterator[Any]:
        if not groups:
            return
        # Picking fields can copy a whole record batch, which would defeat a limit on values.
        opened = self._open(self._fields(columns) if max_values is None else None)
        for batch in opened if self._is_stream else map(opened.get_batch, groups):
            stored = 0 if max_values is None else max(batch[name].nbytes for name in columns)
            size = rows_per_batch(batch.num_rows, stored // _BYTES_PER_VALUE, max_rows, max_values)
            for offset in range(0, batch.num_rows, size):
                yield batch.slice(offset, size)

    def close(self) -> None:
        self._file.close()

    def _fields(self, columns: Sequence[str]) -> list[int] | None:
        """The numbers of the fields to decode, or None for all."""
        if not self._is_stream and isinstance(self._file.stream, pa.MemoryMappedFile):
            # From a mapped file, pyarrow copies a batch to pick fields from it. That is only worth
            # it if it leaves out something large, such as images.
            others = (field.type for field in self.schema if field.name not in columns)
            if all(number_type(kind) is not None for kind in others):
                return None
        return sorted(map(self.schema.get_field_index, columns))

    def _open(self, fields: list[int] | None) -> Any:
        options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
        self._file.stream.seek(0)
        opener = pa.ipc.open_stream if self._is_stream else pa.ipc.open_file
        return opener(self._file.stream, options=options)
