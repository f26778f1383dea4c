"""The basis from coarse to fine: each column's mean, its slope, and then ever faster waves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np
from numpy.typing import NDArray

from motionpiece import _native
from motionpiece.quantize.alphabet import Room
from motionpiece.quantize.bases.basis import Salvage, Sample
from motionpiece.quantize.bases.cosine.column import CosineColumn, native_quantizer
from motionpiece.quantize.bases.cosine.design import design_columns
from motionpiece.quantize.column import Column, Outline


@dataclass(frozen=True)
class CosineBasis:
    grid_per_tolerance: float
    marks_end: bool = field(default=False, kw_only=True)
    name, lookahead = "cosine", 8

    def design(
        self, outlines: Sequence[Outline], horizon: int, room: Room, sample: Sample
    ) -> Sequence[Column]:
        return design_columns(self.grid_per_tolerance, outlines, horizon, room, sample)

    def quantizer(self, columns: Sequence[Column], horizon: int) -> _native.Quantizer:
        return native_quantizer(cast(Sequence[CosineColumn], columns), horizon, self.marks_end)

    def settled_frames(self, closed_tiers: int) -> int:
        """Any token can move any frame."""
        return 0

    def tiers_to_start(self, horizon: int) -> int:
        """The mean, the ramp and the bend. Without one of those, a quick motion starts far off."""
        return min(3, horizon)

    def salvage(
        self, columns: Sequence[Column], chunk: NDArray[np.float64], closed_tiers: int
    ) -> Salvage:
        """The tokens so far are the same motion with less detail."""
        return Salvage(len(chunk), "coarser")
