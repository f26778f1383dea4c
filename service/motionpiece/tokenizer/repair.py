"""Making a safe chunk of a damaged row, or refusing it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from motionpiece import _native
from motionpiece.errors import MotionPieceError, RepairError
from motionpiece.quantize.rotations import in_use
from motionpiece.tokenizer.limits import poses
from motionpiece.tokenizer.model import Model

Held = Literal["nothing", "coarser", "last frame", "rough", "fallback"]


@dataclass(frozen=True)
class RowStatus:
    """What decoding did with one row."""

    kept: int  # leading tokens that were legal
    dropped: int  # the first illegal token and all after it
    frames: int  # leading frames that come from the tokens
    held: Held  # what fills the other frames; "coarser" if all are there, but lack detail
    reason: str  # empty if the row was whole
    clamped: bool = False  # did the row ask for values outside the envelope?

    @property
    def ok(self) -> bool:
        return self.held == "nothing"


def cut_flags(cut_off: ArrayLike, rows: int) -> NDArray[np.bool_]:
    if cut_off is False:
        return np.zeros(rows, bool)
    if np.shape(cut_off) not in ((), (rows,)):
        raise MotionPieceError(f"cut_off must be one flag, or one for each of {rows} rows")
    return np.full(rows, cut_off, bool)


def whole_rows(
    model: Model, used: Sequence[int], tokens: NDArray[np.int64], offsets: NDArray[np.int64]
) -> list[RowStatus]:
    """Returns the statuses of rows that strict decoding accepted. It clamps only format 3."""
    reports = model.native.decode(tokens, offsets, used, np.zeros(len(offsets) - 1, bool), 1)[1]
    return [
        RowStatus(kept, 0, model.horizon, "nothing", "", bool(clamped and model.end_token))
        for _, kept, _, _, clamped in reports.tolist()
    ]


def repair_chunks(
    model: Model,
    used: Sequence[int],
    chunks: NDArray[np.float64],
    reports: NDArray[np.int64],
    offsets: NDArray[np.int64],
    fallback: ArrayLike | None,
    takes_rough: bool,
) -> list[RowStatus]:
    """Makes each damaged or cut-off chunk safe, in place, or raises a RepairError.

    Tokens after an illegal one are dropped too. Each is placed by those before it, so once one is
    lost the rest would move the robot in ways that the policy never meant. `takes_rough` says that
    the caller reads the statuses, and so may be given a chunk whose start is uncertain.
    """
    basis, horizon = model.version.basis, model.horizon
    resting = None if fallback is None else _resting_poses(model, used, chunks, fallback)
    statuses, refused = [], {}
    for row, (rejection, kept, closed_tiers, placed, clamped) in enumerate(reports.tolist()):
        if not rejection:
            statuses.append(RowStatus(kept, 0, horizon, "nothing", "", bool(clamped)))
            continue
        columns, reason = [model.columns[n] for n in used], _native.describe_rejection(rejection)
        if resting is None and all(c.relative or c.kind.from_zero for c in columns):
            resting = _resting_poses(model, used, chunks, [c.kind.no_motion for c in columns])
        if closed_tiers >= basis.tiers_to_start(horizon):
            frames, held = basis.salvage(columns, chunks[row], closed_tiers)
        elif resting is not None:
            for place, column in enumerate(columns):
                chunks[row, :, place] = column.kind.still(resting[row, place])
            frames, held, clamped = 0, "fallback", False
        elif takes_rough and placed and kept:
            basis.salvage(columns, chunks[row], 1)
            frames, held = 0, "rough"
        else:
            refused[row] = f"position {kept}: {reason}"
            continue
        dropped = int(offsets[row + 1] - offsets[row]) - kept
        statuses.append(RowStatus(kept, dropped, frames, cast(Held, held), reason, bool(clamped)))
    if refused:
        raise RepairError(list(refused), next(iter(refused.values())))
    return statuses


def _resting_poses(
    model: Model, used: Sequence[int], chunks: NDArray[np.float64], fallback: ArrayLike
) -> NDArray[np.float64]:
    """A relative column holds still at the robot's own state, whatever the fallback says."""
    columns = [model.columns[index] for index in used]
    no_motion = [column.kind.no_motion for column in columns]
    relative = [column.relative for column in columns]
    resting = np.where(relative, no_motion, poses("fallback", fallback, chunks))
    for group, places in in_use(model.rotations, used):
        if not group.delta and np.isnan(group.to_quaternions(resting[:, places])).any():
            raise MotionPieceError(f"fallback holds no {group.kind} rotation")
    return resting
