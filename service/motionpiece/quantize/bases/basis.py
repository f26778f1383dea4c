"""What the rest of the package needs from a basis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from motionpiece import _native
from motionpiece.quantize.alphabet import Room
from motionpiece.quantize.arrays import Floats, Used
from motionpiece.quantize.column import Column, Outline

Counts = TypeVar("Counts")
SampleChunks = Sequence[tuple[Used, Floats]]
"""For each robot, its columns and some of its chunks."""


class Sample(Protocol):
    """A few thousand of the training chunks, spread over the shards of a fit."""

    def __call__(self, count: Callable[[SampleChunks], Counts]) -> list[Counts]:
        """Calls `count` on each shard. It must pickle, and return integers that can be summed."""


class Salvage(NamedTuple):
    """What a row that did not end properly is still good for."""

    frames: int  # leading frames in which every column comes from the tokens
    held: str  # how the chunk was completed, as `RowStatus.held` says


class Basis(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def marks_end(self) -> bool:
        """Whether its rows have the markers of format 3."""

    @property
    def lookahead(self) -> int:
        """The most tiers that one token may span."""

    def design(
        self, outlines: Sequence[Outline], horizon: int, room: Room, sample: Sample
    ) -> Sequence[Column]:
        """Chooses how to write each column, by trying ways on the sample."""

    def quantizer(self, columns: Sequence[Column], horizon: int) -> _native.Quantizer:
        """Raises unless every chunk within the columns' reach can be encoded within tolerance."""

    def settled_frames(self, closed_tiers: int) -> int:
        """How many leading frames no further token can change."""

    def tiers_to_start(self, horizon: int) -> int:
        """How many tiers a row must close before its first frame can be trusted."""

    def salvage(
        self, columns: Sequence[Column], chunk: NDArray[np.float64], closed_tiers: int
    ) -> Salvage:
        """Makes a safe chunk, in place, of what the legal start of a row decoded to."""
