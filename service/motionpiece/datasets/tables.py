"""Reading row ranges of a Parquet or Arrow IPC file in batches of bounded size."""

from __future__ import annotations

import atexit
import hashlib
import os
import threading
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from motionpiece.datasets.arrays import number_type
from motionpiece.errors import DatasetError, MotionPieceError, StorageError
from motionpiece.storage import Location, one_line

BATCH_ROWS = 65_536
SMALL_FILE_BYTES = 4 << 20  # Fetched in one request and hashed whole.
_SAMPLES, _SAMPLE_BYTES = 8, 16 << 10
_NO_END = 1 << 62
_MAX_PARKED = 4


class BadFileError(DatasetError):
    """A file that no second try will read, so that --skip-bad may leave it out."""

    def __init__(self, file: Location, reason: str) -> None:
        super().__init__(file, reason)
        self.file, self.reason = file, reason

    def __str__(self) -> str:
        return f"{self.file}: {self.reason}"


class TableFile:
    """An open file. `signature` identifies its content; `kind` is "Parquet" or "Arrow"."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self._columns: tuple[str, ...] = ()
        self._batches: Iterator[Any] = iter(())
        self._pending: Any = None  # Rows from `_position` on that are decoded but not handed out.
        self._position = self._end = 0
        with self._reading():
            self._source = location.open_input()
            try:
                self._open()
            except BaseException:
                self._source.close()
                raise

    def __enter__(self) -> TableFile:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._batches, self._pending = iter(()), None
        self._source.close()

    def rows(
        self, columns: Sequence[str], start: int = 0, stop: int = _NO_END
    ) -> Iterator[tuple[int, Any]]:
        """The rows from `start` to `stop`, as (number of the first row, record batch)."""
        stop = min(stop, self._group_starts[-1])
        with self._reading():
            while start < stop:
                if not self._continues_to(columns, start):
                    self._restart(columns, start, stop)
                if self._pending is None:
                    self._pending = next(self._batches, None)
                    if self._pending is None:
                        return
                batch, first = self._pending, self._position
                used = min(batch.num_rows, stop - first)
                self._pending = batch.slice(used) if used < batch.num_rows else None
                self._position += used
                if self._position > start:
                    yield start, batch.slice(start - first, self._position - start)
                    start = self._position

    def _open(self) -> None:
        self.size: int = self._source.size()
        if self.size == 0:
            raise BadFileError(self.location, "the file is empty")
        if self.size <= SMALL_FILE_BYTES:
            with self._source as whole:
                self._source = pa.BufferReader(whole.read_buffer(self.size))
        head = self._source.read_at(min(self.size, 32), 0)
        if head.startswith(b"version https://git-lfs"):
            raise BadFileError(self.location, "a Git LFS pointer, not data; run `git lfs pull`")
        if not head.startswith((b"PAR1", b"ARROW1", b"\xff\xff\xff\xff")):
            raise BadFileError(self.location, "not a Parquet or Arrow IPC file")
        self.kind = "Parquet" if head.startswith(b"PAR1") else "Arrow"
        self._is_stream = head.startswith(b"\xff")
        self.signature = self._sign()
        if self.kind == "Parquet":
            # Without a buffer size, a row group's whole column is fetched before its first batch.
            self._parquet = pq.ParquetFile(self._source, buffer_size=1 << 20, pre_buffer=False)
            self.schema = self._parquet.schema_arrow
            footer = self._parquet.metadata
            sizes = (footer.row_group(group).num_rows for group in range(footer.num_row_groups))
            self._group_starts = [0, *accumulate(sizes)]
            return
        if self.location.is_local and self.size > SMALL_FILE_BYTES:
            # Mapped, a record batch of any size costs only the pages that are touched.
            self._source.close()
            self._source = pa.memory_map(self.location.path)
        self.schema = self._open_arrow(None).schema
        self._group_starts = [0, _NO_END]

    def _sign(self) -> str:
        """A hash of a small file, or of a large one's footer and evenly spaced samples."""
        ranges = [(0, self.size)]
        if self.size > SMALL_FILE_BYTES:
            last = self.size - _SAMPLE_BYTES
            ranges = [(last * i // (_SAMPLES - 1), _SAMPLE_BYTES) for i in range(_SAMPLES)]
        if self.kind == "Parquet":
            tail = self._source.read_at(min(self.size, 8), max(self.size - 8, 0))
            footer = int.from_bytes(tail[:4], "little") + 8
            if tail[4:] != b"PAR1" or footer > self.size:
                raise BadFileError(self.location, "the file is truncated: it has no Parquet footer")
            ranges.append((self.size - footer, footer))
        digest = hashlib.sha256()
        for offset, length in ranges:
            digest.update(self._source.read_at(length, offset))
        return f"{self.size}-{digest.hexdigest()[:32]}"

    def _open_arrow(self, columns: Sequence[str] | None) -> Any:
        fields = None if columns is None else sorted(map(self.schema.get_field_index, columns))
        if fields and not self._is_stream and isinstance(self._source, pa.MemoryMappedFile):
            # The file reader copies a batch to pick fields from it, which pays only for images.
            others = (field.type for field in self.schema if field.name not in (columns or ()))
            fields = None if all(number_type(kind) is not None for kind in others) else fields
        options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
        self._source.seek(0)
        opener = pa.ipc.open_stream if self._is_stream else pa.ipc.open_file
        return opener(self._source, options=options)

    def _arrow_batches(self, columns: Sequence[str]) -> Iterator[Any]:
        reader = self._open_arrow(columns)
        if not self._is_stream:
            reader = map(reader.get_batch, range(reader.num_record_batches))
        for batch in reader:
            for offset in range(0, batch.num_rows, BATCH_ROWS):
                yield batch.slice(offset, BATCH_ROWS)

    def _group_of(self, row: int) -> int:
        return bisect_right(self._group_starts, row) - 1

    def _continues_to(self, columns: Sequence[str], row: int) -> bool:
        """Whether reading on gets to `row` no later than starting again at its row group."""
        if tuple(columns) != self._columns or row >= self._end:
            return False
        return self._group_starts[self._group_of(row)] <= self._position <= row

    def _restart(self, columns: Sequence[str], start: int, stop: int) -> None:
        first, last = self._group_of(start), self._group_of(stop - 1)
        self._columns, self._pending = tuple(columns), None
        self._position, self._end = self._group_starts[first], self._group_starts[last + 1]
        if self.kind == "Arrow":
            self._batches = self._arrow_batches(columns)
        else:
            self._batches = self._parquet.iter_batches(
                BATCH_ROWS, range(first, last + 1), list(columns), use_threads=False
            )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Tells damage from a store that fails, which must stop the job even with --skip-bad."""
        try:
            yield
        except StorageError as error:
            if not self.location.is_local:
                raise
            raise BadFileError(self.location, str(error).rpartition(": ")[2]) from None
        except (MotionPieceError, MemoryError):
            raise
        except Exception as error:
            cause = one_line(error)
            from_parser = type(error) is OSError or isinstance(error, pa.ArrowException)
            if not self.location.is_local and (not from_parser or "AWS Error" in cause):
                raise StorageError(f"cannot read {self.location}: {cause}") from None
            raise BadFileError(self.location, f"damaged or truncated ({cause})") from None


# A row group or stream can only be decoded from its start. Keeping the reader that stopped
# midway lets the next segment go on from there, so one huge file is decoded once per process.
_parked: list[tuple[object, TableFile]] = []
_parked_lock = threading.Lock()
atexit.register(_parked.clear)
os.register_at_fork(after_in_child=_parked.clear)


@contextmanager
def reopen(
    location: Location, signature: str, columns: Sequence[str], start: int
) -> Iterator[TableFile]:
    """The file, ready to read from row `start`, provided that it is still what was scanned."""
    changed = f"{location} changed since the dataset was opened"
    try:
        table = TableFile(location)
    except BadFileError as error:
        raise DatasetError(f"{changed}: {error.reason}") from None
    try:
        if table.signature != signature:
            raise DatasetError(changed)
        key = (location, signature, location.is_local and os.stat(location.path).st_mtime_ns)
        with _parked_lock:
            for entry in reversed(_parked):
                if entry[0] == key and entry[1]._continues_to(columns, start):
                    _parked.remove(entry)
                    table.close()
                    table = entry[1]
                    break
        yield table
    except BaseException:
        table.close()
        raise
    if table.size <= SMALL_FILE_BYTES or table._position >= table._end:
        table.close()
        return
    with _parked_lock:
        _parked.append((key, table))
        if len(_parked) > _MAX_PARKED:
            _parked.pop(0)[1].close()
