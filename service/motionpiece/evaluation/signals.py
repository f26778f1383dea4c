"""Chunks in a form in which each column can be drawn, scaled and compared by itself.

The numbers of a rotation cannot: q and -q are one rotation. So its first three columns become a
rotation vector in degrees, from a typical rotation of the training data or, for a delta, as steps
that add up to all turns so far. Its other columns become 0.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from motionpiece import _native
from motionpiece.quantize.arrays import Floats
from motionpiece.quantize.kinds import Delta, Kind, Position
from motionpiece.quantize.rotations import in_use
from motionpiece.tokenizer.tokenizer import Tokenizer

_SIGNAL_PER_DEGREE = _native.SIGNAL_PER_RADIAN * math.pi / 180


def separate_kinds(tokenizer: Tokenizer) -> list[Kind]:
    kinds = [column.kind for column in tokenizer.columns]
    return [(Delta() if kind.from_zero else Position()) if kind.grouped else kind for kind in kinds]


def separated(tokenizer: Tokenizer, used: Sequence[int], chunks: Floats) -> Floats:
    """(B, H, D), as float64."""
    values = chunks.astype(float)
    for group, places in in_use(tokenizer.rotations, used):
        signals = group.to_native().to_signals(np.take(values, places, axis=-1))
        values[..., places] = signals / _SIGNAL_PER_DEGREE
    return values


def recombined(tokenizer: Tokenizer, used: Sequence[int], values: Floats) -> Floats:
    """The inverse of `separated`."""
    chunks = values.astype(float)
    for group, places in in_use(tokenizer.rotations, used):
        signals = np.take(chunks, places, axis=-1) * _SIGNAL_PER_DEGREE
        chunks[..., places] = group.to_native().from_signals(signals)
    return chunks
