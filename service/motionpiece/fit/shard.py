"""What the driver of a fit can ask of a shard, wherever the shard runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from motionpiece.cells.shards import added_by, read_only, starts_over
from motionpiece.cells.trainer import MergeShard, TrainingPlan
from motionpiece.fit.envelope import Centres
from motionpiece.quantize.arrays import Floats, Indices, Used
from motionpiece.quantize.bases.basis import Basis, SampleChunks
from motionpiece.quantize.column import Column, Outline
from motionpiece.quantize.rotations import RotationGroup
from motionpiece.quantize.summary import Histogram
from motionpiece.tokenizer.model import Model


@dataclass(frozen=True)
class Contents:
    chunks: Counter[Used]  # that were drawn, by robot
    weights: Counter[float]  # the same chunks, by weight
    moments: Indices  # of the rotations
    extremes: NDArray[np.float64]  # (columns, 2)
    checksum: int  # the sum of the episodes' hashes
    seen: NDArray[np.uint32]  # the lowest of those hashes, for the record of episodes


def added(counts: Sequence[Indices]) -> Indices:
    total: Indices = np.sum(counts, axis=0)
    return total


class FitShard(MergeShard, Protocol):
    """The steps, in the order of a fit. Every reply is made of counts or extremes, which the
    driver can combine exactly, so the sharding never shows in the result.

    A shard that replaces a dead one repeats every step so far that is not `read_only`.
    """

    def read(self, names: Sequence[str]) -> Contents:
        """Measures all episodes and keeps the drawn chunks. `names` are for messages."""

    def draw_sample(
        self,
        one_in: Mapping[Used, int],
        copies: int,
        checksums: Sequence[int],
        rates: Mapping[float, float],
    ) -> None:
        """Sets aside one in so many of each robot's chunks. Training adds `copies` of each chunk.

        Where weights differ, `rates` multiplies the number of times that it sees a chunk of each.
        `checksums` are what the shards first read, so that a replacement notices changed files.
        """

    @read_only
    def distinct_values(self) -> tuple[Indices, Floats]:
        """For each column: its number of values, and its lowest distinct ones and its highest."""

    @read_only
    @added_by(added)
    def count_at_most(self, probes: Floats) -> Indices:
        """For each column, how many of its values are at most each of its probes."""

    @read_only
    def resting_candidates(self) -> Floats:
        """For each column, the values that many frames hold exactly."""

    def prepare(self, resting: Sequence[Floats], rotations: Sequence[RotationGroup]) -> None:
        """Names each column's values that the copies leave alone, and the rotations' references."""

    @read_only
    def count_on_sample(
        self, outlines: Sequence[Outline], count: Callable[[SampleChunks], Any]
    ) -> Any:
        """What `count` makes of the sample, varied as the training chunks will be."""

    @read_only
    def coded_extremes(self, centres: Centres) -> NDArray[np.float64]:
        """Each column's lowest and highest value in any chunk, as the basis sees it.

        A shard that kept only drawn chunks reads its episodes again.
        """

    @starts_over
    def quantize(
        self, basis: Basis, columns: Sequence[Column], plan: TrainingPlan, again: bool
    ) -> None:
        """Turns every chunk and copy into atoms, ready for the merges.

        `again`: will the frames be quantized or encoded once more? If not, they can go.
        """

    @read_only
    def lengths(self, model: Model, as_trained: bool) -> Histogram:
        """How many of the real chunks take each number of tokens.

        `as_trained`: did the trainer start from atoms and learn all of the model's merges?
        """

    @read_only
    def sample_errors(self, model: Model) -> NDArray[np.float64]:
        """Each column's largest error on the sample."""
