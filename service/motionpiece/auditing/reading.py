"""Whole episodes as the audit sees them, without the leaps that a column's form alone causes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from motionpiece.datasets import Dataset
from motionpiece.datasets.arrays import to_seconds
from motionpiece.datasets.names import TIMESTAMP
from motionpiece.evaluation.batching import Batch
from motionpiece.quantize.arrays import Floats, Indices
from motionpiece.sources.evidence import Evidence

_LATE, _WAVERING = 2.5, 20  # in usual intervals, and in how much longer the long ones are
_LARGEST = 1e100  # Sums of larger values could overflow.


class Episode(NamedTuple):
    dataset: str
    position: int  # among the dataset's episodes
    id: int
    actions: Floats  # (frames, columns)
    frames: Indices  # the number of each
    gaps: Indices  # the rows before which frames were dropped


@dataclass(frozen=True)
class Seams:
    """Where a dataset's columns leap although the robot does not."""

    # By column: an angle's period and its usual value.
    angles: dict[int, tuple[float, float]]
    # By the columns of a quaternion or a rotation vector: a usual one, or its opposite.
    rotations: dict[tuple[int, ...], Floats]

    @classmethod
    def of(cls, dataset: Dataset) -> Seams:
        evidence, sample = Evidence.of(dataset), dataset.profile.sample.astype(float)
        angles, rotations = {}, {}
        for place, (period, _) in evidence.wraps.items():
            mean = np.exp(2j * np.pi * sample[:, place] / period).mean()
            angles[place] = period, float(np.angle(mean) * period / (2 * np.pi))
        for group in evidence.rotations:
            vector = group.kind == "rotvec" and group.known and not (group.degrees or group.delta)
            if vector or len(group.columns) == 4:
                values = np.clip(sample[:, group.columns], -np.pi, np.pi)
                rotations[group.columns] = np.linalg.eigh(values.T @ values)[1][:, -1]
        return cls(angles, rotations)

    def closed(self, actions: Floats) -> Floats:
        values: Floats = np.clip(actions.astype(float), -_LARGEST, _LARGEST)
        for place, (period, usual) in self.angles.items():
            path = np.unwrap(values[:, place], period=period)
            values[:, place] = path - period * np.round((np.median(path) - usual) / period)
        for columns, usual_one in self.rotations.items():
            own = values[:, columns]
            lengths = np.linalg.norm(own, axis=1, keepdims=True)
            flips = (own * np.vstack([usual_one, own[:-1]])).sum(axis=1, keepdims=True) < 0
            if len(columns) == 3:  # It flips at half a turn, and may pass through zero smoothly.
                flips &= lengths > np.pi / 2
            same = -own if len(columns) == 4 else own * (1 - 2 * np.pi / np.maximum(lengths, 1))
            values[:, columns] = np.where(flips.cumsum(axis=0) % 2, same, own)
        return values


def with_timestamps(dataset: Dataset) -> Dataset:
    """Has the dataset read its timestamps too, if all of its files have them."""
    types = {scan.types.get(TIMESTAMP) for scan in dataset.scans}
    if len(types) > 1 or not dataset.estimated_fps:
        return dataset
    return replace(dataset, recipe=replace(dataset.recipe, kept=((TIMESTAMP, types.pop()),)))


def _late_rows(seconds: Floats) -> Indices:
    """Returns the rows that come too late. A clock that wavers is allowed more.

    Reading cuts an episode only at a long gap. On a steady clock two lost frames show too.
    """
    with np.errstate(invalid="ignore"):
        intervals = np.diff(seconds)
    if len(elapsed := intervals[intervals > 0]) < 2:
        return np.empty(0, np.int64)
    usual, upper = np.quantile(elapsed, [0.5, 0.9], method="lower")
    return 1 + np.flatnonzero(intervals > _LATE * usual + _WAVERING * (upper - usual))


def episodes_of(batch: Batch, seams: Seams) -> Iterator[Episode]:
    """Yields the good ones. The pieces that reading cuts at gaps are joined again."""
    read = batch.segment.read()
    seconds = to_seconds(read.kept[TIMESTAMP]) if read.kept else None
    firsts = np.flatnonzero(np.diff(read.positions, prepend=-1)).tolist()
    for first, stop in pairwise([*firsts, len(read.positions)]):
        rows = slice(read.starts[first], read.starts[stop])
        gaps = read.starts[first + 1 : stop] - rows.start
        yield Episode(
            batch.segment.dataset,
            int(batch.positions[read.positions[first]]),
            int(read.episode_index[first]),
            seams.closed(read.actions[rows]),
            read.frame_index[rows],
            gaps if seconds is None else np.union1d(gaps, _late_rows(seconds[rows])),
        )
