"""The driver of a fit: statistics, then the quantizer, then the merges."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from motionpiece import _native, documents
from motionpiece.cells.arguments import whole
from motionpiece.cells.shards import Shards
from motionpiece.cells.trainer import Merge, Schedule, TrainingPlan, learn_merges
from motionpiece.errors import MotionPieceError
from motionpiece.quantize.chunks import Windowing
from motionpiece.quantize.column import native_quantizer
from motionpiece.quantize.design import TooFineError, design_columns, outline_column
from motionpiece.quantize.rules import ColumnRule
from motionpiece.quantize.statistics import gather_resting_values, gather_statistics
from motionpiece.quantize.trials import Histogram
from motionpiece.quantize.variation import copies_wanted
from motionpiece.tokenizer.budget import covering_length, scale_of, tightest_notch
from motionpiece.tokenizer.model import Model
from motionpiece.tokenizer.robots import Roster
from motionpiece.tokenizer.shard import Contents, Used

_SAMPLE_CHUNKS, _SAMPLE_VALUES = 4096, 4_000_000  # for each robot


@dataclass(frozen=True)
class FitOptions:
    """All that decides a tokenizer, besides the corpus."""

    roster: Roster
    rules: Sequence[ColumnRule]
    horizon: int
    stride: int = 1
    vocab_size: int = 2048
    max_tokens: int | None = None
    relative: Sequence[bool] = ()  # by column; none by default
    state_columns: tuple[str, ...] = ()
    schedule: Schedule = field(default_factory=Schedule)

    def __post_init__(self) -> None:
        limits = {
            "horizon": _native.MAX_HORIZON,
            "stride": 2**31 - 1,
            "vocab_size": _native.MAX_VOCABULARY,
            "max_tokens": 2**31 - 1,
        }
        for name, highest in limits.items():
            if name != "max_tokens" or self.max_tokens is not None:
                object.__setattr__(self, name, whole(name, getattr(self, name), 1, highest))

    def windowing(self) -> Windowing:
        delta = [rule.delta for rule in self.rules]
        return Windowing(self.horizon, self.stride, delta, self.relative or [False] * len(delta))


@dataclass
class FitState:
    """Enough to continue a fit. Everything before the merges is quick to derive again."""

    checksum: int | None = None  # of the corpus
    quantizer: str = ""  # a hash of the columns that the merges belong to
    merges: list[Merge] = field(default_factory=list)
    tried: dict[int, int] = field(default_factory=dict)  # of a token budget: notch -> length


@dataclass(frozen=True)
class Fitted:
    model: Model
    lengths: Histogram  # tokens per training chunk
    sample_errors: list[float]  # each column's largest, on the chunks that trials ran on
    scale: float  # what a token budget multiplied the tolerances by
    notes: list[Any]  # from the shards' sources


Observer = Callable[[str, int, int], None]
"""Hears (stage, done, total), and may save the FitState whenever it does."""


def ignore(stage: str, done: int, total: int) -> None:
    """The Observer that does nothing."""


def fit_model(
    shards: Shards,
    options: FitOptions,
    state: FitState | None = None,
    observe: Observer = ignore,
) -> Fitted:
    """Fits on a group of FitShards, continuing from `state` and keeping it up to date."""
    progress = state or FitState()
    observe("reading", 0, 0)
    contents: list[Contents] = shards.call("read")
    checksum = sum(part.checksum for part in contents) % 2**64
    if progress.checksum not in (None, checksum):
        raise MotionPieceError(
            "the checkpoint was made from other input: the actions have changed; "
            "pass --overwrite to start again"
        )
    progress.checksum = checksum

    observe("measuring", 0, 0)
    extremes = _sample(shards, contents, options)
    statistics = gather_statistics(shards, extremes)
    shards.call("keep_exact", gather_resting_values(shards))
    notes = [note for part in contents for note in part.notes]

    def fit_at(notch: int) -> Fitted:
        label = f" at {scale_of(notch):.3g}x the tolerance" if options.max_tokens else ""
        observe(f"quantizing{label}", 0, 0)
        outlines = [
            outline_column(rule, found, options.horizon, relative, scale_of(notch))
            for rule, found, relative in zip(
                options.rules, statistics, options.windowing().relative, strict=True
            )
        ]
        columns = design_columns(shards, outlines, options.horizon, options.vocab_size)
        quantizer = documents.digest({column.name: column.to_json() for column in columns})
        if quantizer != progress.quantizer:
            progress.quantizer, progress.merges = quantizer, []
        bins, zero = native_quantizer(columns, options.horizon).slots
        plan = TrainingPlan(bins, zero, options.vocab_size, schedule=options.schedule)
        shards.call("quantize", columns, plan)
        room = options.vocab_size - plan.layout().atom_count

        def after_round(merges: Sequence[Merge]) -> None:
            progress.merges = list(merges)
            observe(f"merging{label}", len(merges), room)

        codec = learn_merges(shards, plan, progress.merges, after_round)
        model = Model(options.horizon, tuple(columns), options.roster, codec, options.state_columns)
        lengths = Histogram.merged(shards.call("lengths", model))
        errors = np.max(shards.call("sample_errors", model), axis=0).tolist()
        return Fitted(model, lengths, errors, scale_of(notch), notes)

    if options.max_tokens is None:
        return fit_at(0)

    fits: dict[int, Fitted] = {}

    def length_at(notch: int) -> int | None:
        if notch not in progress.tried:
            try:
                fits[notch] = fit_at(notch)
            except TooFineError:
                return None
            progress.tried[notch] = covering_length(fits[notch].lengths)
        return progress.tried[notch]

    best = tightest_notch(length_at, options.max_tokens)
    return fits.get(best) or fit_at(best)


def _sample(shards: Shards, contents: Sequence[Contents], options: FitOptions) -> Any:
    """Has the shards draw their samples, and returns each column's (lowest, highest)."""
    chunks = sum((part.chunks for part in contents), Counter[Used]())
    every = np.array([part.extremes for part in contents])
    extremes = np.stack([every[:, :, 0].min(axis=0), every[:, :, 1].max(axis=0)], axis=1)
    for rule, (lowest, highest) in zip(options.rules, extremes, strict=True):
        if lowest > highest:
            raise MotionPieceError(f"there are no frames to fit column {rule.name} on")

    values = {used: options.horizon * len(used) for used in chunks}
    one_in = {
        used: -(-count // min(_SAMPLE_CHUNKS, _SAMPLE_VALUES // values[used]))
        for used, count in chunks.items()
    }
    copies = copies_wanted(chunks.total(), sum(chunks[used] * values[used] for used in chunks))
    shards.call("sample", one_in, copies, [part.checksum for part in contents])
    return extremes
