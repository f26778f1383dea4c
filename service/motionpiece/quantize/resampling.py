"""Changes the frame rate of whole episodes, in the way that suits each kind of column.

Source frame `i` lasts from time `i` to `i + 1`, and new frame `k` from `k * step` to
`(k + 1) * step`. A position is taken at the start of its frame, and a delta over all of it. Each
new value comes from the frames of its own episode by + - * / and square roots in a fixed order, so
its bits depend neither on the processor nor on which episodes are resampled together.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from motionpiece.quantize.arrays import Floats, Indices, Used
from motionpiece.quantize.chunks import Windowing
from motionpiece.quantize.kinds import Angle, Kind
from motionpiece.quantize.kinds.discrete import MOST_LEVELS
from motionpiece.quantize.rotations import IDENTITY, Doubles, RotationGroup, in_use

_LARGEST_DENOMINATOR = 10**6


def step_between(source_fps: float, fps: float) -> Fraction:
    """Source frames for each new frame. As a ratio of integers it cannot drift over an episode."""
    return (Fraction(source_fps) / Fraction(fps)).limit_denominator(_LARGEST_DENOMINATOR)


class Timeline:
    """Where each new frame lies among the source's rows."""

    def __init__(self, starts: Indices, step: Fraction) -> None:
        lengths = np.diff(starts)
        counts = lengths_at(lengths, step)
        self.source_starts = starts
        self.starts: Indices = np.append(0, np.cumsum(counts))
        self.episode = np.repeat(np.arange(len(counts)), counts)
        # Times are whole ticks, of which a source frame lasts `step.denominator`.
        self._ticks = step.denominator
        self._begin = (np.arange(len(self.episode)) - self.starts[self.episode]) * step.numerator
        self._end = np.minimum(self._begin + step.numerator, lengths[self.episode] * self._ticks)
        self.row: Indices = starts[self.episode] + self._begin // self._ticks
        self.next_row = np.minimum(self.row + 1, starts[self.episode + 1] - 1)
        self.offset: NDArray[np.float64] = self._begin % self._ticks / self._ticks

    def pieces(self) -> Iterator[tuple[Indices, Indices, Floats, Floats]]:
        """The first source frame that each new frame covers, then the second, and so on.

        Yields new frames, their source rows, and from which share to which of a row they cover.
        """
        frames, passed = np.arange(len(self.row)), 0
        while len(frames):
            start = (self._begin[frames] // self._ticks + passed) * self._ticks
            low = np.maximum(self._begin[frames] - start, 0) / self._ticks
            high = np.minimum(self._end[frames] - start, self._ticks) / self._ticks
            yield frames, self.row[frames] + passed, low, high
            frames, passed = frames[start + self._ticks < self._end[frames]], passed + 1


def lengths_at(lengths: Sequence[int] | Indices, step: Fraction) -> Indices:
    """The episodes' new lengths. A last frame that is only begun counts."""
    frames = np.asarray(lengths, np.int64)
    return frames if step == 1 else -(-frames * step.denominator // step.numerator)


@dataclass(frozen=True)
class Resampling:
    """How one robot's episodes get to another rate. Columns are numbered as in its arrays."""

    step: Fraction
    kinds: tuple[Kind, ...]
    discrete: frozenset[int] = frozenset()
    rotations: tuple[RotationGroup, ...] = ()

    @classmethod
    def of(
        cls, step: Fraction, windowing: Windowing, used: Used, discrete: Iterable[int]
    ) -> Resampling:
        """`discrete` are the columns found to be so, beside those whose kind says it."""
        kinds = tuple(windowing.kinds[index] for index in used)
        exact = [place for place, kind in enumerate(kinds) if kind.exact]
        groups = in_use(windowing.rotations, used)
        rotations = tuple(replace(group, columns=tuple(places)) for group, places in groups)
        return cls(step, kinds, frozenset([*discrete, *exact]), rotations)

    def actions(self, values: Floats, timeline: Timeline) -> Floats:
        return self._resampled(values, timeline, deltas=True)

    def states(self, values: Floats, timeline: Timeline) -> Floats:
        """A state is where the robot is, even beside an action that is a delta."""
        return self._resampled(values, timeline, deltas=False)

    def _resampled(self, values: Floats, timeline: Timeline, deltas: bool) -> Floats:
        result: Floats = values[timeline.row]
        for group in self.rotations:
            places = list(group.columns)
            turned = _composed if deltas and group.delta else _turned
            result[:, places] = turned(group, values[:, places], timeline)
        plain = {place: kind for place, kind in enumerate(self.kinds) if not kind.grouped}
        summed = [place for place, kind in plain.items() if deltas and kind.from_zero]
        if summed:
            result[:, summed] = _summed(values[:, summed], timeline)
        for place, kind in plain.items():
            if place in summed:
                continue
            between = timeline.offset > 0
            if place in self.discrete:
                between &= ~_has_few_levels(values[:, place], timeline)[timeline.episode]
            before, after = (
                values[rows[between], place].astype(float)
                for rows in (timeline.row, timeline.next_row)
            )
            result[between, place] = _interpolated(kind, before, after, timeline.offset[between])
        return result


def _summed(deltas: Floats, timeline: Timeline) -> Floats:
    total = np.zeros((len(timeline.row), deltas.shape[1]))
    for frames, rows, low, high in timeline.pieces():
        total[frames] += deltas[rows].astype(float) * (high - low)[:, None]
    return total


def _interpolated(kind: Kind, before: Floats, after: Floats, share: Floats) -> Floats:
    move = kind.shortest(after - before)
    values: Floats = before + share * move
    if isinstance(kind, Angle):
        # A fit finds the seam from the extremes, so a value that crosses it must come back round.
        lowest = np.where(np.minimum(before, after) < 0, -kind.period / 2, 0)
        turns = np.floor((values - lowest) / kind.period)
        values = values - kind.period * np.where(move != after - before, turns, 0)
    return values


def _turned(group: RotationGroup, values: Floats, timeline: Timeline) -> Floats:
    result: Floats = values[timeline.row]
    between = np.flatnonzero(timeline.offset)
    before, after = (
        group.to_quaternions(values[rows[between]]) for rows in (timeline.row, timeline.next_row)
    )
    pose = group.compose(before, _part_of(group.between(before, after), timeline.offset[between]))
    result[between] = _written(group, pose)
    return result


def _composed(group: RotationGroup, values: Floats, timeline: Timeline) -> Floats:
    turns = group.between(np.array(IDENTITY), group.to_quaternions(values))
    total = np.tile(IDENTITY, (len(timeline.row), 1))
    for frames, rows, low, high in timeline.pieces():
        piece = group.between(_part_of(turns[rows], low), _part_of(turns[rows], high))
        total[frames] = group.compose(total[frames], piece)
    return _written(group, total)


def _part_of(turns: Doubles, shares: Floats) -> Doubles:
    """That share of each turn, about the same axis.

    It is a normalized lerp, since slerp needs sines, whose last bits differ between processors.
    The two differ by under 0.01 degrees for a turn of 20 degrees.
    """
    mixed = IDENTITY + shares[:, None] * (turns - IDENTITY)
    w, x, y, z = mixed.T
    unit: Doubles = mixed / np.sqrt(w * w + x * x + y * y + z * z)[:, None]
    return unit


def _written(group: RotationGroup, quaternions: Doubles) -> Doubles:
    """What came of a frame that is no rotation becomes zeros, which encoding will report."""
    return np.nan_to_num(group.from_quaternions(quaternions))


def _has_few_levels(values: Floats, timeline: Timeline) -> NDArray[np.bool_]:
    """By episode. A column that was idle where it was judged discrete may move in some."""
    lengths = np.diff(timeline.source_starts)
    episode = np.repeat(np.arange(len(lengths)), lengths)
    ordered = values[np.lexsort((values, episode))]
    rises = (ordered[1:] != ordered[:-1]) & (episode[1:] == episode[:-1])
    return np.bincount(episode[1:][rises], minlength=len(lengths)) < MOST_LEVELS
