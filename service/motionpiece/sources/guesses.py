"""What kind each of a dataset's columns is likely to be, and which tolerance suits it."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from motionpiece.quantize.arrays import Floats
from motionpiece.quantize.kinds import Angle
from motionpiece.quantize.rotations import Rotation
from motionpiece.sources import noise
from motionpiece.sources.evidence import Evidence
from motionpiece.sources.profile import Profile, span_of
from motionpiece.sources.rotations import LikelyRotation
from motionpiece.sources.scanned import Scanned

_DELTA_NAME = re.compile(r"(?<![a-z])(delta|vel|velocity|d[xyz]|droll|dpitch|dyaw)(?![a-z])")
# A smooth delta is called a position. That is the safer mistake: a wrong --delta does more harm
# than a missing one.
_CHANGE_OF_DELTA, _CHANGE_BESIDE_DELTAS = 1 / 3, 1 / 10
_MOST_EXCERPTS = 500
# A default tolerance above half of a column's travel would erase it, and gives way to a tenth.
ERASING_SHARE, KEEPING_SHARE = 1 / 2, 1 / 10
_NOISES_IN_A_MOTION = 30  # A column that travels fewer standard deviations only jitters.
_FEWEST_DEGREES = 0.01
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
    period: float | None  # Of an angle: 2 pi, 360, or an encoder's ticks.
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


def summarize(
    dataset: Scanned, evidence: Evidence, names: Sequence[str]
) -> tuple[tuple[ColumnSummary, ...], tuple[RotationSummary, ...]]:
    """Guesses what `inspect` shows. `names` are the columns' names with that of their robot."""
    columns, rotations = _with_kinds(dataset, evidence, names), []
    for group in evidence.rotations:
        # Three numbers that each look like a delta are one. Those of others may just flip sign.
        looks = sum(columns[place].kind == "delta" for place in group.columns) > 1
        stated = dataset.stated_deltas[group.columns[0]] is not None
        if looks and not (stated or group.constrained or "flips" in (group.known or "")):
            group = replace(group, delta=True)
        degrees, jitter = rotation_tolerance(group, dataset.profile)
        degrees = min(max(degrees, noise.above(jitter)), 180)
        reason = "default" if degrees == Rotation.degrees else "noise" if degrees > 1 else "motion"
        for place in group.columns:
            plain = replace(columns[place], kind="rotation", levels=(), period=None)
            columns[place] = replace(plain, noise=jitter, tolerance=degrees, tolerance_from=reason)
        rotations.append(_rotation(group, names, degrees))
    return _with_tolerances(columns, evidence), tuple(rotations)


def rotation_tolerance(group: LikelyRotation, profile: Profile) -> tuple[float, float | None]:
    """Returns a default that does not erase its motion, and its noise, both in degrees."""
    paths = group.paths(profile.motions[:_MOST_EXCERPTS])
    axes = [noise.estimate_noise([path[:, axis] for path in paths]) for axis in range(3)]
    jitter = None if None in axes else math.hypot(*filter(None, axes))
    travel = noise.travel_of(np.linalg.norm(noise.spans(paths), axis=1)) if paths else 0
    floor = max(_NOISES_IN_A_MOTION * (jitter or 0), _FEWEST_DEGREES / KEEPING_SHARE)
    erased = floor < travel < Rotation.degrees / ERASING_SHARE
    return float(f"{KEEPING_SHARE * travel:.2g}") if erased else Rotation.degrees, jitter


def travel_beyond_noise(
    evidence: Evidence, place: int, period: float | None, below: float
) -> float:
    """Returns how far a column goes within an episode, or 0 if it only jitters.

    Its noise is looked at only if it goes less far than `below`.
    """
    travel = noise.travel_of(evidence.spans(place, period))
    if not 0 < travel < below or place in evidence.spikes:
        return travel
    found = noise.suggest(_paths(evidence.values(place, _MOST_EXCERPTS), False, period), travel)
    jitters = found is None or found.noise is None or travel < _NOISES_IN_A_MOTION * found.noise
    return 0.0 if jitters else travel


def _with_kinds(dataset: Scanned, evidence: Evidence, names: Sequence[str]) -> list[ColumnSummary]:
    columns, lively, profile = [], set(), dataset.profile
    for place, (name, stated) in enumerate(zip(names, dataset.stated_deltas, strict=True)):
        low, q01, median, q99, high = profile.percentiles[[0, 1, 50, 99, 100], place].tolist()
        levels, deviation, period = profile.levels[place], profile.deviation[place], None
        # From one frame to the next, as a share of the column's spread.
        may_be_delta = stated is None and low < 0 < high and deviation
        change = profile.step[place] / deviation if may_be_delta else 0
        centred = max(abs(profile.mean[place]), abs(median)) <= deviation / 2
        named = stated is None and _DELTA_NAME.search(dataset.own_columns[place].lower())
        if stated or (stated is None and place in evidence.spikes):
            kind = "delta"
        elif levels:
            kind = "discrete" if len(levels) > 1 else "constant"
        elif place in evidence.wraps:
            kind, period = "angle", evidence.wraps[place].period
        else:
            kind = "delta" if named or (centred and change > _CHANGE_OF_DELTA) else "position"
            if not named and change > _CHANGE_BESIDE_DELTAS:
                lively.add(place)
        ends = float(profile.minimum[place]), float(profile.maximum[place]), q01, q99
        columns.append(ColumnSummary(name, kind, *ends, levels * (kind == "discrete"), period))

    # A delta may be smooth, or off centre if the arm mostly goes down. Its neighbours give it away.
    for is_lively, run in itertools.groupby(range(len(columns)), lively.__contains__):
        places = list(run)
        deltas = sum(columns[place].kind == "delta" for place in places)
        if is_lively and deltas >= max(2, len(places) / 2):
            for place in places:
                columns[place] = replace(columns[place], kind="delta")
    return columns


def _rotation(group: LikelyRotation, names: Sequence[str], degrees: float) -> RotationSummary:
    deltas = [("--delta", pattern) for pattern in group.patterns(names) if group.delta]
    amount = "" if degrees == Rotation.degrees else f"={degrees:g}"
    options = (*deltas, ("--rotation", group.text(names) + amount))
    guesses = [group.guess, "taken to turn about the world's axes" if group.delta else None]
    own = tuple(names[place] for place in group.columns)
    guess = "; ".join(filter(None, guesses)) or None
    return RotationSummary(group.kind, own, group.delta, guess, options)


def _with_tolerances(columns: list[ColumnSummary], evidence: Evidence) -> tuple[ColumnSummary, ...]:
    found = {}
    for place, column in enumerate(columns):
        if column.kind not in ("position", "angle", "delta"):
            continue
        values = evidence.values(place, _MOST_EXCERPTS)
        # A joint that idles at zero looks like a delta, and the sum of its noise like motion.
        summed = column.kind == "delta" and not noise.is_white(values)
        steps = float(span_of(np.concatenate(values))) * summed or math.inf
        paths = _paths(values, summed, column.period)
        spans = noise.spans(paths) if summed else evidence.spans(place, column.period)
        suggestion = noise.suggest(paths, noise.travel_of(spans), _SHARE_OF_STEPS * steps)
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
