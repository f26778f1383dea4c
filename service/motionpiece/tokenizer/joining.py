"""Joining a new chunk to the frames that the robot has already committed to."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from motionpiece.cells.arguments import whole
from motionpiece.errors import MotionPieceError
from motionpiece.quantize.arrays import Floats, float_array
from motionpiece.quantize.column import Column
from motionpiece.quantize.rotations import IDENTITY, Doubles, RotationGroup, in_use
from motionpiece.tokenizer.limits import Limits
from motionpiece.tokenizer.model import Model

_VECTORS = RotationGroup("rotvec", (0, 1, 2), False, "body", "radians")


def joined(
    model: Model,
    used: Sequence[int],
    chunks: ArrayLike,
    committed: ArrayLike,
    frames: int | None,
    limits: Limits | None,
) -> Doubles:
    """`Tokenizer.join`."""
    new, fixed = (float_array(array, "chunks").astype(float) for array in (chunks, committed))
    horizon, width, count = model.horizon, len(used), fixed.shape[-2] if fixed.ndim > 1 else -1
    if new.shape[-2:] != (horizon, width) or fixed.shape != (*new.shape[:-2], count, width):
        raise MotionPieceError(
            f"chunks of shape (..., {horizon}, {width}) need committed frames of "
            f"shape (..., k, {width}), unlike {new.shape} and {fixed.shape}"
        )
    if count > horizon or not np.isfinite(fixed).all():
        raise MotionPieceError(f"at most {horizon} frames can be committed, all finite")
    columns, groups = [model.columns[index] for index in used], list(in_use(model.rotations, used))
    batch, fade = (
        new.reshape(-1, horizon, width),
        count if frames is None else whole("frames", frames, 0),
    )
    if fixed.size:
        batch = _blended(columns, groups, batch, fixed.reshape(-1, count, width), fade)
    if limits is not None:
        limits.apply(columns, batch, groups)
    return batch.reshape(new.shape)


def _blended(
    columns: Sequence[Column],
    rotations: Iterable[tuple[RotationGroup, list[int]]],
    chunks: Doubles,
    committed: Doubles,
    frames: int,
) -> Doubles:
    """(B, H, D) chunks that begin with the (B, k, D) committed frames.

    The gap between the two paths, in position and in velocity, closes over `frames` more.
    """
    count, result = committed.shape[1], chunks.copy()
    for place, column in enumerate(columns):
        kind = column.kind
        if kind.grouped or column.scheme in ("discrete", "held"):
            continue  # a switch has no values between
        gaps = kind.positions(committed[..., place]) - kind.positions(chunks[:, :count, place])
        offsets = _closing(kind.shortest(gaps), chunks.shape[1], frames)
        result[..., place] = kind.wrapped(chunks[..., place] + kind.value_changes(offsets))
    for group, places in rotations:
        result[..., places] = _joined_rotations(
            group, chunks[..., places], committed[..., places], frames
        )
    result[:, :count] = committed
    return result


def _closing(gaps: Floats, horizon: int, frames: int) -> Doubles:
    """The gaps, on the last axis, continued by the cubic that comes to rest at 0."""
    count = gaps.shape[-1]
    time = np.minimum(np.arange(1, horizon - count + 1) / (frames + 1), 1)
    gap = gaps[..., -1:]
    slope = (gap - gaps[..., -2:-1] if count > 1 else 0) * (frames + 1)
    return np.concatenate([gaps, (1 - time) ** 2 * (gap * (1 + 2 * time) + slope * time)], -1)


def _joined_rotations(
    group: RotationGroup, chunks: Doubles, committed: Doubles, frames: int
) -> Doubles:
    planned, fixed = _poses(group, chunks), _poses(group, committed)
    if np.isnan(fixed).any():
        raise MotionPieceError(f"a committed frame holds no {group.kind} rotation")
    gaps = _VECTORS.from_quaternions(group.between(planned[:, : fixed.shape[1]], fixed))
    offsets = _closing(gaps.swapaxes(1, 2), planned.shape[1], frames).swapaxes(1, 2)
    poses = group.compose(planned, _VECTORS.to_quaternions(offsets))
    if group.delta:
        return group.from_quaternions(
            group.between(np.insert(poses[:, :-1], 0, IDENTITY, 1), poses)
        )
    last = fixed.shape[1] - 1  # a quaternion goes on in the sign of the committed frames
    flipped = (poses[:, last] * fixed[:, last]).sum(axis=-1) < 0
    return group.from_quaternions(np.where(flipped[:, None, None], -poses, poses))


def _poses(group: RotationGroup, values: Doubles) -> Doubles:
    poses = group.to_quaternions(values)
    for frame in range(1, poses.shape[1] if group.delta else 0):
        poses[:, frame] = group.compose(poses[:, frame - 1], poses[:, frame])
    return poses
