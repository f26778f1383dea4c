"""What a fit needs of a dataset after its scan, whether it lies in files or in arrays."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Protocol, TypeVar

import numpy as np

from motionpiece.errors import MotionPieceWarning
from motionpiece.quantize.arrays import Indices, Used
from motionpiece.quantize.chunks import Recording, Windowing
from motionpiece.shell import some
from motionpiece.sources.profile import Profile
from motionpiece.sources.rotations import StatedRotation
from motionpiece.sources.source import Source

_Self = TypeVar("_Self")


class Readable(Protocol):
    """Whole episodes that any process can read, such as a `Segment`."""

    @property
    def lengths(self) -> Indices: ...
    @property
    def files(self) -> tuple[str, ...]: ...
    def recording(self, used: Used, weight: float) -> Recording: ...


class Columns(Protocol):
    """What it takes to match a dataset's columns to a tokenizer's."""

    @property
    def name(self) -> str: ...
    @property
    def robot(self) -> str | None: ...
    @property
    def named(self) -> bool: ...
    @property
    def columns(self) -> tuple[str, ...]: ...
    @property
    def own_columns(self) -> tuple[str, ...]: ...


class Scanned(Columns, Protocol):
    """`Dataset` says what each member means."""

    @property
    def source(self) -> Source: ...
    @property
    def fps(self) -> float | None: ...
    @property
    def estimated_fps(self) -> float | None: ...
    @property
    def chunk_frames(self) -> int | None: ...
    @property
    def lengths(self) -> Indices: ...
    @property
    def profile(self) -> Profile: ...
    @property
    def stated_deltas(self) -> tuple[bool | None, ...]: ...
    @property
    def stated_rotations(self) -> tuple[StatedRotation, ...]: ...
    @property
    def data_files(self) -> Sequence[object]: ...
    def identity(self) -> dict[str, Any]: ...
    def as_robot(self: _Self, robot: str) -> _Self: ...
    def at_rate(self: _Self, fps: float, windowing: Windowing, used: Used) -> _Self: ...
    def pieces(self, count: int, frames: int) -> Sequence[Readable]: ...


def balanced_ranges(sizes: Indices, count: int, most: int) -> list[tuple[int, int]]:
    """Cuts items into ranges of about equal total size, and leaves out those that are empty.

    They are `count`, or the least multiple of it that keeps their mean size within `most`.
    """
    count *= -(-int(sizes.sum()) // (count * most))
    middles = np.cumsum(sizes) - sizes / 2
    cuts = np.searchsorted(middles, np.arange(1, count) * (sizes.sum() / count))
    return list(pairwise(sorted({0, *cuts.tolist(), len(sizes)})))


def warn_of_rates(datasets: Sequence[Scanned]) -> None:
    rated = [(d.name, rate) for d in datasets if (rate := d.fps or d.estimated_fps)]
    known = sorted(rate for _, rate in rated)
    stated = {dataset.fps for dataset in datasets if dataset.fps is not None}
    # Timestamps jitter, so the rates that they give must differ by over a tenth.
    if len(stated) > 1 or (known and known[-1] > 1.1 * known[0]):
        rates = some((f"{name} {rate:g} Hz" for name, rate in rated), 12)
        message = (
            f"the datasets differ in rate ({rates}), so a chunk spans a different time in each; "
            "fit --fps resamples them to one"
        )
        warnings.warn(message, MotionPieceWarning, stacklevel=3)


def stored_horizon(datasets: Sequence[Scanned]) -> int | None:
    """Returns the frames of a stored chunk, as reading gives it, if all datasets hold chunks."""
    if any(dataset.chunk_frames is None for dataset in datasets):
        return None
    return max(int(dataset.lengths[0]) for dataset in datasets)


def stride_within(chunk_frames: int | None, stride: int, horizon: int) -> int:
    """Stored chunks that fit the horizon are taken as they are, and not also from each frame on."""
    return max(stride, int(chunk_frames)) if chunk_frames and chunk_frames <= horizon else stride


def stride_for(datasets: Sequence[Scanned], stride: int, horizon: int) -> int:
    return stride_within(stored_horizon(datasets), stride, horizon)


def files_of(segments: Sequence[Readable]) -> str:
    """Returns the files of some segments, short enough for a message."""
    files = list(dict.fromkeys(file for segment in segments for file in segment.files))
    return files[0] if len(files) == 1 else f"{files[0]} to {files[-1]} ({len(files)} files)"
