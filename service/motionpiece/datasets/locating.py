"""Where the rows of a segment's episodes lie in a file, and which episode each row belongs to."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class EpisodeRows(NamedTuple):
    """Where one episode's rows lie in one file. Rows of other episodes may lie among them."""

    episode: int  # Its position in the segment.
    file: int  # A position in `Segment.data_files`.
    key: int  # The value that its rows have in the episode column.
    start: int  # Its first row in the file.
    stop: int  # One past its last.


def row_ranges(entries: Sequence[EpisodeRows]) -> Iterator[tuple[int, int]]:
    """Row ranges that cover the episodes' rows, in rising order and without overlap."""
    ranges = sorted((entry.start, entry.stop) for entry in entries)
    start, stop = ranges[0]
    for low, high in ranges[1:]:
        if low > stop:
            yield start, stop
            start = low
        stop = max(stop, high)
    yield start, stop


class EpisodeFinder:
    """Finds the episode of each row of a file from its id and row number."""

    def __init__(self, entries: Sequence[EpisodeRows]) -> None:
        table = np.array(sorted(entries, key=lambda entry: (entry.key, entry.start)), np.int64)
        self.episode, _, self.key, self.start, self.stop = table.T
        self.keys, ranks = np.unique(self.key, return_inverse=True)
        # Id and first row are packed into one number, so one binary search finds a row's entry.
        self.stride = int(self.stop.max())
        self.codes = ranks * self.stride + self.start

    def of(self, ids: NDArray[np.int64], first_row: int) -> NDArray[np.int64]:
        """Each row's episode, or -1 if it belongs to another segment."""
        rows = np.arange(first_row, first_row + len(ids))
        codes = np.searchsorted(self.keys, ids) * self.stride + rows
        entry = np.searchsorted(self.codes, codes, side="right") - 1
        inside = (self.key[entry] == ids) & (self.start[entry] <= rows) & (rows < self.stop[entry])
        return np.where(inside, self.episode[entry], -1)
