"""Chooses between NumPy on the CPU and CuPy on a GPU."""

from __future__ import annotations

import functools
import importlib
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from motionpiece.errors import MotionPieceError
from motionpiece.loss.problem import INSTALL_HINT, Array
from motionpiece.storage import one_line

DEVICES = ("auto", "cpu", "cuda")


@dataclass(frozen=True)
class Device:
    name: str  # "cpu" or "cuda"
    xp: ModuleType  # numpy or cupy

    @property
    def description(self) -> str:
        """The GPU's model, or "CPU"."""
        return str(load_cuda_backend().gpu_name()) if self.name == "cuda" else "CPU"

    def to_numpy(self, array: Array) -> Array:
        return array.get() if self.name == "cuda" else array


@functools.cache
def load_cuda_backend() -> ModuleType:
    try:
        return importlib.import_module("motionpiece.loss.cuda_backend")
    except ImportError as error:
        reason = f"CuPy cannot be imported ({one_line(error)}); {INSTALL_HINT}"
        raise MotionPieceError(reason) from error


def why_no_gpu() -> str | None:
    """What keeps this process from using a GPU, or None if nothing does."""
    try:
        reason: str | None = load_cuda_backend().why_unusable()
    except MotionPieceError as error:
        return str(error)
    return reason


def resolve_device(name: str = "auto") -> Device:
    """The device called `name`. "auto" is the GPU if there is one; "cuda" insists on it."""
    if name not in DEVICES:
        raise MotionPieceError(f"device must be one of {', '.join(DEVICES)}, not {name!r}")
    if name != "cpu":
        reason = why_no_gpu()
        if reason is None:
            return Device("cuda", load_cuda_backend().xp)
        if name == "cuda":
            raise MotionPieceError(f"device 'cuda' needs a GPU, but {reason}")
    return Device("cpu", np)
