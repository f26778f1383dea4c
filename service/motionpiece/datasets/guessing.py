"""What kind each of a dataset's columns is likely to be, and which tolerance suits it."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from motionpiece.datasets import noise
from motionpiece.datasets.dataset import Dataset
from motionpiece.datasets.sampling import read_sample
from motionpiece.datasets.segments import Episodes
from motionpiece.quantize.arrays import Floats
from motionpiece.quantize.kinds import Angle
from motionpiece.quantize.kinds.discrete import MOST_LEVELS, most_levels
from motionpiece.quantize.recognition import LikelyRotation, find_rotations
from motionpiece.quantize.rotations import Rotation, RotationGroup
from motionpiece.tokenizer.signals import SIGNAL_PER_DEGREE

_SAMPLE_FRAMES = 250_000  # Percentiles are exact up to this many frames, and sampled beyond.
_PERIODS = (math.tau, 360.0)
_DELTA_NAME = re.compile(r"(?<![a-z])(delta|vel|velocity|d[xyz]|droll|dpitch|dyaw)(?![a-z])")
# A smooth delta is called a position. That is the safer mistake: a wrong --delta does more harm
# than a missing one.
_CHANGE_OF_DELTA, _CHANGE_BESIDE_DELTAS = 1 / 3, 1 / 10
_MOST_EPISODES = 500
# One value of a delta can be off by twice the tolerance, and the kind may be a wrong guess.
_SHARE_OF_STEPS = 0.1
_SUMMED_FRAMES = 300  # The sum of a delta that runs for hours says nothing of one task.
# Of the distance between a column's extremes. Beside a wild outlier a fit refuses a finer number.
_FINEST, _FINEST_SUM = 1e-7, 1e-4
_FINEST_OF_VALUE, _SMALLEST = 1e-10, 1e-140  # the same far from zero, and near it


@dataclass(frozen=True)
class ColumnSummary:
    name: str
    kind: str  # A guess: "position", "delta", "angle", "rotation", "discrete" or "constant".
    minimum: float
    maximum: float
    q01: float
    q99: float
    levels: tuple[float, ...]  # Of a discrete column.
    period: float | None  # Of an angle: 2 pi or 360.
    # The rest are in the column's units: of the running sum for a delta, degrees for a rotation.
    noise: float | None = None  # A standard deviation.
    tolerance: float | None = None  # None for a column that comes back exactly.
    tolerance_from: str | None = None  # "motion", "noise" or "idle"; "default" for a rotation.


@dataclass(frozen=True)
class RotationSummary:
    """A group of columns that looks like one rotation."""

    kind: str  # As `Rotation` takes it.
    columns: tuple[str, ...]
    delta: bool
    guess: str | None  # What neither the values nor the names settle.
    options: tuple[tuple[str, str], ...]  # The flags that declare it, with their values.


class Tally:
    """Running statistics of each column."""

    def __init__(self, width: int, frames: int) -> None:
        self.lengths: list[int] = []
        self.minimum, self.maximum = np.full(width, np.inf), np.full(width, -np.inf)
        self.levels: list[set[float] | None] = [set() for _ in range(width)]
        self.largest_step, self.squared_steps = np.zeros(width), np.zeros(width)
        self._moments: list[tuple[int, NDArray[Any], NDArray[Any]]] = []
        self._samples: list[NDArray[Any]] = []
        self._share, self._random = min(1.0, _SAMPLE_FRAMES / frames), np.random.default_rng(0)

    def add(self, episodes: Episodes) -> None:
        values = np.array(episodes.actions.T, np.float64, order="C")
        starts, frames = episodes.starts, len(episodes.actions)
        self.lengths += np.diff(starts).tolist()
        self.minimum = np.minimum(self.minimum, values.min(axis=1))
        self.maximum = np.maximum(self.maximum, values.max(axis=1))
        self._moments.append((frames, values.mean(axis=1), values.var(axis=1)))
        self._samples.append(values[:, self._random.random(frames) < self._share])
        steps = np.abs(np.diff(values, axis=1))
        steps[:, starts[1:-1] - 1] = 0  # From one episode to the next is no motion.
        self.largest_step = np.maximum(self.largest_step, steps.max(axis=1, initial=0))
        self.squared_steps += (steps**2).sum(axis=1)
        for place, levels in enumerate(self.levels):
            if levels is not None:
                levels.update(np.unique(values[place] + 0.0)[: MOST_LEVELS + 1].tolist())
                self.levels[place] = levels if len(levels) <= MOST_LEVELS else None

    def statistics(self) -> dict[str, NDArray[Any]]:
        counts, means, variances = map(np.array, zip(*self._moments, strict=True))
        mean = np.average(means, axis=0, weights=counts)
        variance = np.average(variances + (means - mean) ** 2, axis=0, weights=counts)
        low, median, high = np.percentile(np.concatenate(self._samples, 1), [1, 50, 99], axis=1)
        extremes = {"min": self.minimum, "max": self.maximum}
        return {
            **extremes,
            "mean": mean,
            "std": variance**0.5,
            "q01": low,
            "q50": median,
            "q99": high,
        }


def summarize(
    dataset: Dataset, tally: Tally, measured: dict[str, NDArray[Any]]
) -> tuple[tuple[ColumnSummary, ...], tuple[RotationSummary, ...]]:
    sample = read_sample(dataset)
    episodes = [
        one.astype(float) for one in np.split(sample.actions, sample.starts[1:]) if len(one)
    ]
    episodes = episodes[:: len(episodes) // _MOST_EPISODES + 1]
    columns, rotations = _with_kinds(dataset, tally, measured), []
    for group in find_rotations(sample.actions, dataset.own_columns):
        # Three numbers that each look like a delta are one. A quaternion's may just flip sign.
        looks = not group.constrained and sum(columns[p].kind == "delta" for p in group.columns) > 1
        stated = dataset.stated_deltas[group.columns[0]]
        group = replace(group, delta=(group.delta or looks) if stated is None else stated)
        jitter = _rotation_noise(group, episodes)
        degrees = min(max(Rotation.degrees, noise.above(jitter)), 180)
        reason = "default" if degrees == Rotation.degrees else "noise"
        for place in group.columns:
            plain = replace(columns[place], kind="rotation", levels=(), period=None)
            columns[place] = replace(plain, noise=jitter, tolerance=degrees, tolerance_from=reason)
        rotations.append(_rotation(group, dataset.columns, degrees))
    return _with_tolerances(columns, episodes), tuple(rotations)


def _with_kinds(
    dataset: Dataset, tally: Tally, measured: dict[str, NDArray[Any]]
) -> list[ColumnSummary]:
    columns, lively = [], set()
    for place, (name, stated) in enumerate(
        zip(dataset.columns, dataset.stated_deltas, strict=True)
    ):
        own = {statistic: float(values[place]) for statistic, values in measured.items()}
        levels, period = tally.levels[place], None
        change = _change(own, tally, place) if stated is None else 0
        centred = max(abs(own["mean"]), abs(own["q50"])) <= own["std"] / 2
        named = stated is None and _DELTA_NAME.search(dataset.own_columns[place].lower())
        if stated:
            kind = "delta"
        elif own["min"] == own["max"]:
            kind = "constant"
        elif levels is not None and len(levels) <= most_levels(sum(tally.lengths)):
            kind = "discrete"
        elif period := _period(own, tally, place):
            kind = "angle"
        else:
            kind = "delta" if named or (centred and change > _CHANGE_OF_DELTA) else "position"
            if not named and change > _CHANGE_BESIDE_DELTAS:
                lively.add(place)
        shown = tuple(sorted(levels)) if levels and kind == "discrete" else ()
        ends = own["min"], own["max"], own["q01"], own["q99"]
        columns.append(ColumnSummary(name, kind, *ends, shown, period))

    # A delta may be smooth, or off centre if the arm mostly goes down. Its neighbours give it away.
    for is_lively, run in itertools.groupby(range(len(columns)), lively.__contains__):
        places = list(run)
        deltas = sum(columns[place].kind == "delta" for place in places)
        if is_lively and deltas >= max(2, len(places) / 2):
            for place in places:
                columns[place] = replace(columns[place], kind="delta")
    return columns


def _period(own: dict[str, float], tally: Tally, place: int) -> float | None:
    """2 pi or 360 if the column is an angle that wraps, else None.

    Such a column stays within one turn, and somewhere jumps by nearly a whole turn in one frame.
    """
    for period in _PERIODS:
        slack = period / 1000
        within = any(
            low - slack <= own["min"] and own["max"] <= low + period + slack
            for low in (-period / 2, 0)
        )
        if within and tally.largest_step[place] > 0.9 * period:
            return period
    return None


def _change(own: dict[str, float], tally: Tally, place: int) -> float:
    """From one frame to the next, as a share of the column's spread; 0 unless it has both signs."""
    if not (own["min"] < 0 < own["max"] and own["std"]):
        return 0.0
    steps = max(sum(tally.lengths) - len(tally.lengths), 1)
    return math.sqrt(tally.squared_steps[place] / steps) / own["std"]


def _rotation(group: LikelyRotation, names: Sequence[str], degrees: float) -> RotationSummary:
    deltas = [("--delta", pattern) for pattern in group.patterns(names) if group.delta]
    amount = "" if degrees == Rotation.degrees else f"={degrees:g}"
    options = (*deltas, ("--rotation", group.text(names) + amount))
    guesses = [group.guess, "taken to turn about the world's axes" if group.delta else None]
    own = tuple(names[place] for place in group.columns)
    guess = "; ".join(filter(None, guesses)) or None
    return RotationSummary(group.kind, own, group.delta, guess, options)


def _rotation_noise(found: LikelyRotation, episodes: Sequence[Floats]) -> float | None:
    """In degrees, about all three axes together."""
    unit, places = "degrees" if found.degrees else "radians", tuple(range(len(found.columns)))
    group, paths = RotationGroup(found.kind, places, found.delta, "world", unit), []
    for episode in episodes:
        values = episode.take(found.columns, axis=1)
        poses = group.to_quaternions(values)
        if np.isfinite(poses).all():
            own = group if found.delta else replace(group, reference=tuple(poses[0].tolist()))
            signals = own.to_native().to_signals(values[None])[0, :, :3] / SIGNAL_PER_DEGREE
            paths.append(signals.cumsum(axis=0) if found.delta else signals)
    axes = [noise.estimate_noise([path[:, axis] for path in paths]) for axis in range(3)]
    return None if None in axes else math.hypot(*filter(None, axes))


def _with_tolerances(
    columns: list[ColumnSummary], episodes: Sequence[Floats]
) -> tuple[ColumnSummary, ...]:
    found = {}
    for place, column in enumerate(columns):
        if column.kind not in ("position", "angle", "delta") or not episodes:
            continue
        values = [episode[:, place] for episode in episodes]
        # A joint that idles at zero looks like a delta, and the sum of its noise like motion.
        summed = column.kind == "delta" and not noise.is_white(values)
        steps = (column.q99 - column.q01) * summed or math.inf
        suggestion = noise.suggest(_paths(values, summed, column.period), _SHARE_OF_STEPS * steps)
        share = _FINEST_SUM if column.kind == "delta" else _FINEST
        finest = share * (column.maximum - column.minimum) + _FINEST_OF_VALUE * abs(column.maximum)
        if suggestion and suggestion.tolerance > max(finest, _SMALLEST):
            found[place] = suggestion
    for place, one in noise.with_idle_limbs(found, [column.name for column in columns]).items():
        columns[place] = replace(
            columns[place], noise=one.noise, tolerance=one.tolerance, tolerance_from=one.reason
        )
    return tuple(columns)


def _paths(episodes: list[Floats], summed: bool, period: float | None) -> list[Floats]:
    if summed:
        return [
            values[first : first + _SUMMED_FRAMES].cumsum()
            for values in episodes
            for first in range(0, len(values), _SUMMED_FRAMES)
        ]
    return list(map(Angle(period).path, episodes)) if period else episodes
