"""Chunks in a form in which each column can be drawn, scaled and compared by itself.

The numbers of a rotation cannot: q and -q are one rotation. So its first three columns become a
rotation vector in degrees, from a typical rotation of the training data or, for a delta, as steps
that add up to all turns so far. Its other columns become 0.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from motionpiece import _native
from motionpiece.quantize.arrays import Floats
from motionpiece.quantize.column import Column
from motionpiece.quantize.kinds import Delta, Kind, Position
from motionpiece.quantize.rotations import RotationGroup, in_use

SIGNAL_PER_DEGREE = _native.SIGNAL_PER_RADIAN * math.pi / 180


class Layout(Protocol):
    """A `Tokenizer` or its `Model`."""

    @property
    def columns(self) -> Sequence[Column]: ...

    @property
    def rotations(self) -> Sequence[RotationGroup]: ...


@dataclass(frozen=True)
class Curve:
    """One column of a chunk: running sums for a delta, and an angle without its jumps.

    A rotation has three, which are the parts of a rotation vector in degrees.
    """

    column: str
    tolerance: float
    summed: bool
    original: list[float]
    decoded: list[float]


def signal_names(tokenizer: Layout, used: Sequence[int]) -> dict[int, str]:
    """By the tokenizer's column. A rotation's columns past the third have none."""
    labels = {index: tokenizer.columns[index].name for index in used}
    for group, _ in in_use(tokenizer.rotations, used):
        first, *_, last = (labels.pop(index) for index in group.columns)
        axes = zip(group.columns, "xyz", strict=False)
        labels.update({index: f"{first} to {last}: degrees about {axis}" for index, axis in axes})
    return labels


def separate_kinds(tokenizer: Layout) -> list[Kind]:
    kinds = [column.kind for column in tokenizer.columns]
    return [(Delta() if kind.from_zero else Position()) if kind.grouped else kind for kind in kinds]


def separated(tokenizer: Layout, used: Sequence[int], chunks: Floats) -> Floats:
    """(B, H, D), as float64."""
    values = chunks.astype(float)
    for group, places in in_use(tokenizer.rotations, used):
        signals = group.to_native().to_signals(np.take(values, places, axis=-1))
        values[..., places] = signals / SIGNAL_PER_DEGREE
    return values


def recombined(tokenizer: Layout, used: Sequence[int], values: Floats) -> Floats:
    """The inverse of `separated`."""
    chunks = values.astype(float)
    for group, places in in_use(tokenizer.rotations, used):
        signals = np.take(chunks, places, axis=-1) * SIGNAL_PER_DEGREE
        chunks[..., places] = group.to_native().from_signals(signals)
    return chunks


def curves_of(
    tokenizer: Layout, used: Sequence[int], chunk: Floats, decoded: Floats
) -> list[Curve]:
    """In the form in which the gap between the two lines is the error that is bounded."""
    labels = signal_names(tokenizer, used)
    original, back = separated(tokenizer, used, np.stack([chunk, decoded]))
    kinds, curves = separate_kinds(tokenizer), []
    for place, index in enumerate(used):
        if index in labels:
            kind, tolerance = kinds[index], tokenizer.columns[index].tolerance
            path = kind.path(original[:, place])
            beside = path + kind.error(back[:, place] - original[:, place])
            curves.append(
                Curve(labels[index], tolerance, kind.from_zero, path.tolist(), beside.tolist())
            )
    return curves
