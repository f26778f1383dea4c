"""The error that the tolerance bounds."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from motionpiece.quantize.column import Column


def bounded_error(
    columns: Sequence[Column], chunks: ArrayLike, decoded: ArrayLike
) -> NDArray[np.float64]:
    """Per value of (..., frames, columns): around the circle for angles, summed for deltas."""
    error: NDArray[np.float64] = np.subtract(decoded, chunks, dtype=np.float64)
    for place, column in enumerate(columns):
        if column.delta:
            error[..., place] = error[..., place].cumsum(axis=-1)
        if column.period:
            error[..., place] -= column.period * np.round(error[..., place] / column.period)
    return np.abs(error, out=error)
