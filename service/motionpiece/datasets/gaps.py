"""Finds where frames were dropped within an episode, so that no chunk joins the two sides."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from motionpiece.quantize.arrays import Indices

# Keeping 24 of every 30 frames gives the steps 1, 1, 1, 2. A longer step by one is therefore
# regular if it is this common.
_REGULAR_SHARE, _FEWEST_REGULAR = 0.15, 3
_LONGEST_INTERVAL = 3.5  # In usual intervals. A recorder's clock jitters by less.


def after_frame_gaps(frames: Indices, starts: Indices) -> NDArray[np.intp]:
    """Returns the rows whose frame number is further on than their episode's regular step."""
    steps = np.diff(frames)
    steps[starts[1:-1] - 1] = 1
    found = [np.empty(0, np.intp)]
    for episode in np.unique(np.searchsorted(starts, np.flatnonzero(steps > 1), "right") - 1):
        own = steps[starts[episode] : starts[episode + 1] - 1]
        usual = max(np.sort(own)[(len(own) - 1) // 2], 1)
        also = np.count_nonzero(own == usual + 1) >= max(_FEWEST_REGULAR, _REGULAR_SHARE * len(own))
        found.append(starts[episode] + 1 + np.flatnonzero(own > max(1.5 * usual, usual + also)))
    return np.concatenate(found)


def after_time_gaps(times: NDArray[np.float64], starts: Indices) -> NDArray[np.intp]:
    """Returns the rows that come long after the one before. A time that is not known is NaN."""
    found = [np.empty(0, np.intp)]
    for first, own in zip(starts, np.split(times, starts[1:-1]), strict=False):
        with np.errstate(invalid="ignore"):
            intervals = np.diff(own)
        if len(elapsed := intervals[intervals > 0]):
            # The upper quartile, since frames that arrive in bursts make most intervals tiny.
            longest = _LONGEST_INTERVAL * np.sort(elapsed)[(len(elapsed) - 1) * 3 // 4]
            found.append(first + 1 + np.flatnonzero(intervals > longest))
    return np.concatenate(found)
