"""Reading ranges of rows from a data file of any format, in batches of bounded size."""

from __future__ import annotations

import atexit
import hashlib
import os
import threading
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

import numpy as np

from motionpiece.datasets import arrays
from motionpiece.datasets.readers import open_reader
from motionpiece.datasets.readers.protocol import BadFileError, Notes
from motionpiece.datasets.readers.stored import StoredFile
from motionpiece.errors import DatasetError
from motionpiece.storage import Location

BATCH_ROWS = 65_536
_NO_END = 1 << 62
_MAX_PARKED = 4


class TableFile:
    """An open file. It remembers how far it has decoded, so rising ranges cost one pass in all."""

    def __init__(self, source: Location | StoredFile) -> None:
        self.file = source if isinstance(source, StoredFile) else StoredFile(source)
        self.location = self.file.location
        self._columns: tuple[str, ...] = ()
        self._batches: Iterator[Any] = iter(())
        self._pending: Any = None  # Rows from `_position` on that are decoded but not handed out.
        self._position = self._end = 0
        self.format, self._reader = open_reader(self.file)
        self.schema, self.signature = self._reader.schema, self._reader.signature
        # Where the sizes of the groups are unknown, a row can only be found from the file's start.
        sizes = self._reader.group_rows
        self._group_starts = [0, _NO_END] if sizes is None else [0, *accumulate(sizes)]

    @property
    def notes(self) -> Notes:
        """What is known of the file so far. Reading its rows may add warnings."""
        notes = getattr(self._reader, "notes", Notes())
        return replace(notes, warnings=(*notes.warnings, *self.file.warnings))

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
        while start < stop:
            with self.file.reading():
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

    def count_rows(self) -> int:
        if self._reader.group_rows is not None:
            return self._group_starts[-1]
        return sum(batch.num_rows for _, batch in self.rows(self.schema.names[:1]))

    def digest(self, columns: Sequence[str]) -> str:
        """A hash of everything in these columns. Damage is left for the job to report."""
        digest = hashlib.sha256()
        with suppress(BadFileError), self.file.reading():
            stored_bytes = getattr(self._reader, "stored_bytes", self._values)
            for block in stored_bytes(columns):
                digest.update(block)
        return digest.hexdigest()[:32]

    def _values(self, columns: Sequence[str]) -> Iterator[Any]:
        for _, batch in self.rows(columns):
            for column in map(batch.column, columns):
                if arrays.number_type(column.type) is None:
                    yield repr(column.to_pylist()).encode()
                else:
                    yield from map(np.ascontiguousarray, arrays.flattened(column))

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


@dataclass(frozen=True)
class Version:
    """How to tell whether a file is still as it was found on opening."""

    signature: str
    stamp: object = field(default=None, compare=False)
    # Where the signature does not cover all that is read: those columns, and their digest.
    columns: tuple[str, ...] = ()
    digest: str | None = None

    def matches(self, table: TableFile) -> bool:
        if table.signature != self.signature:
            return False
        if self.digest is None or table.file.stamp == self.stamp:
            return True
        return table.digest(self.columns) == self.digest


# A group of rows can only be decoded from its start, and opening a file may mean visiting each of
# its episodes. A file that was left midway is therefore kept open ("parked") for the next segment.
# Otherwise the cost of reading a file would grow with the square of its size.
_parked: list[tuple[object, TableFile]] = []
_parked_lock = threading.Lock()
os.register_at_fork(after_in_child=_parked.clear)


@atexit.register
def _close_parked(keep: int = 0) -> None:
    while len(_parked) > keep:
        _parked.pop(0)[1].close()


@contextmanager
def reopen(
    location: Location, version: Version, columns: Sequence[str], start: int
) -> Iterator[TableFile]:
    """Opens a scanned file again, to read from row `start`. Refuses it if it has changed."""
    changed, file = f"{location} changed since the dataset was opened", StoredFile(location)
    with ExitStack() as unless_parked:
        unless_parked.callback(file.close)
        try:
            with file.reading():
                key = (location, version, file.stamp)
            parked = _unpark(key, columns, start)
            table = unless_parked.enter_context(parked or TableFile(file))
        except BadFileError as error:
            raise DatasetError(f"{changed}: {error.reason}") from None
        if parked:
            file.close()
        elif not version.matches(table):
            raise DatasetError(changed)
        yield table
        if table._position < table._group_starts[-1]:
            unless_parked.pop_all()
            with _parked_lock:
                _parked.append((key, table))
                _close_parked(keep=_MAX_PARKED)


def _unpark(key: object, columns: Sequence[str], start: int) -> TableFile | None:
    with _parked_lock:
        found = [entry for entry in _parked if entry[0] == key]
        if not found:
            return None
        entry = max(found, key=lambda entry: entry[1]._continues_to(columns, start))
        _parked.remove(entry)
        return entry[1]
