"""Cross-entropy on the GPU. This is the only module that imports CuPy."""

from __future__ import annotations

import functools
from typing import Any

import cupy
import numpy as np

from motionpiece.errors import MotionPieceError
from motionpiece.loss import launch
from motionpiece.loss.problem import INSTALL_HINT, Array, Operand, Problem
from motionpiece.storage import one_line

xp = cupy

# CuPy passes a one-element NumPy array to a kernel by value.
_ARGUMENTS = np.dtype([("octets", np.uint8, launch.ARGUMENTS.size)])


@functools.cache
def why_unusable() -> str | None:
    """What keeps CuPy from using a GPU, or None if nothing does."""
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        return f"CuPy finds no GPU ({error})"
    try:
        # The probe needs CuPy's own kernels, which it compiles from CUDA's headers, and cuBLAS.
        ones = cupy.ones((2, 2), np.float32)
        (ones @ ones).sum().item()
    except Exception as error:  # Each missing part of CUDA has its own type of error.
        return f"CuPy cannot run a kernel ({one_line(error)}); {INSTALL_HINT}"
    return None


def gpu_name() -> str:
    properties = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)
    return str(properties["name"].decode())


def run(problem: Problem, loss: Array, gradient: Array | None) -> bool:
    """Fill `loss` and `gradient` on the current stream. Returns false if a target check failed."""
    problem = _in_kernel_form(problem)
    logits = problem.logits.array
    rows, classes = logits.shape
    with_gradient = gradient is not None
    device = logits.device.id
    geometry = launch.choose_geometry(classes * logits.itemsize, with_gradient, *_limits(device))
    kernel = _kernel(launch.Variant.of(problem, with_gradient, geometry.blocks_per_row), device)
    bad_target = cupy.zeros((), np.int32) if problem.check_targets else None
    arguments = launch.pack_arguments(problem, geometry, loss, gradient, bad_target, _address_of)
    kernel(
        (geometry.blocks(rows),),
        (geometry.threads_per_row, geometry.rows_per_block),
        (np.frombuffer(arguments, _ARGUMENTS),),
        shared_mem=geometry.shared_bytes,
    )
    return bad_target is None or not bad_target.item()


def _address_of(array: Array) -> int:
    return int(array.data.ptr)


@functools.cache
def _limits(device: int) -> tuple[int, bool]:
    """The most shared memory that a block may have, and whether blocks can form clusters."""
    gpu = cupy.cuda.Device(device)
    return gpu.attributes["MaxSharedMemoryPerBlockOptin"], int(gpu.compute_capability) >= 90


@functools.cache
def _kernel(variant: launch.Variant, device: int) -> Any:
    source = launch.kernel_source() + variant.entry_point()
    kernel = cupy.RawKernel(source, launch.ENTRY_POINT, options=launch.COMPILER_OPTIONS)
    if variant.gradient:
        kernel.max_dynamic_shared_size_bytes = launch.parking_bytes(_limits(device)[0])
    return kernel


def _in_kernel_form(problem: Problem) -> Problem:
    """The same problem with every array on the GPU, in a type and layout that the kernel reads."""
    logits, element = problem.logits
    if element == "float64":
        raise MotionPieceError("logits on a GPU must be float32, float16 or bfloat16, not float64")
    targets, target_element = problem.targets
    readable = ("float32", "float16", "bfloat16") if problem.has_weights else ("int64", "int32")
    if target_element not in readable:
        target_element = readable[0]
        targets = targets.astype(target_element)
    return Problem(
        Operand(_with_dense_rows(logits), element),
        Operand(_with_dense_rows(targets), target_element),
        None if problem.allowed is None else _with_dense_rows(problem.allowed),
        problem.ignore_index,
        problem.smoothing,
        problem.check_targets,
    )


def _with_dense_rows(array: Array) -> Array:
    if not isinstance(array, cupy.ndarray):
        array = cupy.asarray(array)
    if array.ndim == 2 and array.strides[1] != array.itemsize:
        return cupy.ascontiguousarray(array)
    return array
