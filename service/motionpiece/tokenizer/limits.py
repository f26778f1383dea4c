"""Safety limits for sequences that are legal but wild."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from motionpiece.errors import MotionPieceError
from motionpiece.quantize.column import Column
from motionpiece.quantize.rules import per_column

PerColumn = ArrayLike | Mapping[Any, float]


@dataclass(frozen=True)
class Limits:
    """Bounds on decoded values: a number, one per column in use, or {name pattern: number}.

    `max_step` bounds the change from one frame to the next, and from `start`, the robot's present
    pose, to frame 0. Where the two kinds disagree, `low` and `high` win.

    All are about positions: that of a delta column is `start` plus its running sum, and that of a
    relative column is `start` plus its value. Without `start`, both count from 0.
    """

    low: PerColumn = -math.inf
    high: PerColumn = math.inf
    max_step: PerColumn = math.inf
    start: ArrayLike | None = None  # (D,) or (B, D)

    def apply(self, columns: Sequence[Column], chunks: NDArray[np.float64]) -> None:
        """Limits (B, H, D) chunks in place. A frame depends only on those before it."""
        names = [column.name for column in columns]
        low, high, max_step = (
            np.array(per_column(getattr(self, what), names, default, what), float)
            for what, default in (("low", -math.inf), ("high", math.inf), ("max_step", math.inf))
        )
        if not ((low <= high) & (low < math.inf) & (high > -math.inf) & (max_step >= 0)).all():
            raise MotionPieceError("limits need low <= high and max_step >= 0")
        angles = [place for place, column in enumerate(columns) if column.period]
        period = np.array([columns[place].period for place in angles])
        wrap_from = np.array([columns[place].wrap_from for place in angles])

        delta = np.array([column.delta for column in columns])
        from_start = delta | [column.relative for column in columns]
        start = np.where(from_start, 0, np.nan)  # NaN: there is nothing to be too far from
        previous = start if self.start is None else poses("start", self.start, chunks)
        wanted = np.where(delta, chunks.cumsum(axis=1), chunks)
        wanted += np.where(from_start, previous, 0)[..., None, :]

        positions = wanted.copy()
        for frame in positions.swapaxes(0, 1):
            move = frame - previous
            move[:, angles] -= period * np.round(move[:, angles] / period)
            slowed = previous + np.clip(move, -max_step, max_step)
            slowed[:, angles] = wrap_from + (slowed[:, angles] - wrap_from) % period
            np.copyto(frame, slowed, where=np.abs(move) > max_step)
            previous = np.clip(frame, low, high, out=frame)

        correction = positions - wanted
        correction = np.where(delta, np.diff(correction, axis=1, prepend=0), correction)
        chunks[...] = np.where(from_start, chunks + correction, positions)


def poses(what: str, pose: ArrayLike, chunks: NDArray[np.float64]) -> NDArray[np.float64]:
    """One finite pose for each chunk."""
    rows, _, width = chunks.shape
    array = np.asarray(pose, float)
    if array.shape not in ((width,), (1, width), (rows, width)) or not np.isfinite(array).all():
        raise MotionPieceError(f"{what} must be finite, with shape ({width},) or ({rows}, {width})")
    return np.broadcast_to(array, (rows, width))
