"""Choosing a scheme, a head, levels and digits for each column, from one trial of each scheme."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from motionpiece import _native
from motionpiece.quantize import alphabet
from motionpiece.quantize.arrays import Indices
from motionpiece.quantize.bases.basis import Sample
from motionpiece.quantize.bases.cosine import head
from motionpiece.quantize.bases.cosine.column import (
    COSINE,
    DISCRETE,
    HELD,
    CosineColumn,
    Rounding,
    native_quantizer,
)
from motionpiece.quantize.bases.cosine.trials import Trial, tried
from motionpiece.quantize.column import Outline
from motionpiece.quantize.summary import Histogram

ROUNDING = Rounding()
_GRID_ERROR = 32  # what rounding a steady value to the grid may add to `squared_error`, per frame


def design_columns(
    grid_per_tolerance: float,
    outlines: Sequence[Outline],
    horizon: int,
    room: alphabet.Room,
    sample: Sample,
) -> list[CosineColumn]:
    slots = room.most_digits(len(outlines))

    def with_fewest_digits(outline: Outline, scheme: str) -> CosineColumn:
        column = CosineColumn(
            **vars(outline),
            scheme=DISCRETE if outline.kind.exact else COSINE if outline.kind.from_zero else scheme,
            step=outline.tolerance * grid_per_tolerance,
            bases=(),
            level_prices=(),
            change_prices=(),
            rounding=ROUNDING,
        )
        if outline.kind.silent:
            return replace(column, scheme=COSINE)
        largest = column.to_native().largest_number(horizon)
        return replace(column, bases=alphabet.completed((), largest, slots))

    smooth, held = ([with_fewest_digits(o, scheme) for o in outlines] for scheme in (COSINE, HELD))
    fewest = [max(a.atom_count, b.atom_count) for a, b in zip(smooth, held, strict=True)]
    alphabet.spare_atoms(outlines, sum(fewest) + head.FEWEST_IDS * (room.head_reach is None), room)
    rivals = (
        zip(own, tried(native_quantizer, own, horizon, sample), strict=True)
        for own in (smooth, held)
    )
    columns, trials = zip(
        *(
            b if not a[0].kind.silent and _is_switch(b[1], a[1], horizon) else a
            for a, b in zip(*rivals, strict=True)
        ),
        strict=True,
    )
    reach, needed = room.head_reach, sum(fewest)
    if reach is None:
        reach = head.reach_for(columns, [t.slowest for t in trials], (room.free_ids - needed) // 2)
        needed += 2 * reach + 1
    spare = alphabet.spare_atoms(outlines, needed, room)
    for_jumps = spare * max(1, sum(not o.kind.exact for o in outlines)) // len(outlines)

    chosen = []
    for column, trial, least in zip(columns, trials, fewest, strict=True):
        if column.scheme == COSINE:
            column = head.with_head(column, trial.slowest, reach)
        if column.kind.silent:
            chosen.append(column)
            continue
        numbers = head.left_over(column, trial.slowest)
        if column.kind.exact:
            numbers = []
        elif column.states_level:
            most = min(alphabet.most_levels(spare), reach or _native.MAX_VOCABULARY)
            levels = _levels(column, trial.slowest[0], most, horizon)
            column = replace(column, levels=tuple(levels.tolist()))
            numbers[0] = alphabet.remainders(levels, trial.slowest[0])
        if column.scheme != COSINE:
            column = head.with_head(column, trial.slowest, reach)
        largest = column.to_native().largest_number(horizon)
        # A discrete column needs few spare atoms: only for the frames of its jumps.
        extra = min(for_jumps, horizon) if column.kind.exact else spare
        atoms = least + extra - column.states_level * len(column.levels)
        bases = alphabet.choose_bases(
            Histogram.merged([*numbers, trial.later]), trial.chunks, largest, slots, atoms
        )
        chosen.append(replace(column, bases=bases))
    return chosen


def _is_switch(held: Trial, smooth: Trial, horizon: int) -> bool:
    """Holding must be as accurate too. A slow joint is shorter held only because it freezes."""
    allowed = smooth.squared_error + _GRID_ERROR * held.chunks * horizon
    return held.atoms < smooth.atoms and held.squared_error <= allowed


def _levels(column: CosineColumn, stated: Histogram, most: int, horizon: int) -> Indices:
    ends = column.kind.starts(column.reach)
    lowest, highest = (int((end - column.origin) / column.level_unit(horizon)) for end in ends)
    levels = alphabet.choose_levels(stated, most, lowest, highest, spacing=1)
    uses = np.bincount(alphabet.nearest(levels, stated.values), stated.counts, len(levels))
    return levels[uses >= min(2, uses.max())]  # a level that was hardly used gives its id back
