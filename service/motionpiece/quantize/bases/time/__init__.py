"""The basis in time order: a starting level for each column, then what changes on each frame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import NDArray

from motionpiece import _native
from motionpiece.quantize.alphabet import Room
from motionpiece.quantize.bases.basis import Salvage, Sample
from motionpiece.quantize.bases.time.column import Constants, TimeColumn, native_quantizer
from motionpiece.quantize.bases.time.design import design_columns
from motionpiece.quantize.column import Column, Outline


@dataclass(frozen=True)
class TimeBasis:
    constants: Constants
    marks_end: bool = False
    name, lookahead = "time", 8

    def design(
        self, outlines: Sequence[Outline], horizon: int, room: Room, sample: Sample
    ) -> Sequence[Column]:
        return design_columns(self.constants, outlines, horizon, room, sample)

    def quantizer(self, columns: Sequence[Column], horizon: int) -> _native.Quantizer:
        return native_quantizer(
            self.constants, cast(Sequence[TimeColumn], columns), horizon, self.marks_end
        )

    def settled_frames(self, closed_tiers: int) -> int:
        return closed_tiers

    def tiers_to_start(self, horizon: int) -> int:
        return 1

    def salvage(
        self, columns: Sequence[Column], chunk: NDArray[np.float64], closed_tiers: int
    ) -> Salvage:
        """Holds the last settled frame. The frames after it would coast on at its velocity."""
        for place, column in enumerate(columns):
            chunk[closed_tiers:, place] = column.kind.still(chunk[closed_tiers - 1, place])
        return Salvage(closed_tiers, "last frame")
