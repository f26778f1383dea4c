"""Safety limits for sequences that are legal but wild."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from motionpiece.errors import MotionPieceError
from motionpiece.quantize.column import Column
from motionpiece.quantize.rotations import IDENTITY, RotationGroup
from motionpiece.quantize.rules import per_column

PerColumn = ArrayLike | Mapping[Any, float]


@dataclass(frozen=True)
class Limits:
    """Bounds on decoded values: a number, one per column in use, or {name pattern: number}.

    `max_step` bounds the change from one frame to the next, and from `start`, the robot's present
    pose, to frame 0. Where the two kinds disagree, `low` and `high` win.

    All three bound positions. That of a delta column is `start` plus its running sum, and that of a
    relative column is `start` plus its value. Without `start`, both count from 0.

    A rotation takes only `max_step`, as an angle in degrees: the least that its columns are given.
    """

    low: PerColumn = -math.inf
    high: PerColumn = math.inf
    max_step: PerColumn = math.inf
    start: ArrayLike | None = None  # (D,) or (B, D)

    def apply(
        self,
        columns: Sequence[Column],
        chunks: NDArray[np.float64],
        rotations: Iterable[tuple[RotationGroup, list[int]]] = (),
    ) -> None:
        """Limits (B, H, D) chunks in place. A frame depends only on those before it."""
        names = [column.name for column in columns]
        low, high, max_step = (
            np.array(per_column(getattr(self, what), names, default, what), float)
            for what, default in (("low", -math.inf), ("high", math.inf), ("max_step", math.inf))
        )
        if not ((low <= high) & (low < math.inf) & (high > -math.inf) & (max_step >= 0)).all():
            raise MotionPieceError("limits need low <= high and max_step >= 0")
        rotations = list(rotations)
        if sum(len(own) for _, own in rotations) != sum(column.kind.grouped for column in columns):
            raise MotionPieceError(
                "for a rotation, give the limits to `decode`, `stream` or `join`"
            )
        for group, own in rotations:
            if np.isfinite([low[own], high[own]]).any():
                raise MotionPieceError(
                    f"{names[own[0]]} is part of a rotation, which low and high would break; "
                    "give those by name, as in low={'gripper': 0}"
                )
            if max_step[own].min() < 180:
                pose = None if self.start is None else poses("start", self.start, chunks)[:, own]
                relative = columns[own[0]].relative
                chunks[..., own] = _slowed(
                    group, chunks[..., own], relative, pose, max_step[own].min()
                )
            max_step[own] = math.inf
        kinds = [column.kind for column in columns]
        from_start = np.array([column.kind.from_zero or column.relative for column in columns])
        start = np.where(from_start, 0, np.nan)  # NaN: there is nothing to be too far from
        previous = start if self.start is None else poses("start", self.start, chunks)
        wanted = np.stack([k.positions(chunks[..., place]) for place, k in enumerate(kinds)], -1)
        base = np.where(from_start, previous, 0)[..., None, :]
        wanted += base

        places = {kind: np.flatnonzero([kind == other for other in kinds]) for kind in set(kinds)}
        positions = wanted.copy()
        for frame in positions.swapaxes(0, 1):
            move = frame - previous
            for kind, these in places.items():
                move[:, these] = kind.shortest(move[:, these])
            slowed = previous + np.clip(move, -max_step, max_step)
            for kind, these in places.items():
                slowed[:, these] = kind.wrapped(slowed[:, these])
            np.copyto(frame, slowed, where=np.abs(move) > max_step)
            previous = np.clip(frame, low, high, out=frame)

        # Values are rebuilt, not corrected: correcting a huge one would lose its small result.
        paths, moved = positions - base, positions != wanted
        rebuilt = np.stack([k.value_changes(paths[..., p]) for p, k in enumerate(kinds)], -1)
        moved[:, 1:] |= moved[:, :-1] & [kind.from_zero for kind in kinds]
        np.copyto(chunks, np.where(from_start, rebuilt, positions), where=moved)


def _slowed(
    group: RotationGroup,
    values: NDArray[np.float64],
    relative: bool,
    start: NDArray[np.float64] | None,
    degrees: float,
) -> NDArray[np.float64]:
    """(B, H, columns) rotations that follow `values`, turning at most so far on each frame."""
    quaternions, half = group.to_quaternions(values), math.radians(degrees) / 2
    if group.delta or relative:
        at = np.tile(IDENTITY, (len(values), 1))
    else:
        at = quaternions[:, 0] if start is None else group.to_quaternions(start)
        if np.isnan(at).any():
            raise MotionPieceError(f"start holds no {group.kind} rotation")
    wanted = at
    for frame in quaternions.swapaxes(0, 1):
        wanted = group.compose(wanted, frame) if group.delta else frame.copy()
        turn = group.between(at, wanted)
        sine = np.linalg.norm(turn[:, 1:], axis=1)
        far = sine > math.sin(half)
        turn[far, 0], turn[far, 1:] = (
            math.cos(half),
            turn[far, 1:] * (math.sin(half) / sine[far, None]),
        )
        at = group.compose(at, turn)
        frame[...] = turn if group.delta else at
    return group.from_quaternions(quaternions)


def poses(what: str, pose: ArrayLike, chunks: NDArray[np.float64]) -> NDArray[np.float64]:
    """One finite pose for each chunk."""
    rows, _, width = chunks.shape
    array = np.asarray(pose, float)
    if array.shape not in ((width,), (1, width), (rows, width)) or not np.isfinite(array).all():
        raise MotionPieceError(f"{what} must be finite, with shape ({width},) or ({rows}, {width})")
    return np.broadcast_to(array, (rows, width))
