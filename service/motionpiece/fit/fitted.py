"""What a fit has found: so far, and in the end."""

from __future__ import annotations

from dataclasses import dataclass, field

from motionpiece.cells.trainer import Merge
from motionpiece.quantize.summary import Histogram
from motionpiece.tokenizer.model import Model


@dataclass
class FitState:
    """Enough to continue a fit. Everything before the merges is quick to derive again."""

    checksum: int | None = None  # of the corpus
    quantizer: str = ""  # a hash of the columns that the merges belong to
    merges: list[Merge] = field(default_factory=list)
    tried: dict[int, int] = field(default_factory=dict)  # of a token budget: notch -> length
    unclaimed: int = 0  # how many of `merges` came from a checkpoint, until training looks at them
    resumed: int = 0  # how many of those it went on from

    def merges_for(self, quantizer: str, otherwise: list[Merge]) -> list[Merge]:
        """The merges so far if they belong to these columns, and else a fresh start."""
        if quantizer != self.quantizer:
            self.quantizer, self.merges, self.unclaimed = quantizer, otherwise, 0
        self.resumed, self.unclaimed = self.resumed + self.unclaimed, 0
        return self.merges


@dataclass(frozen=True)
class Fitted:
    model: Model
    lengths: Histogram  # tokens per training chunk
    sample_errors: list[float]  # each column's largest, on the sample
    scale: float  # what a token budget multiplied the tolerances by
