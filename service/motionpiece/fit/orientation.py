"""A rotation's typical value, from sums that are exact however the frames are sharded."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from motionpiece.errors import DatasetError
from motionpiece.quantize.arrays import Indices
from motionpiece.quantize.chunks import Recording, Windowing
from motionpiece.quantize.rotations import RotationGroup, in_use, no_rotation

_SCALE = 2**12  # so 2^39 frames fit in 64 bits
_SQUARINGS = 8


def rotation_moments(
    windowing: Windowing, names: Sequence[str], recordings: Sequence[Recording]
) -> Indices:
    """(groups, 5, 4): the sum of q qᵀ, which is the same for -q, and below it the sum of q.

    Raises if a frame holds no rotation.
    """
    groups = windowing.rotations
    moments = np.zeros((len(groups), 5, 4), np.int64)
    for recording in recordings:
        for group, places in in_use(groups, recording.columns):
            state = recording.state if windowing.relative[group.columns[0]] else None
            for array in (state, recording.actions):
                if array is None:
                    continue
                quaternions = group.to_quaternions(array[:, places])
                if len(bad := np.flatnonzero(np.isnan(quaternions[:, 0]))):
                    own = [names[column] for column in group.columns]
                    problem = no_rotation(group, own, array[bad[0], places])
                    whose = "the state's " * (array is recording.state)
                    raise DatasetError(f"{recording.locate(int(bad[0]))}: {whose}{problem}")
            whole = np.rint(quaternions * _SCALE).astype(np.int64)
            moments[groups.index(group)] += np.vstack([whole.T @ whole, whole.sum(axis=0)])
    return moments


def oriented(group: RotationGroup, moments: Indices) -> RotationGroup:
    """The group with the mean rotation as its reference, in the sign that most frames have."""
    matrix = moments[:4].astype(object)
    for _ in range(_SQUARINGS):  # leaves the largest eigenvector in every row
        matrix = matrix @ matrix
        matrix = matrix * 2**40 // matrix.max()
    axis = matrix[matrix.diagonal().argmax()]
    length = math.isqrt(axis @ axis) * (-1 if axis @ moments[4].astype(object) < 0 else 1)
    return replace(group, reference=tuple(round(part / length, 4) + 0.0 for part in axis))
