"""A dataset's frame rate, as its timestamps give it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from motionpiece.datasets import arrays
from motionpiece.datasets.names import FRAME, TIMESTAMP
from motionpiece.datasets.readers.protocol import BadFileError
from motionpiece.datasets.segments import DataFile
from motionpiece.datasets.tables import BATCH_ROWS, TableFile

_TIMED_FILES = 8


def estimate_rate(data_files: Sequence[DataFile]) -> float | None:
    """Frames per second, from the median time between frames at the start of a few files."""
    files = data_files[:: -(-len(data_files) // _TIMED_FILES)]
    intervals = np.concatenate([_intervals(file) for file in files])
    rate = 1 / float(np.median(intervals)) if len(intervals) else 0
    # Outside this range the timestamps are not in seconds, and their unit cannot be known.
    return float(f"{rate:.4g}") if 1.5 <= rate <= 1024 else None


def _intervals(file: DataFile) -> NDArray[np.float64]:
    framed = file.sort_column == FRAME
    columns = list(filter(None, [file.episode_column, TIMESTAMP, FRAME if framed else None]))
    try:
        with TableFile(file.location) as table:
            if TIMESTAMP not in table.schema.names:
                return np.empty(0)
            _, batch = next(table.rows(columns, 0, BATCH_ROWS))
            ids = file.episode_keys(batch)
            seconds = arrays.to_seconds(batch[TIMESTAMP])
            frames = arrays.to_integers(batch[FRAME]) if framed else np.arange(len(ids))
    except BadFileError:  # Damaged timestamps do not stop a job, so they do not stop this.
        return np.empty(0)
    order = np.lexsort((frames, ids))
    elapsed, advanced = np.diff(seconds[order]), np.diff(frames[order])
    usable = (np.diff(ids[order]) == 0) & (advanced > 0) & (elapsed > 0)
    return np.asarray(elapsed[usable] / advanced[usable])
