"""Where the rows of a segment's episodes lie in a file, and which episode each row belongs to."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

EPISODE_ROWS = np.dtype([(name, "i8") for name in ("episode", "file", "key", "start", "stop")])
"""The rows that an episode has in one file: those from `start` to `stop` whose episode id is `key`.

Rows of other episodes may lie among them. `episode` and `file` are positions in the dataset, or in
the segment.
"""


def row_ranges(entries: NDArray[np.void]) -> Iterator[tuple[int, int]]:
    """Row ranges that cover the episodes' rows, in rising order and without overlap."""
    ranges = sorted(entries[["start", "stop"]].tolist())
    start, stop = ranges[0]
    for low, high in ranges[1:]:
        if low > stop:
            yield start, stop
            start = low
        stop = max(stop, high)
    yield start, stop


class EpisodeFinder:
    """Finds the episode of each row of a file from its id and row number."""

    def __init__(self, entries: NDArray[np.void]) -> None:
        table = entries[np.lexsort((entries["start"], entries["key"]))]
        self.episode, _, self.key, self.start, self.stop = table.view(np.int64).reshape(-1, 5).T
        self.keys, ranks = np.unique(self.key, return_inverse=True)
        # Id and first row are packed into one number, so one binary search finds a row's entry.
        self.stride = int(self.stop.max())
        self.codes = ranks * self.stride + self.start

    def of(self, ids: NDArray[np.int64], first_row: int) -> NDArray[np.int64]:
        """Each row's episode, or -1 if it belongs to another segment."""
        # The answer changes only where the id does, or where an entry begins or ends.
        changes, edges = np.append(True, ids[1:] != ids[:-1]), np.append(self.start, self.stop)
        changes[edges[(first_row <= edges) & (edges < first_row + len(ids))] - first_row] = True
        places = np.flatnonzero(changes)
        keys, rows = ids[places], first_row + places
        codes = np.searchsorted(self.keys, keys) * self.stride + rows
        entry = np.searchsorted(self.codes, codes, side="right") - 1
        inside = (self.key[entry] == keys) & (self.start[entry] <= rows) & (rows < self.stop[entry])
        return np.where(inside, self.episode[entry], -1).repeat(np.diff(places, append=len(ids)))
