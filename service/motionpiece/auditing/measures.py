"""Reduces one episode to the numbers by which it is compared with others.

Values are measured from each column's centre, as a share of its span, so that no threshold depends
on a robot's units.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from motionpiece.quantize.arrays import Floats, Indices
from motionpiece.tokenizer.tokenizer import Tokenizer

CHUNK_FRAMES = 16
_TOKEN_TOLERANCE, _TOKEN_COLUMNS = 0.005, 64
_AT_REST = 0.03  # A column that stays this close to where it was has not started to move.
_WIDEST_SPAN = 3  # times the span of three quarters of the episodes
_UNREST = 2  # A leap counts by what it exceeds this many times the jolts around it.
_FARTHEST = 1e6  # spans; it keeps squares finite


@dataclass(frozen=True)
class Scale:
    """Where each column of a dataset usually lies."""

    centre: Floats
    span: Floats

    @classmethod
    def of(cls, extremes: Floats) -> Scale:
        """Takes the (episodes, 2, columns) lowest and highest values of each episode.

        A quarter of the episodes may lie anywhere without changing the result much.
        """
        lows = np.quantile(extremes[:, 0], [0.25, 0.05], axis=0, method="higher")
        highs = np.quantile(extremes[:, 1], [0.75, 0.95], axis=0, method="lower")
        (usual, wide), whole = highs - lows, np.ptp(extremes, axis=(0, 1))
        # A column that most episodes hardly use has its true span in the few that do.
        middle, upper = np.quantile(np.ptp(extremes, axis=1), [0.5, 0.75], axis=0, method="lower")
        variety = np.square(upper / np.maximum(middle, upper / 10 + 1e-300))
        widest = _WIDEST_SPAN * usual * np.maximum(variety, 1)
        span = np.where(usual > 0, np.minimum(wide, widest), whole)
        return cls((lows[0] + highs[0]) / 2, np.where(span > 0, span, 1))

    def apply(self, actions: Floats) -> Floats:
        return np.clip((actions - self.centre) / self.span, -_FARTHEST, _FARTHEST)

    def undo(self, values: Floats) -> Floats:
        return values * self.span + self.centre


@dataclass(frozen=True)
class Measures:
    """`sizes` says how much of each trait the episode has, and `rows` where in it that begins.

    Each has an entry for each column, or a single one if the trait is of the whole robot.
    """

    frames: int
    levels: Floats  # (5, columns): the first, last, lowest, middle and highest values
    sizes: dict[str, Floats]
    rows: dict[str, Indices]


def measure(values: Floats) -> Measures:
    """Measures an episode's (frames, columns) values, which a `Scale` has been applied to."""
    steps = np.diff(values, axis=0, prepend=values[:1])
    still = steps == 0
    at_end = (values == values.min(axis=0)) | (values == values.max(axis=0))
    # A column may wait for its turn, and stay where it is once its work is done.
    moves = (~still).cumsum(axis=0)
    in_use = (moves > 0) & (moves < moves[-1])
    # A hold counts only while the robot goes on, so that a pause is no frozen sensor.
    held = still & ~still.all(axis=1, keepdims=True)
    jolts = np.abs(steps - _running_median(steps, "reflect"))
    unrest = _UNREST * _mean_around(jolts)
    spikes = np.maximum(np.abs(values - _running_median(values, "edge")) - unrest, 0)
    jolts = np.maximum(jolts - unrest, 0)
    under_way = (_rest(values) <= np.arange(len(values))) & (
        np.arange(len(values)) < len(values) - _rest(values[::-1])
    )
    peaks = {
        "spike": _peak(spikes),
        "jolt": _peak(jolts),
        "shared jolt": _peak(np.sort(jolts, axis=1)[:, :-1][:, -3:].sum(axis=1, keepdims=True)),
        "hold": _longest_run(still, held & ~at_end),
        "stall": _longest_run(still.all(axis=1, keepdims=True), under_way[:, None]),
        "pinned": ((held & at_end).sum(axis=0), _longest_run(still, held & at_end)[1]),
        "cut": (
            (held & at_end & in_use).sum(axis=0),
            _longest_run(still, held & at_end & in_use)[1],
        ),
        "tokens": _tokens(values),
    }
    sizes = {name: size.astype(float) for name, (size, _) in peaks.items()}
    sizes["range"] = np.ptp(values, axis=0)
    sizes["idle start"], sizes["idle end"] = np.array(
        [[_rest(values)], [_rest(values[::-1])]], float
    )
    sizes["roughness"] = np.median(np.abs(np.diff(steps, axis=0, prepend=0)), axis=0)
    levels = np.vstack([values[[0, -1]], np.percentile(values, [2, 50, 98], axis=0)])
    return Measures(len(values), levels, sizes, {name: row for name, (_, row) in peaks.items()})


def _running_median(values: Floats, ends: Any) -> Floats:
    """Returns the median of five frames around each. It follows a step and ignores a spike."""
    padded = np.pad(values, ((2, 2), (0, 0)), ends)
    a, b, c, d, e = (padded[ahead : ahead + len(values)] for ahead in range(5))
    # Neither the lowest nor the highest of the first four is the median. A sort is slower.
    low = np.maximum(np.minimum(a, b), np.minimum(c, d))
    high = np.minimum(np.maximum(a, b), np.maximum(c, d))
    median: Floats = np.clip(e, np.minimum(low, high), np.maximum(low, high))
    return median


def _mean_around(sizes: Floats) -> Floats:
    """Returns for each frame the mean of those that lie three to eight frames from it."""
    sums = np.pad(sizes, ((9, 8), (0, 0)), "reflect").cumsum(axis=0)
    means: Floats = (sums[17:] - sums[:-17] - (sums[11:-6] - sums[6:-11])) / 12
    return means


def _peak(sizes: Floats) -> tuple[Floats, Indices]:
    return sizes.max(axis=0), sizes.argmax(axis=0)


def _rest(values: Floats) -> int:
    """Returns how many frames pass before any column moves away from its first value."""
    away = (np.abs(values - values[0]) > _AT_REST).any(axis=1)
    return int(away.argmax()) if away.any() else len(values)


def _longest_run(going_on: np.ndarray, counted: np.ndarray) -> tuple[Floats, Indices]:
    """Returns the most `counted` frames in one run of `going_on`, and the row before that run."""
    rows = np.arange(len(going_on))[:, None]
    before = np.maximum.accumulate(np.where(going_on, 0, rows), axis=0)
    totals = np.cumsum(going_on & counted, axis=0)
    size, last = _peak(totals - np.take_along_axis(totals, before, axis=0))
    return size, before[last, np.arange(len(last))]


@functools.lru_cache(maxsize=8)
def _tokenizer(columns: int) -> Tokenizer:
    """This vocabulary has no head, so a row's length follows from its motion alone."""
    return Tokenizer.pretrained(CHUNK_FRAMES, columns, _TOKEN_TOLERANCE, vocabulary="universal-1")


def _tokens(values: Floats) -> tuple[Floats, Indices]:
    """Returns the mean tokens that a chunk's motion takes, and the row of the dearest chunk.

    The pretrained vocabulary needs no fit. Each chunk is centred, so that its place costs nothing.
    """
    padded = np.pad(values, ((0, max(0, CHUNK_FRAMES - len(values))), (0, 0)), "edge")
    chunks = padded[: len(padded) // CHUNK_FRAMES * CHUNK_FRAMES]
    chunks = chunks.reshape(-1, CHUNK_FRAMES, values.shape[1])
    chunks = np.clip(chunks - chunks.mean(axis=1, keepdims=True), -1, 1)
    groups = np.array_split(chunks, -(-values.shape[1] // _TOKEN_COLUMNS), axis=2)
    lengths = np.sum([np.diff(_tokenizer(g.shape[2]).encode_flat(g)[1]) for g in groups], axis=0)
    return lengths.mean(keepdims=True), lengths.argmax(keepdims=True) * CHUNK_FRAMES
