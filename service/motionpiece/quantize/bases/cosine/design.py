"""Choosing a scheme, levels and digits for each column, from one trial of each scheme."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from motionpiece.quantize import alphabet
from motionpiece.quantize.arrays import Indices
from motionpiece.quantize.bases.basis import Sample, SampleChunks
from motionpiece.quantize.bases.cosine.column import (
    COSINE,
    DISCRETE,
    HELD,
    CosineColumn,
    Rounding,
    native_quantizer,
)
from motionpiece.quantize.column import Outline
from motionpiece.quantize.summary import Histogram

ROUNDING = Rounding()
_GRID_ERROR = 32  # what rounding a steady value to the grid may add to `squared_error`, per frame


class Trial(NamedTuple):
    """What one column did on the sample. These counts add up exactly across shards."""

    stated: Histogram  # the positions that take a level
    numbers: Histogram  # all else that takes digits
    chunks: int
    squared_error: int  # in 1/256 of a grid step squared

    @classmethod
    def merged(cls, parts: Sequence[Trial]) -> Trial:
        stated, numbers, chunks, errors = zip(*parts, strict=True)
        return cls(Histogram.merged(stated), Histogram.merged(numbers), sum(chunks), sum(errors))

    @property
    def atoms(self) -> int:
        return self.stated.total + self.numbers.total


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
    spare = alphabet.spare_atoms(outlines, sum(fewest), room)
    for_jumps = spare * max(1, sum(not o.kind.exact for o in outlines)) // len(outlines)
    smooth_trials, held_trials = (
        [Trial.merged(parts) for parts in zip(*sample(partial(_try, rival, horizon)), strict=True)]
        for rival in (smooth, held)
    )

    chosen = []
    for index, least in enumerate(fewest):
        column, trial = smooth[index], smooth_trials[index]
        if column.kind.silent:
            chosen.append(column)
            continue
        if _is_switch(held_trials[index], trial, horizon):
            column, trial = held[index], held_trials[index]
        numbers = trial.numbers
        if column.states_level and not column.kind.exact:
            levels = _levels(column, trial.stated, alphabet.most_levels(spare), horizon)
            column = replace(column, levels=tuple(levels.tolist()))
            numbers = Histogram.merged([numbers, alphabet.remainders(levels, trial.stated)])
        largest = column.to_native().largest_number(horizon)
        # A discrete column needs few spare atoms: only for the frames of its jumps.
        extra = min(for_jumps, horizon) if column.kind.exact else spare
        atoms = least + extra - column.states_level * len(column.levels)
        bases = alphabet.choose_bases(numbers, trial.chunks, largest, slots, atoms)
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


def _try(columns: Sequence[CosineColumn], horizon: int, sample: SampleChunks) -> list[Trial]:
    """A shard's side: one Trial for each column."""
    quantizer, nothing = native_quantizer(columns, horizon), Histogram.of(np.empty(0, np.int64))
    parts = [[Trial(nothing, nothing, 0, 0)] for _ in columns]
    for used, chunks in sample:
        paths, errors = quantizer.trace(np.ascontiguousarray(chunks, float), used)
        for index, path, error in zip(used, paths, errors.tolist(), strict=True):
            stated, numbers = _stated_and_numbers(columns[index], path, horizon)
            counted = Histogram.of(stated), Histogram.of(numbers[numbers != 0])
            parts[index].append(
                Trial(*counted, len(path), 0 if columns[index].kind.exact else error)
            )
    return [Trial.merged(trials) for trials in parts]


def _stated_and_numbers(
    column: CosineColumn, path: Indices, horizon: int
) -> tuple[Indices, Indices]:
    if column.scheme == COSINE:
        levelled = int(column.states_level)
        return path[:, :levelled], path[:, levelled:]
    jumps = np.diff(path[:, :horizon]) != 0
    frames = np.nonzero(jumps)[1] + 1
    return np.append(path[:, 0], path[:, 1:horizon][jumps]), frames - horizon // 2
