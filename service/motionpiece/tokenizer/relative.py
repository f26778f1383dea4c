"""Converting a policy's chunks between absolute and relative, with its arguments checked."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from motionpiece.errors import MotionPieceError
from motionpiece.quantize.arrays import Floats, Used, float_array


def with_states(
    method: Callable[[Floats, Floats, Used], Floats],
    chunks: ArrayLike,
    states: ArrayLike,
    used: Used,
) -> NDArray[np.float64]:
    """`method` is one of `Windowing`'s two, which take one batch axis."""
    array, state = float_array(chunks, "chunks"), float_array(states, "states")
    if (
        array.ndim < 2
        or array.shape[-1] != len(used)
        or state.shape != (*array.shape[:-2], len(used))
    ):
        raise MotionPieceError(
            f"chunks of shape (..., H, {len(used)}) need states of shape (..., {len(used)}), "
            f"unlike {array.shape} and {state.shape}"
        )
    flat = state.reshape(-1, len(used)), array.reshape(-1, *array.shape[-2:])
    result = np.asarray(method(*flat, used), float).reshape(array.shape)
    if np.isnan(result).any():
        raise MotionPieceError("chunks and states must be finite, and hold valid rotations")
    return result
