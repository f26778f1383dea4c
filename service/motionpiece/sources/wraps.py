"""Finds columns that go around a circle, and deltas that were taken across its seam."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from motionpiece.quantize.arrays import Floats
from motionpiece.quantize.kinds import Angle
from motionpiece.sources.profile import Profile

_TURNS = (math.tau, 360.0)
_TICKS = tuple(float(2**bits) for bits in range(10, 17))  # in a turn of a servo or an encoder
_JUMP = 0.9  # of a period
_NEAR_THE_SEAM = 0.02  # of a period
_FEWEST_JUMPS = 3  # to suspect a period that is none of the usual ones
_MOST_SPIKES = 0.1  # of all frames


class Wrap(NamedTuple):
    period: float
    certain: bool  # Otherwise the period is none of the usual ones, and only the user can tell.


def find_wrap(profile: Profile, place: int) -> Wrap | None:
    """Returns the period of a column that stays within one turn and jumps by nearly a whole one.

    A gripper or a steering command can also jump from end to end. But it rests at its very ends,
    or arrives out of nowhere, while an angle glides through its seam at its usual pace.
    """
    low, high, values = profile.minimum[place], profile.maximum[place], profile.sample[:, place]
    if profile.levels[place] or not (
        high < 1e30 and profile.largest_step[place] > _JUMP * (high - low)
    ):
        return None
    whole = bool((values == np.rint(values)).all())
    usual = [
        period
        for period in (*_TURNS, *_TICKS * whole)
        if profile.largest_step[place] > _JUMP * period
        and any(
            start - period / 1000 <= low and high <= start + period * 1.001
            for start in (-period / 2, 0)
        )
    ]
    period = usual[0] if usual else _rounded_up(high - low + whole)
    halfway = profile.steps_between(place, 0.27 * period, 0.7 * period)
    if halfway > profile.steps_between(place, 0.75 * period, 2 * period):
        return None
    if period == math.tau and high - low > 0.99 * period:
        return Wrap(period, True)

    before, across, after = _around_jumps(profile, place, period)
    pace = np.median(np.maximum(abs(before), abs(after))) if len(across) else 0
    glides = not len(across) or np.median(abs(across)) <= 3 * max(pace, whole)
    goes_on = len(across) > 0 and np.mean((before * across > 0) & (after * across > 0)) >= 0.7
    if not usual:
        return Wrap(period, False) if len(across) >= _FEWEST_JUMPS and glides and goes_on else None
    near = np.minimum(values - low, high - values) <= _NEAR_THE_SEAM * period
    rests = 2 * np.count_nonzero((values == low) | (values == high)) > near.sum()
    return Wrap(period, True) if glides and (goes_on or not rests) else None


def find_spikes(profile: Profile, place: int) -> float | None:
    """Returns the turn by which a few of a column's small values are off, or None.

    That is what comes of subtracting two angles that lie on either side of their seam.
    """
    values = profile.sample[:, place]
    peak = max(-profile.minimum[place], profile.maximum[place])
    for turn in _TURNS:
        if _JUMP * turn < peak <= turn * 1.001 and not profile.levels[place]:
            small, spikes = (
                values[abs(values) < turn / 8],
                np.count_nonzero(abs(values) > turn * 7 / 8),
            )
            apart = len(small) + spikes == len(values) and spikes <= _MOST_SPIKES * len(values)
            # An angle from 0 to a turn that rests near its seam has small values of one sign only.
            return turn if apart and small.min() < 0 < small.max() else None
    return None


def _around_jumps(profile: Profile, place: int, period: float) -> Floats:
    """Returns the steps before, across and after each sampled jump, taken around the circle."""
    found: list[Floats] = [np.empty((3, 0))]
    for motion in profile.motions:
        steps = np.diff(motion[:, place])
        jumps = 1 + np.flatnonzero(abs(steps[1:-1]) > 0.75 * period)
        found.append(Angle(period).shortest(steps[jumps + np.arange(-1, 2)[:, None]]))
    return np.hstack(found)


def _rounded_up(span: float) -> float:
    """Returns a round number a little above the span, if there is one, and else the span."""
    nearest = (float(f"{span:.{digits}g}") for digits in range(1, 5))
    return next((one for one in nearest if span <= one <= 1.01 * span), float(span))
