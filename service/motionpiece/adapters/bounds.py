"""The `Limits` that an exported folder carries."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from motionpiece.adapters.normalization import Normalization
from motionpiece.errors import MotionPieceError
from motionpiece.quantize.arrays import float_array
from motionpiece.quantize.rules import per_column
from motionpiece.storage import Location
from motionpiece.tokenizer.limits import Limits
from motionpiece.tokenizer.tokenizer import Tokenizer, Where

if TYPE_CHECKING:
    from motionpiece.datasets import Selection

FLOAT32_ERROR = 2**-22
"""Of a host's normalization or its inverse, as a share of the largest number involved."""

_UNBOUNDED = {"low": -math.inf, "high": math.inf, "max_step": math.inf}


def training_limits(
    tokenizer: Tokenizer,
    data: Where | Iterable[ArrayLike],
    columns: Sequence[str] | None = None,
    *,
    selection: Selection | None = None,
) -> Limits:
    """Keeps each column between the least and the greatest value that it has in `data`.

    A value from that range only gets nearer to its original, so the tolerance still holds. Delta,
    relative, angle and rotation columns are left free: their values are not bounded positions.

    Args:
        data: a dataset, or (T, D) episodes.
        columns: the tokenizer's columns in use; by default all. A dataset that has the tokenizer's
            names is matched by them, and other data is taken to be in this order.
        selection: what to read of a dataset.
    """
    names, named = columns or tokenizer.column_names, True
    if isinstance(data, (str, os.PathLike, Location)):
        from motionpiece.datasets import Selection, describe, open_dataset  # needs pyarrow

        dataset = open_dataset(Location.of(data), selection or Selection())
        ends = {one.name: (one.minimum, one.maximum) for one in describe(dataset).columns}
        if {*names} < {*ends}:  # the fit took only some of its columns
            ends = {name: ends[name] for name in names}
        elif not columns or (dataset.named and {*dataset.columns} <= {*tokenizer.column_names}):
            names, named = dataset.columns, dataset.named
        data = [np.transpose([*ends.values()])]
    used = tokenizer.match_columns(names, named)
    wanted = tokenizer.match_columns(columns) if columns else used

    low, high = np.full(len(used), np.inf), np.full(len(used), -np.inf)
    for episode in data:
        values = float_array(episode, "an episode")
        if values.shape[1:] != (len(used),):
            raise MotionPieceError(f"episodes must be (T, {len(used)}), not {values.shape}")
        low = np.minimum(low, values.min(axis=0, initial=np.inf))
        high = np.maximum(high, values.max(axis=0, initial=-np.inf))
    if not np.isfinite([low, high]).all():
        raise MotionPieceError("limits need at least one frame, and only finite values")
    lows, highs = {}, {}
    for index, least, greatest in zip(used, low.tolist(), high.tolist(), strict=True):
        column = tokenizer.columns[index]
        free = column.delta or column.relative or column.period or column.kind.grouped
        if index in wanted and not free:
            lows[column.name], highs[column.name] = least, greatest
    return Limits(lows, highs)


def resolved(limits: Limits, names: Sequence[str]) -> Limits:
    """With one number for each column."""
    if limits.start is not None:
        raise MotionPieceError("an export's limits cannot have a start: hosts pass no state")
    low, high, max_step = (
        tuple(map(float, per_column(getattr(limits, what), names, default, what)))
        for what, default in _UNBOUNDED.items()
    )
    return Limits(low, high, max_step)


def narrowed(limits: Limits, normalization: Normalization) -> Limits:
    """Resolved limits, drawn in so far that a host's float32 cannot carry a value past them."""
    ends = np.array([limits.low, limits.high])
    largest = np.abs(np.where(np.isfinite(ends), ends, 0)) + np.abs(normalization.centre)
    margin = np.minimum(FLOAT32_ERROR * (largest + normalization.spread), (ends[1] - ends[0]) / 2)
    low = ends[0] + margin[0]
    return Limits(low, np.maximum(low, ends[1] - margin[1]), limits.max_step)


def to_json(limits: Limits) -> dict[str, list[float | None]]:
    """Of resolved limits. JSON has no infinity."""
    return {
        what: [value if math.isfinite(value) else None for value in getattr(limits, what)]
        for what in _UNBOUNDED
    }


def from_json(stored: Any) -> Limits:
    low, high, max_step = (
        [default if value is None else value for value in stored[what]]
        for what, default in _UNBOUNDED.items()
    )
    return Limits(low, high, max_step)
