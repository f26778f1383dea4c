"""Views the caller's arrays as NumPy or CuPy arrays, and makes results of the caller's kind."""

from __future__ import annotations

import contextlib
import sys
from typing import Any

import numpy as np

from motionpiece.errors import MotionPieceError
from motionpiece.loss.device import load_cuda_backend
from motionpiece.loss.problem import Array, Operand


def _is_instance(value: object, module: str, name: str) -> bool:
    # A library that nobody has imported cannot have made the value.
    library = sys.modules.get(module)
    return library is not None and isinstance(value, getattr(library, name))


def is_torch(value: object) -> bool:
    return _is_instance(value, "torch", "Tensor")


def is_cupy(value: object) -> bool:
    return _is_instance(value, "cupy", "ndarray")


def view(value: Array, name: str) -> Operand:
    """`value` without a copy. CuPy's current stream waits for work queued on a CUDA tensor."""
    if is_torch(value):
        return _view_tensor(value, name)
    array = value if is_cupy(value) else np.asarray(value)
    element = array.dtype.name
    return Operand(array.view(np.int16) if element == "bfloat16" else array, element)


def _view_tensor(tensor: Array, name: str) -> Operand:
    element = str(tensor.dtype).removeprefix("torch.")
    tensor = tensor.detach()
    if element == "bfloat16":
        tensor = tensor.view(sys.modules["torch"].int16)
    if tensor.is_cuda:
        return Operand(load_cuda_backend().xp.from_dlpack(tensor), element)
    if not tensor.is_cpu:
        raise MotionPieceError(f"{name} is on {tensor.device}; move it to the CPU or a CUDA GPU")
    return Operand(np.from_dlpack(tensor), element)


def device_of(value: Array) -> Any:
    """A context in which the GPU that holds `value`, if any, is the current one."""
    if is_torch(value) and value.is_cuda:
        return sys.modules["torch"].cuda.device(value.device)
    return value.device if is_cupy(value) else contextlib.nullcontext()


def empty(like: Array, shape: tuple[int, ...], element: str | None = None) -> Array:
    """A contiguous array of the kind and on the device of `like`, by default of its type too.

    Tensors come from torch's own allocator, so that CuPy's pool does not compete with a model for
    the GPU's memory.
    """
    if is_torch(like):
        dtype = getattr(sys.modules["torch"], element) if element else like.dtype
        return like.new_empty(shape, dtype=dtype)
    xp = load_cuda_backend().xp if is_cupy(like) else np
    return xp.empty(shape, element or like.dtype)


def hand_back(result: Array, written: Array) -> Array:
    """Returns `result` so that the caller's CUDA stream waits for CuPy to finish writing it.

    `written` is the CuPy view through which the back end filled `result`.
    """
    if is_torch(result) and result.is_cuda:
        return sys.modules["torch"].from_dlpack(written)
    return result
