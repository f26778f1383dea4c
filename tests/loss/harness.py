"""Runs the CUDA source on the CPU, with the launch shapes and arguments that a GPU would get."""

from __future__ import annotations

import ctypes
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from motionpiece.loss import launch
from motionpiece.loss.problem import Operand, Problem

from .reference import Case

H100_SHARED_BYTES = 227 << 10
_FAULTS = {
    1: "access out of bounds",
    2: "misaligned access",
    3: "deadlock at a barrier or shuffle",
    4: "write past the block's shared memory",
    5: "read of the shared memory of a block that has ended",
}


class KernelFault(AssertionError):
    pass


class Outcome(NamedTuple):
    loss: np.ndarray
    gradient: np.ndarray | None
    bad_target: bool
    logit_bytes_read: int


def problem_of(case: Case) -> Problem:
    logits = Operand(case.stored, case.element)
    targets = Operand(case.targets, case.targets.dtype.name)
    allowed = case.options()["allowed"]
    return Problem(logits, targets, allowed, case.ignore_index, case.smoothing, True)


def _name(variant: launch.Variant) -> str:
    return "_".join(map(str, variant))


def _address_of(array: np.ndarray) -> int:
    return array.ctypes.data


def _extent(array: np.ndarray) -> tuple[int, int]:
    spans = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
    start = _address_of(array)
    low, high = sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans)
    return start + low, start + high + array.itemsize


class EmulatedGpu:
    def __init__(self, folder: Path, variants: Iterable[launch.Variant], source: str) -> None:
        (folder / "cross_entropy.cu").write_text(source)
        entry_points = [variant.entry_point(_name(variant)) for variant in sorted(set(variants))]
        (folder / "entry_points.inc").write_text("".join(entry_points))
        harness, library = Path(__file__).with_name("harness.cpp"), folder / "harness.so"
        flags = ["-std=c++17", "-O0", "-shared", "-fPIC", "-fvisibility-inlines-hidden"]
        subprocess.run(["c++", *flags, "-I", folder, harness, "-o", library], check=True)
        self._library = ctypes.CDLL(str(library))
        self._library.logit_bytes_read.restype = ctypes.c_uint64
        assert self._library.arguments_size() == launch.ARGUMENTS.size

    def run(
        self, problem: Problem, with_gradient: bool, geometry: launch.Geometry | None = None
    ) -> Outcome:
        logits = problem.logits.array
        rows, classes = logits.shape
        if geometry is None:
            row_bytes = classes * logits.itemsize
            geometry = launch.choose_geometry(row_bytes, with_gradient, H100_SHARED_BYTES)
        # Outputs start as a value that no case expects, so an element left unwritten is noticed.
        loss = np.full(rows, -12345, np.float32)
        gradient = np.full(logits.shape, 20000, logits.dtype) if with_gradient else None
        bad_target = np.zeros((), np.int32)
        arrays = (logits, problem.targets.array, problem.allowed, loss, gradient, bad_target)
        ranges = np.array([_extent(array) for array in arrays if array is not None], np.uintp)
        fault = self._library.launch(
            self._library[
                _name(launch.Variant.of(problem, with_gradient, geometry.blocks_per_row))
            ],
            launch.pack_arguments(problem, geometry, loss, gradient, bad_target, _address_of),
            geometry.blocks(rows),
            geometry.threads_per_row,
            geometry.rows_per_block,
            geometry.blocks_per_row,
            geometry.shared_bytes,
            ranges.ctypes.data_as(ctypes.c_void_p),
            len(ranges),
        )
        if fault:
            raise KernelFault(_FAULTS[fault])
        return Outcome(loss, gradient, bool(bad_target), self._library.logit_bytes_read())
