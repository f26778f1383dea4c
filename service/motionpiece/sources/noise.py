"""How noisy a column is, and the tolerance that follows. docs/tolerances.md gives the rules."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from motionpiece.quantize.arrays import Floats
from motionpiece.quantize.kinds.discrete import MOST_LEVELS
from motionpiece.sources.profile import span_of

_HIGHEST_ORDER, _FEWEST_DIFFERENCES = 6, 30
_FEWEST_STEPS, _UNRELATED = 500, 0.1  # the correlation of neighbouring frames
_MEDIAN_OF_NORMAL = 0.6745  # of its magnitude
_NOISES = 3  # standard deviations in a tolerance
_SHARE_OF_TRAVEL = 0.02
_IDLE = 0.1  # of the travel of a limb at work
_LIMB = 5  # columns; a position and a gripper, which have units of their own, are only four
_ALIKE = 3  # the factor within which the values of two limbs are taken to have one unit
_SIDE = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])")


class Suggestion(NamedTuple):
    noise: float | None  # None if the episodes are too short to tell
    tolerance: float
    reason: str  # "motion", "noise" or "idle"
    travel: float
    magnitude: float


def estimate_noise(paths: Sequence[Floats]) -> float | None:
    """The standard deviation of white noise on a column, given its path in each episode.

    High differences cancel smooth motion, and their median ignores jumps. Rough motion is left in
    them, but it grows with the time between frames and noise does not. So the variance is measured
    one and two frames apart, and continued to none.
    """
    for order in range(_HIGHEST_ORDER, 1, -1):
        if sum(max(len(path) - 2 * order, 0) for path in paths) >= _FEWEST_DIFFERENCES:
            near, far = (_roughness(paths, order, lag) for lag in (1, 2))
            growth = min(max(far / near, 1), 2) if near else 1
            return near * math.sqrt(max(2 - growth**2, 0))
    return None


def _roughness(paths: Sequence[Floats], order: int, lag: int) -> float:
    differences = [np.diff(path[first::lag], order) for path in paths for first in range(lag)]
    typical = float(np.median(np.abs(np.concatenate(differences))))
    return typical / _MEDIAN_OF_NORMAL / math.sqrt(math.comb(2 * order, order))


def is_white(episodes: Sequence[Floats]) -> bool:
    """Whether enough frames show that one says nothing about the next."""
    steps = np.concatenate([np.diff(values) for values in episodes])
    spread = np.concatenate(episodes).var()
    return len(steps) >= _FEWEST_STEPS and bool(steps.var() > 2 * (1 - _UNRELATED) * spread)


def spans(paths: Sequence[Floats]) -> Floats:
    return np.array([span_of(path) for path in paths])


def travel_of(spans: Floats) -> float:
    """Returns how far a column usually goes within an episode, given how far it goes in each."""
    # The upper quartile, since a joint may have no part in most episodes.
    travel = float(np.percentile(spans, 75))
    if travel < _IDLE * spans.max():
        travel = float(np.median(spans[spans >= _IDLE * spans.max()]))
    return travel


def suggest(paths: Sequence[Floats], travel: float, most: float = math.inf) -> Suggestion | None:
    """Returns None for a column that moves within no episode. Only noise can exceed `most`."""
    if not travel > 0:
        return None
    values = np.concatenate(paths)
    noise = estimate_noise(paths)
    noise = None if noise is None else max(noise, _rounding_noise(values))
    wanted = {"motion": _rounded(min(_SHARE_OF_TRAVEL * travel, most)), "noise": above(noise)}
    reason = max(wanted, key=wanted.__getitem__)
    magnitude = float(np.percentile(np.abs(values), 99))
    return Suggestion(noise, wanted[reason], reason, travel, magnitude)


def _rounding_noise(values: Floats) -> float:
    """Of an encoder's counts. A slow joint shows none in its differences, which are mostly 0."""
    distinct = np.unique(values)
    on_a_grid = MOST_LEVELS < len(distinct) <= len(values) / 2
    return float(np.diff(distinct).min()) / math.sqrt(12) if on_a_grid else 0.0


def above(noise: float | None) -> float:
    """A tolerance within which such noise takes no tokens."""
    return _rounded(_NOISES * (noise or 0))


def _rounded(tolerance: float) -> float:
    return float(f"{tolerance:.2g}")


def with_idle_limbs(found: Mapping[int, Suggestion], names: Sequence[str]) -> dict[int, Suggestion]:
    """By column. One that hardly moves gets the finest tolerance of those like it that do.

    An idle arm drifts smoothly, so nothing in its own values says that the drift means nothing.
    But a gripper in metres beside joints in radians only seems idle: it travels much of its size.
    """
    result = dict(found)

    def follow(idle: Sequence[int], others: Sequence[int], fewest: int) -> None:
        travel = max(found[place].travel for place in idle)
        busy = [found[place].tolerance for place in others if travel < _IDLE * found[place].travel]
        for place in idle if len(busy) >= fewest else ():
            same_unit = len(idle) == 1 or found[place].travel < _IDLE * found[place].magnitude
            if same_unit and result[place].tolerance < min(busy):
                result[place] = found[place]._replace(tolerance=min(busy), reason="idle")

    sideless = {place: _SIDE.sub("", names[place].lower()) for place in found}
    for place in found:
        follow([place], [other for other in found if sideless[other] == sideless[place]], 1)
        if set(limb := range(place, place + _LIMB)) <= found.keys():
            size = max(found[member].magnitude for member in limb)
            follow(limb, [n for n in found if found[n].magnitude <= _ALIKE * size], _LIMB)
    return result
