"""Reading ranges of rows from a data file of any format, in batches of bounded size."""

from __future__ import annotations

import atexit
import os
import threading
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import pyarrow as pa

from motionpiece.datasets.readers import open_reader, stored
from motionpiece.datasets.readers.protocol import BadFileError
from motionpiece.errors import DatasetError, MotionPieceError, StorageError
from motionpiece.storage import Location, one_line

BATCH_ROWS = 65_536
_NO_END = 1 << 62
_MAX_PARKED = 4


class TableFile:
    """An open file. It remembers how far it has decoded, so rising ranges cost one pass in all."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self._columns: tuple[str, ...] = ()
        self._batches: Iterator[Any] = iter(())
        self._pending: Any = None  # Rows from `_position` on that are decoded but not handed out.
        self._position = self._end = 0
        with self._reading():
            self.format, self._reader = open_reader(location)
        self.schema, self.signature = self._reader.schema, self._reader.signature
        self.size = self._reader.size
        # Where the sizes of the groups are unknown, a row can only be found from the file's start.
        sizes = self._reader.group_rows
        self._group_starts = [0, _NO_END] if sizes is None else [0, *accumulate(sizes)]

    def __enter__(self) -> TableFile:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._batches, self._pending = iter(()), None
        self._reader.close()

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

    def _group_of(self, row: int) -> int:
        return bisect_right(self._group_starts, row) - 1

    def _continues_to(self, columns: Sequence[str], row: int) -> bool:
        """Whether to reach `row` by decoding on from here, and not from the start of its group."""
        if tuple(columns) != self._columns or row >= self._end:
            return False
        return self._group_starts[self._group_of(row)] <= self._position <= row

    def _restart(self, columns: Sequence[str], start: int, stop: int) -> None:
        first, last = self._group_of(start), self._group_of(stop - 1)
        self._columns, self._pending = tuple(columns), None
        self._position, self._end = self._group_starts[first], self._group_starts[last + 1]
        known = self._reader.group_rows is not None
        groups = range(first, last + 1) if known else range(self._reader.group_count)
        self._batches = self._reader.batches(columns, groups, BATCH_ROWS)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """A damaged file raises BadFileError. A failing store must stop even a --skip-bad job."""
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


# A group of rows can only be decoded from its start. A large file that was left midway is therefore
# kept open ("parked"), and the next segment goes on from there. Otherwise a file that is one huge
# group would be decoded again for every segment.
_parked: list[tuple[object, TableFile]] = []
_parked_lock = threading.Lock()
atexit.register(_parked.clear)
os.register_at_fork(after_in_child=_parked.clear)


@contextmanager
def reopen(
    location: Location, signature: str, columns: Sequence[str], start: int
) -> Iterator[TableFile]:
    """Opens a scanned file again, to read from row `start`. Refuses it if it has changed."""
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
    if table.size <= stored.SMALL_FILE_BYTES or table._position >= table._end:
        table.close()
        return
    with _parked_lock:
        _parked.append((key, table))
        if len(_parked) > _MAX_PARKED:
            _parked.pop(0)[1].close()
