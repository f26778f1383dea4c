"""Making a safe chunk of any row of integers."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from motionpiece import _native
from motionpiece.errors import MotionPieceError, MotionPieceWarning
from motionpiece.quantize.bases.basis import Reached
from motionpiece.quantize.rotations import in_use
from motionpiece.tokenizer.limits import poses
from motionpiece.tokenizer.model import Model

Held = Literal["nothing", "coarser", "last frame", "fallback", "median"]


@dataclass(frozen=True)
class RowStatus:
    """What decoding did with one row."""

    kept: int  # leading tokens that were legal
    dropped: int  # the first illegal token and all after it
    frames: int  # leading frames that come from the tokens
    held: Held  # what fills the other frames; "coarser" if all are there, but lack detail
    reason: str  # empty if the row was whole

    @property
    def ok(self) -> bool:
        return self.held == "nothing"


def cut_flags(cut_off: ArrayLike, rows: int) -> NDArray[np.bool_]:
    if np.shape(cut_off) not in ((), (rows,)):
        raise MotionPieceError(f"cut_off must be one flag, or one for each of {rows} rows")
    return np.full(rows, cut_off, bool)


def repair_chunks(
    model: Model,
    used: Sequence[int],
    chunks: NDArray[np.float64],
    outcomes: NDArray[np.int64],
    lengths: NDArray[np.int64],
    cut: NDArray[np.bool_],
    fallback: ArrayLike | None,
) -> list[RowStatus]:
    """Makes each damaged or cut-off chunk safe, in place, in the way of its basis.

    Tokens after an illegal one are dropped too. Each is placed by those before it, so once one is
    lost the rest would move the robot in ways that the policy never meant.
    """
    basis, columns = model.version.basis, [model.columns[index] for index in used]
    medians = [column.median for column in columns]
    resting = poses("fallback", medians if fallback is None else fallback, chunks)
    # A relative column holds still at the robot's own state.
    no_motion = [column.kind.no_motion for column in columns]
    resting = np.where([column.relative for column in columns], no_motion, resting)
    for group, places in in_use(model.rotations, used):
        if not group.delta and np.isnan(group.to_quaternions(resting[:, places])).any():
            raise MotionPieceError(f"fallback holds no {group.kind} rotation")

    statuses = []
    for row, (rejection, kept, closed_tiers, *begun) in enumerate(outcomes.tolist()):
        if not rejection and not cut[row]:
            statuses.append(RowStatus(kept, 0, chunks.shape[1], "nothing", ""))
            continue
        # Half a pose is a better guess than the median, but worse than the robot's own pose.
        reached = Reached(closed_tiers, np.array(begun, bool) & (fallback is None and kept > 0))
        frames, how = basis.salvage(columns, chunks[row], reached, resting[row])
        held = cast(Held, how or ("median" if fallback is None else "fallback"))
        dropped = int(lengths[row]) - kept
        reason = _native.describe_rejection(rejection)
        if cut[row] and not dropped:
            reason = "the row was cut off"
        statuses.append(RowStatus(kept, dropped, frames, held, reason))

    if lost := sum(status.held == "median" for status in statuses):
        warnings.warn(
            f"{lost} of {len(statuses)} rows settled no frame and take the training data's median "
            "pose where they say nothing; pass fallback= with the robot's present pose to hold "
            "still instead",
            MotionPieceWarning,
            stacklevel=3,
        )
    return statuses
