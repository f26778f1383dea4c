"""Spending a column's share of the vocabulary: which levels get atoms, and the digits' bases."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from motionpiece import _native
from motionpiece.errors import MotionPieceError
from motionpiece.quantize.arrays import Indices
from motionpiece.quantize.column import Outline
from motionpiece.quantize.summary import Histogram

_ATOM_SHARE = 0.45  # of the vocabulary at most, so that merges have room
_LEVEL_SHARE = 0.75  # of a column's spare atoms
_COVERED = 0.95  # of the starts lie next to a level; outliers pay with digits instead
_LOW_BASES = (3, 5, 7, 9, 13, 17, 25, 33, 49, 65, 97, 129, 257, 513)
_SECOND_BASES = (3, 5, 9, 17, 33, 129)
_ATOM_PRICE = 0.004  # one more id must save this many atoms a chunk, or a merge uses it better


class TooFineError(MotionPieceError):
    """A tolerance needs more digits than the arithmetic or the vocabulary has."""


@dataclass(frozen=True)
class Room:
    """What some columns may spend: a vocabulary, less what other columns have of it, E apart."""

    vocab_size: int
    taken_ids: int = 0
    taken_slots: int = 0
    head_reach: int | None = 0  # of the head's alphabet; None if that is yet to be chosen

    @property
    def free_ids(self) -> int:
        return self.vocab_size - self.taken_ids

    def most_digits(self, columns: int) -> int:
        """For each column, beside its level."""
        digits = (_native.MAX_SLOTS - self.taken_slots) // columns - 1
        if digits < 3:
            raise MotionPieceError(f"the tokenizer has too few slots left for {columns} columns")
        return digits


def spare_atoms(columns: Sequence[Outline], fewest: int, room: Room) -> int:
    """How many atoms each column may add to the `fewest` with which all of them work."""
    vocab_size = room.free_ids
    if vocab_size <= fewest:
        raise TooFineError(
            f"vocab_size {room.vocab_size} is too small for these columns and tolerances; "
            f"the smallest that works is {room.taken_ids + fewest + 1}"
        )
    # A wide robot's reach alone can take its share, and a few levels beat any merge.
    wanted = max(vocab_size * _ATOM_SHARE - fewest, (vocab_size - 1 - fewest) / 3)
    return int(wanted / max(1, sum(not (c.kind.exact or c.kind.silent) for c in columns)))


def most_levels(spare: int) -> int:
    return 1 + int(spare * _LEVEL_SHARE)


def choose_levels(stated: Histogram, most: int, lowest: int, highest: int, spacing: int) -> Indices:
    """At most `most` grid points from `lowest` to `highest`, where the data is.

    They are `spacing` apart, or wider if that many would not cover the data.
    """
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


def remainders(levels: Indices, stated: Histogram) -> Histogram:
    """What digits must add to the nearest level, for the positions that are no level."""
    missed = stated.values - levels[nearest(levels, stated.values)]
    return Histogram(missed[missed != 0], stated.counts[missed != 0])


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
