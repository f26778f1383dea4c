"""All that the driver learns of a dataset's values.

Workers make a profile of what they read, and profiles merge exactly: they hold whole numbers,
extremes, and samples that are drawn by a hash of their content. So the merged profile, and every
decision that follows from it, is the same however the episodes were grouped or ordered.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from motionpiece import _native
from motionpiece.errors import DatasetError
from motionpiece.quantize.arrays import Floats, Indices
from motionpiece.quantize.hashing import Seeds, episode_checksums, mix
from motionpiece.quantize.kinds.discrete import MOST_LEVELS, most_levels
from motionpiece.quantize.rules import MAX_COLUMNS

EXCERPT_FRAMES = _native.MAX_HORIZON
_FEWEST_FRAMES, _MOST_FRAMES, _SAMPLE_VALUES = 16_384, 65_536, 2**19
_LARGEST = 1e100  # Sums and guesses take values beyond this for this, so that none overflows.
_SUM_BITS = 1074 + 53  # Every float64 is a whole multiple of 2^-1074.
_STEP_SHIFT, _STEP_BINS = 19, 4096  # A float32's leading bits give 16 bins for each doubling.


class Excerpt(NamedTuple):
    """An episode, or up to `EXCERPT_FRAMES` neighbouring frames of a longer one."""

    key: int  # A hash of the episode's values and of the place in it.
    episode: int  # Its id, for messages.
    actions: Floats
    span: Floats  # How far each column goes in the whole episode.


@dataclass(frozen=True, eq=False)
class Profile:
    """Its arrays have one entry for each column."""

    frames: int
    episodes: int
    shortest: int
    longest: int
    minimum: Floats
    maximum: Floats
    distinct: tuple[Floats, ...]  # The lowest values, up to one more than a discrete column has.
    largest_step: Floats  # From one frame to the next, within an episode.
    step_counts: Indices  # (columns, bins), by the size of the step.
    sums: NDArray[np.object_]  # (3, columns): of values, their squares, and squared steps.
    share: float  # Of all frames, that each of the two samples is meant to hold.
    frame_keys: Seeds
    sample: Floats  # Single frames, in the order of their keys.
    excerpts: tuple[Excerpt, ...]  # In the order of their keys.

    @classmethod
    def of(cls, actions: Floats, starts: Indices, ids: Sequence[int], total: int) -> Profile:
        """Profiles episodes, none of them empty, of a dataset that has `total` frames in all."""
        lengths, width = np.diff(starts), actions.shape[1]
        wanted = min(max(_SAMPLE_VALUES // width, _FEWEST_FRAMES), _MOST_FRAMES)
        share = min(1.0, wanted / total)
        hashes = episode_checksums(_plain(actions), starts)
        place = np.arange(len(actions)) - np.repeat(starts[:-1], lengths)
        keys = mix(np.repeat(mix(np.array(hashes, np.uint64)), lengths) + place.astype(np.uint64))
        rows = _drawn(keys, share)

        firsts, excerpts = np.flatnonzero(place % EXCERPT_FRAMES == 0), []
        spans = cache(
            lambda episode: span_of(_plain(actions[starts[episode] : starts[episode + 1]]))
        )
        excerpt_keys, ends = mix(keys[firsts]), np.append(firsts[1:], len(actions))
        for number in _drawn(excerpt_keys, share).tolist():
            episode = int(np.searchsorted(starts, firsts[number], "right")) - 1
            values = actions[firsts[number] : ends[number]].copy()
            excerpts.append(
                Excerpt(int(excerpt_keys[number]), int(ids[episode]), values, spans(episode))
            )

        distinct, largest, counts, sums = zip(*(_column(c, starts) for c in actions.T), strict=True)
        return cls(
            len(actions),
            len(lengths),
            int(lengths.min()),
            int(lengths.max()),
            actions.min(axis=0).astype(float) + 0.0,
            actions.max(axis=0).astype(float) + 0.0,
            distinct,
            np.array(largest),
            np.array(counts),
            np.array(sums, object).T,
            share,
            keys[rows],
            actions[rows],
            tuple(excerpts),
        )

    @classmethod
    def merged(cls, parts: Sequence[Profile]) -> Profile:
        share = parts[0].share
        keys = np.concatenate([part.frame_keys for part in parts])
        rows = _drawn(keys, share)
        excerpts = sorted((e for part in parts for e in part.excerpts), key=lambda e: e[:2])
        chosen = _drawn(np.array([excerpt.key for excerpt in excerpts], np.uint64), share)
        by_column = zip(*(part.distinct for part in parts), strict=True)
        return cls(
            sum(part.frames for part in parts),
            sum(part.episodes for part in parts),
            min(part.shortest for part in parts),
            max(part.longest for part in parts),
            np.min([part.minimum for part in parts], axis=0),
            np.max([part.maximum for part in parts], axis=0),
            tuple(np.unique(np.concatenate(own))[: MOST_LEVELS + 1] for own in by_column),
            np.max([part.largest_step for part in parts], axis=0),
            np.sum([part.step_counts for part in parts], axis=0),
            np.sum([part.sums for part in parts], axis=0),
            share,
            keys[rows],
            np.concatenate([part.sample for part in parts])[rows],
            tuple(excerpts[number] for number in chosen),
        )

    @property
    def width(self) -> int:
        return len(self.minimum)

    @cached_property
    def levels(self) -> tuple[tuple[float, ...], ...]:
        """Every value of each discrete column, and nothing for any other."""
        most = most_levels(self.frames)
        return tuple(tuple(own.tolist()) if len(own) <= most else () for own in self.distinct)

    @cached_property
    def percentiles(self) -> Floats:
        """(101, columns). The first and last are exact, and the rest come from the sample."""
        found: Floats = np.percentile(_plain(self.sample), np.arange(101), axis=0)
        found[0], found[100] = _plain(self.minimum), _plain(self.maximum)
        return found

    @cached_property
    def mean(self) -> Floats:
        return _divided(self.sums[0], self.frames)

    @cached_property
    def deviation(self) -> Floats:
        spread = (self.sums[1] * self.frames << _SUM_BITS) - self.sums[0] ** 2
        return np.sqrt(_divided(np.maximum(spread, 0), self.frames**2 << _SUM_BITS))

    @cached_property
    def step(self) -> Floats:
        """The root of the mean square of the change from one frame to the next."""
        return np.sqrt(_divided(self.sums[2], max(self.frames - self.episodes, 1)))

    @cached_property
    def motions(self) -> list[Floats]:
        """The excerpts' actions as float64."""
        return [_plain(excerpt.actions) for excerpt in self.excerpts]

    @cached_property
    def spans(self) -> Floats:
        """(excerpts, columns)."""
        return np.array([excerpt.span for excerpt in self.excerpts])

    def steps_between(self, place: int, low: float, high: float) -> int:
        """Counts a column's steps of these sizes. Either end may be taken 6% wider."""
        first, last = _step_bins(np.array([low, high]))
        return int(self.step_counts[place, first : last + 1].sum())


def require_few_columns(name: str, count: int) -> None:
    """Refuses, before any value is read, a robot that no tokenizer could hold."""
    if not 1 <= count <= MAX_COLUMNS:
        raise DatasetError(
            f"{name} has {count:,} columns, and a robot may have 1 to {MAX_COLUMNS} columns"
        )


def span_of(values: Floats) -> Floats:
    """Returns how far values go along the first axis, without the outermost 1% at each end."""
    ordered, outer = np.sort(values, axis=0), len(values) // 100
    span: Floats = ordered[-1 - outer] - ordered[outer]
    return span


def _plain(values: Floats) -> Floats:
    """Returns them as float64, within a safe range and without negative zeros."""
    plain: Floats = np.clip(values.astype(float, order="C"), -_LARGEST, _LARGEST) + 0.0
    return plain


def _drawn(keys: Seeds, share: float) -> NDArray[np.intp]:
    """Returns the places of the sampled keys, in the keys' order. The lowest is always sampled."""
    if share == 1:
        return np.argsort(keys, kind="stable")
    chosen = np.flatnonzero(keys <= max(np.uint64(int(share * 2**64)), keys.min()))
    # Copies of an episode share their keys, and would otherwise make the sample as large as they.
    return chosen[np.unique(keys[chosen], return_index=True)[1]]


def _column(stored: Floats, starts: Indices) -> tuple[Floats, float, Indices, list[int]]:
    values = _plain(stored)
    steps = np.abs(np.diff(values, append=0))
    steps[starts[1:] - 1] = 0  # From one episode to the next is no motion.
    counts = np.bincount(_step_bins(steps), minlength=_STEP_BINS)
    sums = [_exact_sum(np.add.reduceat(v, starts[:-1])) for v in (values, values**2, steps**2)]
    return np.unique(stored)[: MOST_LEVELS + 1].astype(float) + 0.0, steps.max(), counts, sums


def _step_bins(steps: Floats) -> NDArray[np.int32]:
    return np.minimum(steps, 1e38).astype(np.float32).view(np.int32) >> _STEP_SHIFT


def _exact_sum(values: Floats) -> int:
    """Returns the sum as a whole number of 2^-_SUM_BITS, which no order of adding can change."""
    fractions, exponents = np.frexp(values)
    whole = (fractions * 2**53).astype(np.int64).astype(object)
    return int((whole << (exponents + _SUM_BITS - 53).astype(object)).sum())


def _divided(sums: NDArray[Any], count: int) -> Floats:
    return np.array([float(Fraction(int(total), count << _SUM_BITS)) for total in sums])
