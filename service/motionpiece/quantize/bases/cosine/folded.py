"""The cosine basis on lanes that all columns share. See `native/cosine_basis/folded_quantizer.h`.

Numbers are in tolerances and so have no unit, and columns take turns on the lanes. One vocabulary
therefore serves any robot.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

from motionpiece import _native
from motionpiece.quantize.alphabet import Room, atoms_of, spare_atoms
from motionpiece.quantize.bases.basis import Sample
from motionpiece.quantize.bases.cosine import CosineBasis, head
from motionpiece.quantize.bases.cosine.column import COSINE, DISCRETE, CosineColumn, Rounding
from motionpiece.quantize.bases.cosine.trials import tried
from motionpiece.quantize.column import Column, Outline


@dataclass(frozen=True)
class FoldedColumn(CosineColumn):
    """Its `bases` are as many of the shared digits as it needs."""

    @property
    def states_level(self) -> bool:
        return False

    @property
    def slot_count(self) -> int:
        return 0

    @property
    def atom_count(self) -> int:
        return 0


@dataclass(frozen=True)
class FoldedBasis(CosineBasis):
    lanes: int
    bases: tuple[int, ...]
    rounding: Rounding
    lookahead = 16

    def design(
        self, outlines: Sequence[Outline], horizon: int, room: Room, sample: Sample
    ) -> Sequence[Column]:
        columns, reach = [self.column(outline, horizon) for outline in outlines], room.head_reach
        if reach == 0:
            return columns
        slowest = [trial.slowest for trial in tried(self.quantizer, columns, horizon, sample)]
        if reach is None:
            atoms = self.lanes * (1 + atoms_of(self.bases))
            spare_atoms(outlines, atoms + head.FEWEST_IDS, room)
            reach = head.reach_for(columns, slowest, (room.free_ids - atoms) // 2)
        return [head.with_head(*pair, reach) for pair in zip(columns, slowest, strict=True)]

    def column(self, outline: Outline, horizon: int) -> FoldedColumn:
        column = FoldedColumn(
            **vars(outline),
            scheme=DISCRETE if outline.kind.exact else COSINE,
            step=outline.tolerance * self.grid_per_tolerance,
            bases=(),
            level_prices=(),
            change_prices=(),
            rounding=self.rounding,
        )
        if outline.kind.silent:
            return column
        largest = _native.FoldedQuantizer.largest_number(column.to_native(), horizon)
        too_few = sum(math.prod(self.bases[:n]) // 2 < largest for n in range(len(self.bases)))
        return replace(column, bases=self.bases[:too_few])

    def quantizer(self, columns: Sequence[Column], horizon: int) -> _native.Quantizer:
        native = [cast(FoldedColumn, column).to_native() for column in columns]
        return _native.FoldedQuantizer(native, horizon, self.lanes, self.bases, self.marks_end)
