"""The driver's side of fitting the quantizer: a scheme, levels, digits and prices per column.

Each scheme is tried on a sample, priced by how often it used each atom, and tried again with those
prices. A column takes the scheme that then needs the fewest bits.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from motionpiece import _native
from motionpiece.cells.shards import Shards
from motionpiece.errors import MotionPieceError, MotionPieceWarning
from motionpiece.quantize import alphabet
from motionpiece.quantize.chunks import Indices
from motionpiece.quantize.column import DISCRETE, HELD, LINES, STEPS, Column
from motionpiece.quantize.rules import ColumnRule
from motionpiece.quantize.statistics import ColumnStatistics
from motionpiece.quantize.trials import Histogram, Trial

REACH = 10  # ranges beyond the training data's extremes
_ATOM_SHARE = 0.45  # of the vocabulary at most, so that merges have room
_LEVEL_SHARE = 0.75  # of a column's spare atoms
_TRIALS = 3
_TIMING_BITS, _ERROR_BITS = 4, 0.8  # as the native search charges them
_CHANGES = np.arange(-_native.PRICED_CHANGES, _native.PRICED_CHANGES + 1)


class TooFineError(MotionPieceError):
    """A tolerance needs more digits than the arithmetic or the vocabulary has."""


def outline_column(
    rule: ColumnRule, found: ColumnStatistics, horizon: int, relative: bool, scale: float = 1
) -> Column:
    """All that follows from the rule and the statistics. The rest has plain values for now."""
    margin = REACH * found.range * (1 + 2**-10)
    lowest, highest = found.minimum - margin, found.maximum + margin
    median, wrap_from = found.median, 0.0
    if rule.delta:
        lowest, highest = min(lowest, 0.0), max(highest, 0.0)
    if rule.period:
        lowest, highest = min(lowest, -rule.period), max(highest, rule.period)  # past any seam
        from_zero = found.minimum >= 0 and found.maximum > rule.period / 2 * 1.001
        wrap_from = 0.0 if from_zero else -rule.period / 2
        median = wrap_from + (median - wrap_from) % rule.period

    magnitude = max(-lowest, highest, rule.period)
    if not magnitude < 1e150:
        raise MotionPieceError(f"column {rule.name} holds values beyond the limit of 1e148")
    extent = rule.period * (2 + horizon / 2) or (highest - lowest) * (horizon if rule.delta else 1)
    finest = 2.01 * max(extent / _native.MAX_GRID_STEPS, magnitude / _native.MAX_MAGNITUDE_STEPS)
    finest = max(finest, 1e-150)
    tolerance = (rule.tolerance / 100 * found.range if rule.percent else rule.tolerance) * scale
    if tolerance < finest:
        problem = f"column {rule.name} reaches too far for a tolerance of {tolerance:.3g}"
        if not rule.percent or scale != 1:
            raise TooFineError(f"{problem}; the finest that works is {finest * 1.01:.3g}")
        warnings.warn(f"{problem}; it gets {finest:.3g}", MotionPieceWarning, stacklevel=2)
        tolerance = finest

    discrete = bool(found.levels) and not rule.delta and not rule.period
    levels = found.levels if discrete else (0,)
    return Column(
        name=rule.name,
        scheme=DISCRETE if discrete else LINES,
        tolerance=tolerance,
        lowest=lowest,
        highest=highest,
        median=median,
        delta=rule.delta,
        relative=relative,
        period=rule.period,
        wrap_from=wrap_from,
        levels=levels,
        bases=(),
        level_prices=(0,) * len(levels),
        change_prices=_eighths(1 + 2 * np.log2(1 + np.abs(_CHANGES))),
    )


def design_columns(
    shards: Shards, outlines: Sequence[Column], horizon: int, vocab_size: int
) -> list[Column]:
    """Completes the outlines, on shards that have `trial`."""
    slots = _native.MAX_SLOTS // len(outlines) - 1

    def with_fewest_digits(column: Column, scheme: str) -> Column:
        if column.scheme != DISCRETE:
            column = replace(column, scheme=STEPS if column.delta and scheme == HELD else scheme)
        largest = column.to_native().largest_change(horizon)
        return replace(column, bases=alphabet.completed((), largest, slots))

    contenders = [
        [with_fewest_digits(column, scheme) for column in outlines]
        for scheme in (LINES, STEPS, HELD)
    ]
    fewest = [max(rival.atom_count for rival in rivals) for rivals in zip(*contenders, strict=True)]
    if vocab_size <= sum(fewest):
        raise TooFineError(
            f"vocab_size {vocab_size} is too small for these columns and tolerances; "
            f"the smallest that works is {sum(fewest) + 1}"
        )
    # A wide robot's reach alone can take its share, and a few levels beat any merge.
    wanted = max(vocab_size * _ATOM_SHARE - sum(fewest), (vocab_size - 1 - sum(fewest)) / 3)
    spare = int(wanted / max(1, sum(column.scheme != DISCRETE for column in outlines)))

    for attempt in range(_TRIALS):
        replies = shards.call("trial", contenders)
        trials = [
            [Trial.merged(parts) for parts in zip(*by_shard, strict=True)]
            for by_shard in zip(*replies, strict=True)
        ]
        contenders = [
            [
                _repriced(column, trial, 1 + int(spare * _LEVEL_SHARE), first=attempt == 0)
                for column, trial in zip(columns, results, strict=True)
            ]
            for columns, results in zip(contenders, trials, strict=True)
        ]

    chosen = []
    for index, least in enumerate(fewest):
        winner = min(range(len(contenders)), key=lambda rival: _bits(trials[rival][index]))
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


def _repriced(column: Column, trial: Trial, most_levels: int, first: bool) -> Column:
    if column.scheme == DISCRETE:
        return column
    levels, stated = np.array(column.levels, np.int64), trial.stated
    if first and not column.delta:
        ends = (column.lowest, column.highest)
        if column.period:
            ends = (column.wrap_from, column.wrap_from + column.period)
        lowest, highest = (int((end - column.origin) / column.step) for end in ends)
        levels = alphabet.choose_levels(stated, most_levels, lowest, highest)
    uses = np.bincount(alphabet.nearest(levels, stated.values), stated.counts, len(levels))
    kept = uses >= min(2, uses.max())  # a level that was hardly used gives its id back
    column = replace(column, levels=tuple(levels[kept].tolist()), level_prices=_prices(uses[kept]))

    changes = trial.changes if column.scheme != HELD else _all_changes(column, trial)
    small = np.abs(changes.values) <= _native.PRICED_CHANGES
    uses = np.bincount(changes.values[small] - _CHANGES[0], changes.counts[small], len(_CHANGES))
    return replace(column, change_prices=_prices(uses, changes.total))


def _all_changes(column: Column, trial: Trial) -> Histogram:
    """The changes, and the corrections of positions that are no level."""
    levels, stated = np.array(column.levels, np.int64), trial.stated
    missed = stated.values - levels[alphabet.nearest(levels, stated.values)]
    corrections = Histogram(missed[missed != 0], stated.counts[missed != 0])
    return Histogram.merged([trial.changes, corrections])


def _prices(uses: Indices, total: float | None = None) -> tuple[int, ...]:
    total = uses.sum() if total is None else total
    return _eighths(np.log2((total + 0.3 * len(uses)) / (uses + 0.3)))


def _eighths(bits: Sequence[float] | Indices) -> tuple[int, ...]:
    return tuple(max(0, round(8 * float(value))) for value in bits)


def _bits(trial: Trial) -> int:
    """What a trial cost, by the entropy of its atoms."""
    entropy = math.fsum(
        count * math.log2(total / count)
        for counts, total in ((part.counts, part.total) for part in (trial.stated, trial.changes))
        for count in counts.tolist()
    )
    return round(entropy + _TIMING_BITS * trial.events + _ERROR_BITS * trial.squared_error / 1024)
