"""Estimating the memory of a fit before anything is loaded."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from motionpiece.datasets import Dataset
from motionpiece.errors import MotionPieceError

_BYTES_PER_ATOM, _BYTES_PER_CHUNK = 10, 16
_BYTES_PER_ADDRESS = 12  # a frame's file and number, which an error names
_CHANGING = 0.15  # the share of values that take an atom, in lively motion at a tolerance of 2%
_BYTES_PER_SHARD = 200 * 2**20


def fit_bytes(datasets: Sequence[Dataset], horizon: int, stride: int, shards: int) -> float:
    """The frames, and beside them first their sorted copy and then the atoms of every chunk."""
    frames = atoms = 0.0
    for dataset in datasets:
        width, arrays = len(dataset.columns), 1 + bool(dataset.selection.state)
        count = int(dataset.lengths.sum())
        frames += count * width * np.dtype(dataset.recipe.dtype).itemsize * arrays
        frames += count * (_BYTES_PER_ADDRESS + 8 * bool(dataset.recipe.resampling))
        chunks = count / stride + dataset.episode_count * (1 - 1 / stride)
        per_chunk = horizon + width * (1 + _CHANGING * horizon)
        atoms += chunks * (per_chunk * _BYTES_PER_ATOM + _BYTES_PER_CHUNK)
    return frames + max(frames, atoms) + shards * _BYTES_PER_SHARD


def require_memory(
    datasets: Sequence[Dataset], horizon: int, stride: int, shards: int, memory: float, workers: int
) -> None:
    needed = fit_bytes(datasets, horizon, stride, shards)
    if needed <= memory:
        return
    remedies = [f"{math.ceil(needed / memory * workers)} workers like these {workers}"]
    for wider in range(stride + 1, stride + 16 * horizon):
        if fit_bytes(datasets, horizon, wider, shards) <= memory:
            remedies.insert(0, f"--stride {wider}")
            break
    raise MotionPieceError(
        f"this fit needs about {needed / 1e9:.1f} GB of memory and {memory / 1e9:.1f} GB is there; "
        f"use {' or '.join(remedies)} (--memory-gb overrides what is there)"
    )
