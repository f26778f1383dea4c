"""Spending a column's share of the vocabulary: which levels get atoms, and the digits' bases."""

from __future__ import annotations

import itertools
import math

import numpy as np

from motionpiece.quantize.chunks import Indices
from motionpiece.quantize.trials import Histogram

_COVERED = 0.95  # of the starts lie next to a level; outliers pay with digits instead
_LOW_BASES = (3, 5, 7, 9, 13, 17, 25, 33, 49, 65, 97, 129, 257, 513)
_SECOND_BASES = (3, 5, 9, 17, 33, 129)
_ATOM_PRICE = 0.004  # one more id must save this many atoms a chunk, or a merge uses it better


def choose_levels(stated: Histogram, most: int, lowest: int, highest: int) -> Indices:
    """At most `most` evenly spaced grid points from `lowest` to `highest`, where the data is.

    Every other point is enough: two of them are then within tolerance of any start.
    """
    spacing = 2
    while True:
        snapped = np.clip((stated.values + spacing // 2) // spacing * spacing, lowest, highest)
        points, counts = Histogram.of(snapped, stated.counts)
        best = np.argsort(-counts, kind="stable")[:most]
        if counts[best].sum() >= _COVERED * stated.total or spacing > 2 * (highest - lowest):
            return np.sort(points[best]) if len(best) else np.zeros(1, np.int64)
        spacing += max(1, spacing // 4)


def nearest(levels: Indices, positions: Indices) -> Indices:
    """The index of the level that states each position."""
    return np.searchsorted(levels[:-1] + levels[1:], 2 * positions)


def completed(bases: tuple[int, ...], largest: int, slots: int) -> tuple[int, ...]:
    """`bases` and then the cheapest digits that reach ±`largest` within `slots` digits."""
    high = 3
    while True:
        digits = bases
        while math.prod(digits) // 2 < largest:
            digits += (high,)
        if len(digits) <= slots:
            return digits
        high += 2


def atoms_of(bases: tuple[int, ...]) -> int:
    return sum(bases) - len(bases)


def choose_bases(
    changes: Histogram, chunks: int, largest: int, slots: int, most_atoms: int
) -> tuple[int, ...]:
    """The bases that write `changes` in the fewest atoms, within `most_atoms` where any can."""

    def cost(bases: tuple[int, ...]) -> float:
        rest, written = changes.values, 0
        for base in bases:
            if not rest.any():
                break
            rest, digit = np.divmod(rest + base // 2, base)
            written += int(changes.counts[digit != base // 2].sum())
        return written / max(chunks, 1) + _ATOM_PRICE * atoms_of(bases)

    options = [completed((), largest, slots)]
    biggest = int(np.abs(changes.values).max(initial=0))
    for low, second in itertools.product(_LOW_BASES, _SECOND_BASES):
        if second <= low and low * second <= 12 * biggest + 9:
            options.append(completed((low, second), largest, slots))
    return min(
        options[:1] + [bases for bases in options if atoms_of(bases) <= most_atoms], key=cost
    )
