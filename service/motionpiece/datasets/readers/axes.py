"""Which axis of an array is time, and which of its steps only pad the shorter episodes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from motionpiece import shell
from motionpiece.datasets import names
from motionpiece.datasets.readers.episode_ends import is_last_flag, role_of
from motionpiece.datasets.readers.from_arrays import Header, column_name

_MASKS = {"mask", "masks", "valid", "valids", "filled"}
_MASKS |= {f"{word}_mask" for word in ("existence", "valid", "attention", "pad", "padding")}
_FEWEST_STEPS, _SAMPLE = 8, 256
# Neighbours that are unrelated have a roughness of 1, and the frames of a motion far less.
_SMOOTH, _ROUGH = 0.2, 0.6
# Steps from episode to episode, in steps from frame to frame: of a noisy motion, and a smooth one.
_LONGER, _FAR_LONGER = 1.4, 4


@dataclass(frozen=True)
class Padding:
    """How episodes of several lengths lie in one array of three axes."""

    time_axis: int
    lengths: list[int]
    told_by: str


def is_mask(path: str) -> bool:
    return names.plain(column_name(path)) in _MASKS


def find_padding(
    action: str, headers: Mapping[str, Header], array: Callable[[str], Any]
) -> Padding | None:
    """Goes by a mask, else by a list of lengths, else by steps of zeros or NaN at the end."""
    shape, values = headers[action].shape[:2], array(action)
    for path in _masks(shape, headers):
        real = np.reshape(array(path)[...], shape) != 0
        real = ~real if "pad" in path and not real[0, 0] else real
        if found := _padding(real, values, f"{path!r} marks them as padding"):
            return found
    for path, header in headers.items():
        if role_of(path) == "lengths" and len(header.shape) == 1 and header.dtype.kind in "iuf":
            lengths = np.asarray(array(path)[...]).astype(np.int64)
            if lengths.sum() == shape[0]:  # They count rows, which are then chunks.
                return None
            axes = [a for a in (1, 0) if len(lengths) == shape[1 - a] and lengths.max() <= shape[a]]
            if axes and lengths.min() >= 0:
                reason = f"they lie past the lengths in {path!r}"
                return Padding(_smoothest(values, axes), lengths.tolist(), reason)
    # A few padded rows are stored chunks at the ends of episodes.
    last_steps = (values[:_SAMPLE, shape[1] - 1], values[shape[0] - 1, :_SAMPLE])
    if shape[1] > 3 and any(_is_real(steps).mean() <= 0.75 for steps in last_steps):
        found = _padding(_is_real(values[...]), values, "they are zeros or NaN that pad episodes")
        if found and 0 < min(found.lengths) < max(found.lengths):
            return found
    return None


def doubt_about_chunks(
    action: str, headers: Mapping[str, Header], array: Callable[[str], Any]
) -> str | None:
    """Returns why the last two axes of an array of three may be no chunk, if there is a reason."""
    shape, name = headers[action].shape, column_name(action)
    chunks, flat = (shell.join("--column", f"{name}:{form}") for form in ("chunks", "flat"))
    sample = np.asarray(array(action)[:_SAMPLE, :_SAMPLE])
    if _runs_along_first_axis(sample):
        return (
            f"{name!r} has the shape {shape}, and is continuous along its first axis only. If "
            "that is time and the second counts episodes, save it with those axes swapped, or "
            f"with a mask of the real steps. Else pass {flat} (a row is one frame) or {chunks}"
        )
    flags = (p for p, header in headers.items() if is_last_flag(p) and header.shape == shape[:2])
    for path in (*_masks(shape[:2], headers), *flags):
        marks = np.asarray(array(path)[...])
        if not marks.all() if is_mask(path) else marks[:, :-1].any():
            return (
                f"{path!r} marks steps within the rows of {name!r}, so a row is no single stretch "
                f"of motion; save it with np.savez(file, *episodes), or pass {chunks}"
            )
    return None


def is_transposed(header: Header, values: Callable[[], Any]) -> bool:
    """Returns whether a few long rows are the columns of an episode, as MATLAB stores them."""
    rows, width = header.shape
    if not 3 <= rows <= width // 2 or width < 32:
        return False
    sample = np.asarray(values()[:_SAMPLE, :_SAMPLE])
    return _roughness(sample, 1) < _SMOOTH / 4 and _roughness(sample, 0) > _SMOOTH


def _masks(shape: tuple[int, ...], headers: Mapping[str, Header]) -> list[str]:
    return [p for p, h in headers.items() if is_mask(p) and h.shape in (shape, (*shape, 1))]


def _is_real(steps: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray((np.nan_to_num(steps) != 0).any(axis=-1))


def _padding(real: NDArray[np.bool_], values: Any, told_by: str) -> Padding | None:
    """Along time, no real step follows one of padding."""
    falling = (a for a in (1, 0) if (np.diff(real.astype(np.int8), axis=a) <= 0).all())
    axes = [axis for axis in falling if real.shape[axis] >= _FEWEST_STEPS]
    if real.all() or not axes:
        return None
    axis = _smoothest(values, axes)
    return Padding(axis, real.sum(axis).tolist(), told_by)


def _smoothest(values: Any, axes: list[int]) -> int:
    sample = np.nan_to_num(np.asarray(values[:_SAMPLE, :_SAMPLE], np.float64))
    return min(axes, key=lambda axis: np.abs(np.diff(sample, axis=axis)).sum())


def _runs_along_first_axis(values: NDArray[Any]) -> bool:
    """Returns whether the columns take longer steps along the second axis than along the first.

    The frames of a noisy chunk are rough too, but lie no further apart than the chunks do. Episodes
    that were recorded in a row may be alike, but less so than one frame and the next.
    """
    values = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
    roughness = _roughness(values, 1)
    if len(values) < 3 or not roughness > _SMOOTH / 2 or _rows_overlap(values):
        return False
    first, second = (np.abs(np.diff(values, axis=axis)).mean((0, 1)) for axis in (0, 1))
    share = np.median(first[second > 0] / second[second > 0])
    return bool(share * (_LONGER if roughness > _ROUGH else _FAR_LONGER) < 1)


def _rows_overlap(values: NDArray[np.float64]) -> bool:
    """Returns whether rows go on in later rows, as stored chunks of every few frames do."""
    moving = np.ptp(values, 1).any(-1)
    for later in range(1, len(values) // 4):
        same = (values[later:, :-1] == values[:-later, 1:]).all((1, 2))
        if 2 * (same & moving[later:]).sum() > moving.sum():
            return True
    return False


def _roughness(values: NDArray[Any], axis: int) -> float:
    """Returns how far neighbours along an axis differ, as a share of how far any two do."""
    values = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
    if values.shape[axis] < 3:
        return np.nan
    spread = 2 * values.var(axis, ddof=1)
    steps = np.square(np.diff(values, axis=axis)).mean(axis)
    moving = np.ptp(values, axis) > 0
    return float(np.median(steps[moving] / spread[moving])) if moving.any() else np.nan
