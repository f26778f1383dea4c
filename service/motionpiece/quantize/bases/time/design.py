"""Choosing a scheme, levels, digits and prices for each column.

Each scheme is tried on a sample, priced by how often it used each atom, and tried again with those
prices. A column takes the scheme that then needs the fewest bits.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from motionpiece import _native
from motionpiece.quantize import alphabet
from motionpiece.quantize.arrays import Indices
from motionpiece.quantize.bases.basis import Sample
from motionpiece.quantize.bases.time.column import (
    DISCRETE,
    HELD,
    LINES,
    STEPS,
    Constants,
    TimeColumn,
)
from motionpiece.quantize.bases.time.trials import Trial, run_trials
from motionpiece.quantize.column import Outline
from motionpiece.quantize.summary import Histogram

_TRIALS = 3
_LEVEL_SPACING = 2  # every other grid point is enough: two are then within tolerance of any start
_CHANGES = np.arange(-_native.PRICED_CHANGES, _native.PRICED_CHANGES + 1)


def plain_column(constants: Constants, outline: Outline, scheme: str) -> TimeColumn:
    """Before any trial: no digits yet, and prices that only prefer small changes."""
    if outline.kind.exact:
        scheme = DISCRETE
    elif outline.kind.from_zero and scheme == HELD:
        scheme = STEPS
    return TimeColumn(
        **vars(outline),
        scheme=scheme,
        step=outline.tolerance * constants.grid_per_tolerance,
        bases=(),
        level_prices=(0,) * len(outline.levels),
        change_prices=_eighths(1 + 2 * np.log2(1 + np.abs(_CHANGES))),
    )


def design_columns(
    constants: Constants,
    outlines: Sequence[Outline],
    horizon: int,
    room: alphabet.Room,
    sample: Sample,
) -> list[TimeColumn]:
    slots = room.most_digits(len(outlines))

    def with_fewest_digits(outline: Outline, scheme: str) -> TimeColumn:
        column = plain_column(constants, outline, scheme)
        largest = column.to_native().largest_change(horizon)
        return replace(column, bases=alphabet.completed((), largest, slots))

    contenders = [
        [with_fewest_digits(column, scheme) for column in outlines]
        for scheme in (LINES, STEPS, HELD)
    ]
    fewest = [max(rival.atom_count for rival in rivals) for rivals in zip(*contenders, strict=True)]
    spare = alphabet.spare_atoms(outlines, sum(fewest), room)

    for attempt in range(_TRIALS):
        replies = sample(partial(run_trials, constants, contenders, horizon))
        trials = [
            [Trial.merged(parts) for parts in zip(*by_shard, strict=True)]
            for by_shard in zip(*replies, strict=True)
        ]
        contenders = [
            [
                _repriced(column, trial, alphabet.most_levels(spare), first=attempt == 0)
                for column, trial in zip(columns, results, strict=True)
            ]
            for columns, results in zip(contenders, trials, strict=True)
        ]

    chosen = []
    for index, least in enumerate(fewest):
        winner = min(
            range(len(contenders)), key=lambda rival: _bits(constants, trials[rival][index])
        )
        column, trial = contenders[winner][index], trials[winner][index]
        if column.scheme != DISCRETE:
            bases = alphabet.choose_bases(
                _all_changes(column, trial),
                trials[0][index].stated.total or trial.changes.total // 4,
                column.to_native().largest_change(horizon),
                slots,
                least + spare - column.states_level * len(column.levels),
            )
            column = replace(column, bases=bases)
        chosen.append(column)
    return chosen


def _repriced(column: TimeColumn, trial: Trial, most_levels: int, first: bool) -> TimeColumn:
    if column.scheme == DISCRETE:
        return column
    levels, stated = np.array(column.levels, np.int64), trial.stated
    if first and not column.kind.from_zero:
        ends = column.kind.starts(column.reach)
        lowest, highest = (int((end - column.origin) / column.step) for end in ends)
        levels = alphabet.choose_levels(stated, most_levels, lowest, highest, _LEVEL_SPACING)
    uses = np.bincount(alphabet.nearest(levels, stated.values), stated.counts, len(levels))
    kept = uses >= min(2, uses.max())  # a level that was hardly used gives its id back
    column = replace(column, levels=tuple(levels[kept].tolist()), level_prices=_prices(uses[kept]))

    changes = trial.changes if column.scheme != HELD else _all_changes(column, trial)
    small = np.abs(changes.values) <= _native.PRICED_CHANGES
    uses = np.bincount(changes.values[small] - _CHANGES[0], changes.counts[small], len(_CHANGES))
    return replace(column, change_prices=_prices(uses, changes.total))


def _all_changes(column: TimeColumn, trial: Trial) -> Histogram:
    """The changes, and the corrections of positions that are no level."""
    corrections = alphabet.remainders(np.array(column.levels, np.int64), trial.stated)
    return Histogram.merged([trial.changes, corrections])


def _prices(uses: Indices, total: float | None = None) -> tuple[int, ...]:
    total = uses.sum() if total is None else total
    return _eighths(np.log2((total + 0.3 * len(uses)) / (uses + 0.3)))


def _eighths(bits: Sequence[float] | Indices) -> tuple[int, ...]:
    return tuple(max(0, round(8 * float(value))) for value in bits)


def _bits(constants: Constants, trial: Trial) -> int:
    """What a trial cost, by the entropy of its atoms."""
    entropy = math.fsum(
        count * math.log2(total / count)
        for counts, total in ((part.counts, part.total) for part in (trial.stated, trial.changes))
        for count in counts.tolist()
    )
    error = constants.error_bits * trial.squared_error / 1024
    return round(entropy + constants.timing_bits * trial.events + error)
