"""Noise on the head of a training row, which teaches a policy that near ids mean near motions."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from motionpiece import _native
from motionpiece.cells.arguments import flatten_rows
from motionpiece.errors import MotionPieceError
from motionpiece.quantize.arrays import Used
from motionpiece.tokenizer.model import Model
from motionpiece.tokenizer.selection import for_rows
from motionpiece.tokenizer.stream import Stream

STEPS = float(os.environ.get("MP_SIGMA", 1.5))
"""The noise's deviation, in the steps that a coefficient is rounded to."""


def dithered(
    model: Model, rows: Any, robots: Sequence[Used], random: np.random.Generator
) -> list[list[int]]:
    """Returns new rows. `robots` has the columns of each row, or of all."""
    tokens, offsets = flatten_rows(rows)
    tokens, lengths = tokens.copy(), np.diff(offsets)
    sealed = np.repeat(np.arange(len(lengths)), lengths)[tokens == _native.GATE_TOKEN]
    each = for_rows(robots, len(lengths))
    for used in dict.fromkeys(each):
        rules = Stream(model, used, None, None).rules()
        if not rules.head:
            continue
        own = np.flatnonzero([columns == used for columns in each])
        _require(own, lengths[own] >= len(rules.head))
        own = own[~np.isin(own, sealed)]  # Any change would break the seal.
        where = offsets[own, None] + np.arange(len(rules.head))
        first, last = np.array([(place.first, place.last) for place in rules.head]).T
        _require(own, ((first <= tokens[where]) & (tokens[where] <= last)).all(axis=1))
        spread = [p.graded * STEPS / model.columns[p.column].head[p.shape] for p in rules.head]
        noise = np.rint(random.normal(0, spread, where.shape))
        tokens[where] = np.clip(tokens[where] + noise, first, last)
    return [row.tolist() for row in np.split(tokens, offsets[1:])[:-1]]


def _require(rows: Any, sound: Any) -> None:
    if not sound.all():
        raise MotionPieceError(
            f"row {rows[sound.argmin()]} does not start as this robot's rows do; dither takes a "
            "list of rows from `encode`"
        )
