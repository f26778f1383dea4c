"""The basis from coarse to fine: each column's mean, its slope, and then ever faster waves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import NDArray

from motionpiece import _native
from motionpiece.quantize.alphabet import Room
from motionpiece.quantize.bases.basis import Reached, Salvage, Sample
from motionpiece.quantize.bases.cosine.column import CosineColumn, native_quantizer
from motionpiece.quantize.bases.cosine.design import design_columns
from motionpiece.quantize.column import Column, Outline


@dataclass(frozen=True)
class CosineBasis:
    grid_per_tolerance: float
    name, lookahead = "cosine", 8

    def design(
        self, outlines: Sequence[Outline], horizon: int, room: Room, sample: Sample
    ) -> Sequence[Column]:
        return design_columns(self.grid_per_tolerance, outlines, horizon, room, sample)

    def quantizer(self, columns: Sequence[Column], horizon: int) -> _native.Quantizer:
        return native_quantizer(cast(Sequence[CosineColumn], columns), horizon)

    def settled_frames(self, closed_tiers: int) -> int:
        """Any token can move any frame."""
        return 0

    def salvage(
        self,
        columns: Sequence[Column],
        chunk: NDArray[np.float64],
        reached: Reached,
        resting: NDArray[np.float64],
    ) -> Salvage:
        """Once the first tier has said where the robot is, the tokens so far are a coarser chunk.

        Until then a column may have its level without the rest, which can be far off.
        """
        if reached.closed_tiers or reached.begun.all():
            return Salvage(len(chunk), "coarser")
        for place in np.flatnonzero(~reached.begun).tolist():
            chunk[:, place] = columns[place].kind.still(resting[place])
        return Salvage(0, "")
