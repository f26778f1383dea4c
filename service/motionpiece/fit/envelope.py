"""Finding a fit's envelope, from the extremes of the values that its chunks code."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from motionpiece import _native
from motionpiece.quantize.chunks import Recording, Windowing
from motionpiece.quantize.column import Outline
from motionpiece.quantize.kinds import Kind
from motionpiece.quantize.rotations import RotationGroup, in_use, signals
from motionpiece.tokenizer.envelope import Span, around

Centres = tuple[tuple[Kind, float], ...]
"""Each column's kind and median."""


def coded_extremes(
    recordings: Iterable[Recording],
    windowing: Windowing,
    rotations: Sequence[RotationGroup],
    centres: Centres,
) -> NDArray[np.float64]:
    """Returns a shard's (columns, 2) extremes. An angle counts on the turn around its median."""
    extremes = np.tile([np.inf, -np.inf], (len(centres), 1))
    for recording in recordings:
        used, blocks = recording.columns, iter([recording.actions])
        if recording.state is not None or any(in_use(rotations, used)):
            blocks = (signals(rotations, used, block) for *_, block in windowing.blocks(recording))
        for block in blocks:
            _native.check_interrupt()
            by_column = np.ascontiguousarray(block.reshape(-1, len(used)).T)
            for index, values in zip(used, by_column, strict=True):
                kind, median = centres[index]
                values = kind.near(values, median)
                low, high = extremes[index]
                extremes[index] = min(low, values.min()), max(high, values.max())
    return extremes


def fitted_envelope(
    by_shard: Sequence[NDArray[np.float64]], columns: Sequence[Outline], known: Sequence[Span]
) -> tuple[Span, ...]:
    """`known` has the spans of a tokenizer that is being extended. They can only grow."""
    lowest, highest = np.min(by_shard, axis=0)[:, 0], np.max(by_shard, axis=0)[:, 1]
    spans = list(known)
    for index, (low, high) in enumerate(zip(lowest.tolist(), highest.tolist(), strict=True)):
        if index >= len(known):
            spans.append(around(columns[index], low, high))
        elif low < known[index][0] or high > known[index][1]:
            wider = around(columns[index], low, high)
            spans[index] = min(wider[0], known[index][0]), max(wider[1], known[index][1])
    return tuple(spans)
