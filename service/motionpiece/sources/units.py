"""The one check for other units: do two sets of values mean the same by their columns?

Pooled columns share one range and one tolerance, so the smaller of two units would drown in it.
Only values can tell, and a joint that one task leaves idle must not pass for another unit.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from motionpiece.quantize.arrays import Floats, Indices
from motionpiece.sources.profile import Profile

# How many times larger values must be to be in another unit. Degrees are 57 times larger than
# radians, and one joint may well move twice as far in one task as in another.
_OTHER_UNIT, _OTHER_UNIT_ALONE = 12, 25
_OTHER_RANGE = 4  # times wider
_STEP_LEEWAY = 40  # Steps grow with the unit, but also depend on the rate and the pace.
_STRAYING, _ELSEWHERE = 0.25, 0.9  # shares of a column's values that lie beyond the other's
_UNITS = {
    "as degrees are to radians": 180 / math.pi,
    "as centimetres are to metres, or percent to a share": 100,
    "as millimetres are to metres": 1000,
}
_TYPICAL_EPISODES = 5  # Fewer may show only a corner of where a robot goes.
_MOST_EXCERPTS = 256
_FEWEST_OF_A_UNIT, _LEAST_SHARE_OF_A_UNIT = 2, 0.02  # of the episodes; one may just be idle


@dataclass(frozen=True, eq=False)
class Spread:
    """One column of some episodes."""

    percentiles: Floats  # 0 to 100
    mean: float
    deviation: float
    step: float  # RMS, from one frame to the next; NaN if it is not known
    episodes: int

    @classmethod
    def of(cls, profile: Profile, place: int) -> Spread:
        figures = (float(each[place]) for each in (profile.mean, profile.deviation, profile.step))
        mean, deviation, step = figures
        return cls(profile.percentiles[:, place], mean, deviation, step, profile.episodes)

    @classmethod
    def between(cls, low: float, high: float) -> Spread:
        """Stands for a column of which only the range is known, as in a tokenizer or statistics."""
        return cls(np.linspace(low, high, 101), (low + high) / 2, math.nan, math.nan, 0)

    def scaled(self, factor: float) -> Spread:
        figures = {
            name: getattr(self, name) * factor
            for name in ("percentiles", "mean", "deviation", "step")
        }
        return replace(self, **figures)

    @cached_property
    def low(self) -> float:
        return float(self.percentiles[1 if self.percentiles[1] < self.percentiles[99] else 0])

    @cached_property
    def high(self) -> float:
        return float(self.percentiles[99 if self.percentiles[1] < self.percentiles[99] else 100])

    @cached_property
    def range(self) -> float:
        return self.high - self.low

    @cached_property
    def size(self) -> float:
        return max(-self.low, self.high)

    @cached_property
    def peak(self) -> float:
        return float(max(-self.percentiles[0], self.percentiles[100]))

    @property
    def roughness(self) -> float:
        """Near 0 for smooth motion, and 1.4 for noise."""
        return self.step / (self.deviation or 1)

    @cached_property
    def normalized(self) -> tuple[bool, bool, bool]:
        """Does it span -1 to 1? Or 0 to 1? Or has it a mean of 0 and a deviation of 1?"""
        ends = self.percentiles[np.array([[0, 100], [1, 99]])]
        signed, unsigned = ((np.abs(ends - [low, 1]) < 0.08).all(axis=1).any() for low in (-1, 0))
        return bool(signed), bool(unsigned), max(abs(self.mean), abs(self.deviation - 1)) < 0.1

    def __str__(self) -> str:
        return f"{self.low + 0.0:.3g} to {self.high + 0.0:.3g}"


def spreads_of(episodes: Sequence[Floats]) -> list[Spread]:
    """One for each column. At least one episode must have frames."""
    ends = np.cumsum([len(episode) for episode in episodes if len(episode)])
    found = []
    for values in np.concatenate(episodes).T:
        values = np.clip(values.astype(float), -1e100, 1e100)
        steps = np.delete(np.diff(values), ends[:-1] - 1)
        step = math.sqrt(np.square(steps).sum() / max(len(steps), 1))
        percentiles = np.interp(
            np.linspace(0, len(values) - 1, 101), np.arange(len(values)), np.sort(values)
        )
        found.append(
            Spread(percentiles, float(values.mean()), float(values.std()), step, len(ends))
        )
    return found


class Pair(NamedTuple):
    """A column that would be pooled, as the first set has it and as the second does."""

    name: str
    first: Spread
    second: Spread

    def swapped(self) -> Pair:
        return Pair(self.name, self.second, self.first)


class Difference(NamedTuple):
    pairs: list[Pair]  # The columns that show it.
    cause: str
    certain: bool = True
    in_nearly_all: bool = False  # Whether nearly all columns that move in both show it.

    def described(self, first: str, second: str) -> str:
        """Given what to call the two sets."""
        shown, rest = self.pairs[:2], [pair.name for pair in self.pairs[2:]]
        evidence = [
            f"{p.name} spans {p.first} in {first} and {p.second} in {second}" for p in shown
        ]
        if rest:
            more = f" and {len(rest) - 6} more" * (len(rest) > 6)
            evidence.append(f"likewise {', '.join(rest[:6])}{more}")
        return f"{self.cause} ({'; '.join(evidence)})"


def other_units(pairs: Sequence[Pair]) -> Difference | None:
    """Finds columns that the two sets give in different units."""
    moving = [pair for pair in pairs if pair.first.range and pair.second.range]
    found = []
    for oriented in (moving, [pair.swapped() for pair in moving]):
        if difference := _second_is_larger(oriented) or _only_first_is_normalized(oriented):
            names = {pair.name for pair in difference.pairs}
            found.append(difference._replace(pairs=[p for p in moving if p.name in names]))
    return max(found, key=lambda one: (one.certain, len(one.pairs)), default=None)


def _second_is_larger(pairs: Sequence[Pair]) -> Difference | None:
    # A unit scales the distance from zero, the range and the steps. A task changes only some.
    larger = [
        pair
        for pair in pairs
        if pair.second.size >= _OTHER_UNIT * pair.first.peak
        and pair.second.range >= _OTHER_RANGE * pair.first.range
        and not _STEP_LEEWAY * pair.second.step / pair.second.size
        < pair.first.step / pair.first.size
    ]
    nearly_all = len(larger) >= max(2, 0.75 * len(pairs))
    if not nearly_all:
        larger = [pair for pair in larger if not _only_jitters(pair.first, pair.second)]
    if not larger:
        return None
    factor = float(np.median([pair.second.size / pair.first.size for pair in larger]))
    like = min(_UNITS, key=lambda unit: abs(math.log(factor / _UNITS[unit])))
    unit = f", {like}" if 2 / 3 < factor / _UNITS[like] < 1.5 else ""
    certain = nearly_all or any(p.second.size >= _OTHER_UNIT_ALONE * p.first.size for p in larger)
    cause = f"values differ by a factor of about {factor:.3g}{unit}"
    return Difference(larger, cause, certain, nearly_all)


def _only_jitters(small: Spread, large: Spread) -> bool:
    """Whether the small values are the noise of a joint that rests at zero."""
    return small.roughness > max(0.5, 3 * large.roughness)


def _only_first_is_normalized(pairs: Sequence[Pair]) -> Difference | None:
    if len(pairs) < 2 or not all(pair.first.episodes and pair.second.episodes for pair in pairs):
        return None
    if not _normalized([pair.first for pair in pairs]):
        return None
    if _normalized([pair.second for pair in pairs]):
        return None
    raw = [
        pair
        for pair in pairs
        if _beyond(pair.second, pair.first) > _STRAYING or _narrow(pair) or _off_centre(pair)
    ]
    if 3 * len(raw) <= len(pairs):
        return None
    return Difference(raw, "one is normalized and the other is not", 2 * len(raw) >= len(pairs))


def _normalized(columns: Sequence[Spread]) -> bool:
    """Whether nearly all are, and in the same way."""
    ways = zip(*(column.normalized for column in columns), strict=True)
    return any(sum(way) >= 0.8 * len(columns) for way in ways)


def _narrow(pair: Pair) -> bool:
    typical = pair.second.episodes >= _TYPICAL_EPISODES
    return typical and _OTHER_RANGE * pair.second.range <= pair.first.range


def _off_centre(pair: Pair) -> bool:
    typical = pair.second.episodes >= _TYPICAL_EPISODES
    return typical and abs(pair.second.mean - pair.first.mean) > pair.first.deviation


def _beyond(column: Spread, usual: Spread) -> float:
    """The share of the column's values that lie clearly beyond all that `usual` has."""
    margin = 0.1 * usual.range
    lowest, highest = usual.percentiles[0] - margin, usual.percentiles[100] + margin
    return float(((column.percentiles < lowest) | (column.percentiles > highest)).mean())


def other_robots(pairs: Sequence[Pair]) -> Difference | None:
    """For columns that only their position matches: finds that they move in different ranges.

    Two tasks of one robot do so too, but then they still share some ground in every column, and
    are of a like size in most.
    """
    moving = [pair for pair in pairs if pair.first.range or pair.second.range]
    typical = any(max(p.first.episodes, p.second.episodes) >= _TYPICAL_EPISODES for p in moving)

    def views(pair: Pair) -> list[Pair]:
        """The ways round in which the second has enough episodes to say what is usual."""
        both = (pair, pair.swapped())
        return [one for one in both if one.second.episodes >= _TYPICAL_EPISODES or not typical]

    def elsewhere(pair: Pair) -> bool:
        return any(_beyond(one.first, one.second) > _ELSEWHERE for one in views(pair))

    found = [
        pair
        for pair in moving
        if any(_beyond(one.first, one.second) > _STRAYING or _narrow(one) for one in views(pair))
    ]
    no_ground = any(elsewhere(pair) for pair in found if pair.first.range and pair.second.range)
    if len(found) < min(2, len(pairs)) or 3 * len(found) <= len(moving) * (not no_ground):
        return None
    narrower = max(sum(map(_narrow, found)), sum(_narrow(pair.swapped()) for pair in found))
    certain = typical and 2 * (len(found) if no_ground else narrower) > len(moving)
    cause = f"{len(found)} of {len(pairs)} columns move in different ranges"
    return Difference(sorted(found, key=lambda pair: not elsewhere(pair)), cause, certain)


def two_scales(profile: Profile, columns: Mapping[int, str]) -> tuple[str, bool] | None:
    """Finds that some of one dataset's episodes are in other units than the rest.

    It divides them at each column's widest gap in size, and compares the two groups. It returns
    what it saw, and whether that is beyond doubt. `columns` names the places to look at.
    """
    chosen = [n for n, motion in enumerate(profile.motions) if len(motion) > 1][:_MOST_EXCERPTS]
    motions = [profile.motions[number][:, list(columns)] for number in chosen]
    ids = profile.excerpts.episodes[chosen]
    # Not the largest value, since one outlier is no other unit.
    peaks = np.array([np.sort(np.abs(one), axis=0)[(len(one) - 1) * 9 // 10] for one in motions])
    divisions: dict[tuple[int, ...], tuple[int, ...]] = {}
    for sizes in peaks.T:
        order = np.argsort(sizes, kind="stable")[np.count_nonzero(sizes == 0) :]
        gaps = np.diff(np.log(sizes[order]))
        if len(gaps) and gaps.max() >= math.log(_OTHER_UNIT):
            small, large = np.split(order, [gaps.argmax() + 1])
            divisions[tuple(sorted(small))] = tuple(sorted(large))
    found = []
    for groups in divisions.items():
        first, second = (spreads_of([motions[n] for n in group]) for group in groups)
        difference = other_units(list(map(Pair, columns.values(), first, second)))
        if difference and difference.certain:
            fewer, more = (np.unique(ids[list(group)]) for group in groups)
            enough = len(fewer) >= max(_FEWEST_OF_A_UNIT, _LEAST_SHARE_OF_A_UNIT * len(more))
            moves = not any(_only_jitters(pair.first, pair.second) for pair in difference.pairs)
            certain = difference.in_nearly_all and enough and moves
            found.append((difference.described(_called(fewer), _called(more)), certain))
    return max(found, key=lambda one: one[1], default=None)


def _called(ids: Indices) -> str:
    listed = ", ".join(map(str, ids[:3])) + ", ..." * (len(ids) > 3)
    return f"episode{'s' * (len(ids) > 1)} {listed}"
