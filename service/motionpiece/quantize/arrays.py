"""The arrays that hold actions."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from motionpiece.errors import MotionPieceError

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.int64]
Used = tuple[int, ...]
"""For each column of a robot's arrays, its position among the tokenizer's columns."""


def float_array(values: Any, what: str) -> Floats:
    """Contiguous float32 or float64, copied only if it is neither."""
    try:
        array = np.asarray(_without_tensors(values))
    except ValueError:
        raise MotionPieceError(f"{what} must be an array whose rows have one length") from None
    if array.dtype.kind not in "fiub" and array.dtype.name != "bfloat16":  # as JAX has it
        raise MotionPieceError(f"{what} must be real numbers, not {array.dtype}")
    return np.asarray(array, np.float32 if array.dtype == np.float32 else np.float64, order="C")


def _without_tensors(values: Any) -> Any:
    """NumPy cannot read a torch tensor that is on a device, in bfloat16 or part of a graph."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        return values.numpy() if values.element_size() >= 4 else values.float().numpy()
    if isinstance(values, (list, tuple)) and values and not isinstance(values[0], (float, int)):
        return list(map(_without_tensors, values))
    return values
