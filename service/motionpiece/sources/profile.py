"""All that the driver learns of a dataset's values.

Workers make a profile of what they read, and profiles merge exactly: they hold whole numbers,
extremes, and samples that are drawn by a hash of their content. So the merged profile, and every
decision that follows from it, is the same however the episodes were grouped or ordered.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from motionpiece import _native
from motionpiece.errors import DatasetError
from motionpiece.quantize.arrays import Floats, Indices
from motionpiece.quantize.hashing import Seeds, episode_hashes, mix
from motionpiece.quantize.kinds.discrete import MOST_LEVELS, most_levels, with_distinct
from motionpiece.quantize.rules import MAX_COLUMNS
from motionpiece.quantize.summary import Histogram

EXCERPT_FRAMES = _native.MAX_HORIZON
_FEWEST_FRAMES, _MOST_FRAMES, _SAMPLE_VALUES = 16_384, 65_536, 2**19
_OUTER_ONE_IN = 100  # of an episode's frames, at each end, are left out of its span
# These three are as in `native/train/survey.h`.
_LARGEST = 1e100  # Sums and guesses take values beyond this for this, so that none overflows.
_SUM_BITS = 1074  # Every float64 is a whole multiple of 2^-1074.
_STEP_SHIFT, _STEP_BINS = 19, 4096  # A float32's leading bits give 16 bins for each doubling.
_LARGE_STEP_BINS = 48  # Steps count down to an eighth of the largest.


class Excerpts(NamedTuple):
    """Episodes, or up to `EXCERPT_FRAMES` neighbouring frames of longer ones."""

    keys: Seeds  # Hashes of the episode's values and of the place in it.
    episodes: Indices  # Their ids, for messages.
    lengths: Indices
    spans: Floats  # (excerpts, columns): how far each column goes in the whole episode.
    actions: Floats  # The frames of one after another.

    @classmethod
    def drawn(cls, parts: Sequence[Excerpts], share: float) -> Excerpts:
        keys, episodes, lengths, spans, actions = map(np.concatenate, zip(*parts, strict=True))
        chosen = np.lexsort((episodes, keys))
        chosen = chosen[_kept(keys[chosen], share)]
        rows = _rows((np.cumsum(lengths) - lengths)[chosen], lengths[chosen])
        return cls(
            keys[chosen], episodes[chosen], lengths[chosen], spans[chosen], actions.take(rows, 0)
        )


@dataclass(frozen=True, eq=False)
class Profile:
    """Its arrays have one entry for each column."""

    frames: int
    episodes: int
    shortest: int
    longest: int
    minimum: Floats
    maximum: Floats
    distinct: tuple[Floats, ...]  # All values, or else one more than a discrete column has.
    largest_step: Floats  # From one frame to the next, within an episode.
    large_steps: Histogram  # By column and then by the bin of their size.
    sums: Indices  # (columns, 3, limbs): of values, their squares, and squared steps.
    share: float  # Of all frames, that each of the two samples is meant to hold.
    frame_keys: Seeds
    sample: Floats  # Single frames, in the order of their keys.
    excerpts: Excerpts  # In the order of their keys.

    @classmethod
    def of(cls, actions: Floats, starts: Indices, ids: ArrayLike, total: int) -> Profile:
        """Profiles episodes, none of them empty, of a dataset that has `total` frames in all."""
        lengths, width = np.diff(starts), actions.shape[1]
        wanted = min(max(_SAMPLE_VALUES // width, _FEWEST_FRAMES), _MOST_FRAMES)
        share = min(1.0, wanted / total)
        hashes = episode_hashes(actions, starts, range(width))
        seeds: Any = np.repeat(hashes - starts[:-1].astype(np.uint64), lengths)
        keys = mix(seeds + np.arange(len(seeds), dtype=np.uint64))
        rows = _drawn(keys, share)
        lowest, highest = _native.extremes(actions)
        largest, counts, sums = _native.survey(actions, starts)
        return cls(
            len(actions),
            len(lengths),
            int(lengths.min()),
            int(lengths.max()),
            lowest,
            highest,
            tuple(with_distinct(np.empty(0), column) for column in actions.T),
            largest,
            _large(Histogram(np.arange(len(counts)), counts), largest),
            sums,
            share,
            keys[rows],
            actions.take(rows, 0),
            _excerpts(actions, starts, np.asarray(ids), keys, share),
        )

    @classmethod
    def merged(cls, parts: Sequence[Profile]) -> Profile:
        share = parts[0].share
        keys = np.concatenate([part.frame_keys for part in parts])
        rows = _drawn(keys, share)
        by_column = zip(*(part.distinct for part in parts), strict=True)
        largest = np.max([part.largest_step for part in parts], axis=0)
        return cls(
            sum(part.frames for part in parts),
            sum(part.episodes for part in parts),
            min(part.shortest for part in parts),
            max(part.longest for part in parts),
            np.min([part.minimum for part in parts], axis=0),
            np.max([part.maximum for part in parts], axis=0),
            tuple(np.unique(np.concatenate(own))[: MOST_LEVELS + 1] for own in by_column),
            largest,
            _large(Histogram.merged(part.large_steps for part in parts), largest),
            np.sum([part.sums for part in parts], axis=0),
            share,
            keys[rows],
            np.concatenate([part.sample for part in parts]).take(rows, 0),
            Excerpts.drawn([part.excerpts for part in parts], share),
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
        ordered = self.sample.T.copy()
        ordered.sort()
        places, shares = np.divmod((len(self.sample) - 1) * np.arange(101), 100)
        low, high = (
            _plain(ordered.take((places + up).astype(int), 1).T) for up in (0, np.sign(shares))
        )
        found: Floats = low + (high - low) * (shares[:, None] / 100)
        found[0], found[100] = _plain(self.minimum), _plain(self.maximum)
        return found

    @cached_property
    def mean(self) -> Floats:
        return _divided(self._sums[0], self.frames)

    @cached_property
    def deviation(self) -> Floats:
        spread = (self._sums[1] * self.frames << _SUM_BITS) - self._sums[0] ** 2
        return np.sqrt(_divided(np.maximum(spread, 0), self.frames**2 << _SUM_BITS))

    @cached_property
    def step(self) -> Floats:
        """The root of the mean square of the change from one frame to the next."""
        return np.sqrt(_divided(self._sums[2], max(self.frames - self.episodes, 1)))

    @cached_property
    def _sums(self) -> NDArray[np.object_]:
        """(3, columns) whole numbers of 2^-_SUM_BITS."""
        limbs = np.flatnonzero(self.sums.any(axis=(0, 1)))
        shifted = self.sums[..., limbs].astype(object) << (32 * limbs).astype(object)
        return np.array(shifted.sum(axis=2).T, object)

    @cached_property
    def motion(self) -> Floats:
        """The excerpts' actions as float64, one after another."""
        return _plain(self.excerpts.actions)

    @cached_property
    def motions(self) -> list[Floats]:
        """The same, with an array for each excerpt."""
        bounds = pairwise([0, *np.cumsum(self.excerpts.lengths).tolist()])
        return [self.motion[first:end] for first, end in bounds]

    def steps_between(self, place: int, low: float, high: float) -> int:
        """Counts a column's steps of these sizes. Either end may be taken 6% wider.

        It knows only of those that are at least an eighth of the column's largest.
        """
        first, last = place * _STEP_BINS + _step_bins(np.array([low, high]))
        bins, counts = self.large_steps
        return int(counts[(first <= bins) & (bins <= last)].sum())


def require_few_columns(name: str, count: int) -> None:
    """Refuses, before any value is read, a robot that no tokenizer could hold."""
    if not 1 <= count <= MAX_COLUMNS:
        raise DatasetError(
            f"{name} has {count:,} columns, and a robot may have 1 to {MAX_COLUMNS} columns"
        )


def span_of(values: Floats) -> Floats:
    """Returns how far values go along the first axis, without the outermost 1% at each end."""
    ordered, outer = np.sort(values, axis=0), len(values) // _OUTER_ONE_IN
    span: Floats = ordered[-1 - outer] - ordered[outer]
    return span


def _plain(values: Floats) -> Floats:
    """Returns them as float64, within a safe range and without negative zeros."""
    plain: Floats = np.clip(values.astype(float, order="C"), -_LARGEST, _LARGEST) + 0.0
    return plain


def _drawn(keys: Seeds, share: float) -> NDArray[np.intp]:
    """Returns the places of the sampled keys, in the keys' order. The lowest is always sampled."""
    chosen = np.flatnonzero(keys <= max(_highest_key(share), keys.min()))
    chosen = chosen[np.argsort(keys[chosen])]
    return chosen[_kept(keys[chosen], share)]


def _kept(ordered: Seeds, share: float) -> NDArray[np.bool_]:
    # Copies of an episode share their keys, and would otherwise make the sample as large as they.
    is_new = (ordered[1:] != ordered[:-1]) | (share == 1)
    return np.append(True, is_new & (ordered[1:] <= _highest_key(share)))


def _highest_key(share: float) -> np.uint64:
    return np.uint64(min(int(share * 2**64), 2**64 - 1))


def _rows(firsts: Indices, counts: Indices) -> Indices:
    """Returns so many rows from each of the firsts on."""
    return np.repeat(firsts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())


def _excerpts(
    actions: Floats, starts: Indices, ids: Indices, keys: Seeds, share: float
) -> Excerpts:
    counts = -(-np.diff(starts) // EXCERPT_FRAMES)
    episodes = np.repeat(np.arange(len(counts)), counts)
    firsts = starts[episodes] + _rows(0 * counts, counts) * EXCERPT_FRAMES
    keys = mix(keys[firsts])
    chosen = np.flatnonzero(keys <= max(_highest_key(share), keys.min()))
    episodes, firsts = episodes[chosen], firsts[chosen]
    lengths = np.minimum(starts[episodes + 1] - firsts, EXCERPT_FRAMES)
    values, places = actions.take(_rows(firsts, lengths), 0), np.cumsum(lengths) - lengths
    highest, lowest = (_plain(end.reduceat(values, places)) for end in (np.maximum, np.minimum))
    spans = highest - lowest
    for long in np.unique(episodes[np.diff(starts)[episodes] >= _OUTER_ONE_IN]).tolist():
        spans[episodes == long] = span_of(_plain(actions[starts[long] : starts[long + 1]]))
    return Excerpts.drawn([Excerpts(keys[chosen], ids[episodes], lengths, spans, values)], share)


def _large(steps: Histogram, largest: Floats) -> Histogram:
    bins, counts = (part[steps.counts > 0] for part in steps)
    large = bins % _STEP_BINS >= _step_bins(largest)[bins // _STEP_BINS] - _LARGE_STEP_BINS
    return Histogram(bins[large], counts[large])


def _step_bins(steps: Floats) -> NDArray[np.int32]:
    return np.minimum(steps, 1e38).astype(np.float32).view(np.int32) >> _STEP_SHIFT


def _divided(sums: NDArray[Any], count: int) -> Floats:
    return np.array([int(total) / (count << _SUM_BITS) for total in sums])
