"""The driver of a fit. `fit_model` is the algorithm of docs/algorithm.md, step by step."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from motionpiece import documents
from motionpiece.cells.shards import Shards
from motionpiece.cells.trainer import Merge, TrainingPlan, learn_merges
from motionpiece.errors import MotionPieceError
from motionpiece.fit.budget import fit_within_budget
from motionpiece.fit.copies import copies_wanted
from motionpiece.fit.fitted import FitState, Fitted
from motionpiece.fit.options import FitPlan
from motionpiece.fit.outline import outline_column
from motionpiece.fit.shard import Contents, FitShard
from motionpiece.fit.statistics import gather_resting_values, gather_statistics
from motionpiece.progress import Observer, ignore
from motionpiece.quantize.arrays import Used
from motionpiece.quantize.bases.basis import Counts, SampleChunks
from motionpiece.quantize.column import Outline
from motionpiece.quantize.summary import Histogram
from motionpiece.tokenizer.model import Model

_SAMPLE_CHUNKS, _SAMPLE_VALUES = 4096, 4_000_000  # for each robot


def fit_model(
    shards: Shards[FitShard], plan: FitPlan, state: FitState, observe: Observer = ignore
) -> Fitted:
    """Continues from `state` and keeps it up to date, so that `observe` can save it at any time."""
    basis, horizon, request = plan.version.basis, plan.horizon, plan.request

    # 1. Each shard reads its episodes and sets a sample aside.
    observe("reading", 0, 0)
    contents = shards.run(FitShard.read)
    _require_same_corpus(contents, state)
    observe("measuring", 0, 0)
    _draw_sample(shards, contents, plan)

    # 2. Measure each column.
    statistics = gather_statistics(shards, [part.extremes for part in contents])
    shards.run(FitShard.keep_exact, gather_resting_values(shards))

    def fit_at(scale: float) -> Fitted:
        label = f" at {scale:.3g}x the tolerance" if request.max_tokens else ""

        # 3. Fix each column's tolerance and reach, and let the basis choose how to write it.
        observe(f"quantizing{label}", 0, 0)
        facts = zip(plan.rules, statistics, plan.windowing.relative, strict=True)
        outlines = [outline_column(rule, found, horizon, rel, scale) for rule, found, rel in facts]
        sample = partial(_count_on_sample, shards, outlines)
        columns = tuple(basis.design(outlines, horizon, request.vocab_size, sample))

        # 4. Turn every chunk into atoms.
        bins, zero = basis.quantizer(columns, horizon).slots
        training = TrainingPlan(
            bins, zero, request.vocab_size, basis.lookahead, schedule=plan.schedule
        )
        shards.run(FitShard.quantize, basis, columns, training)

        # 5. Learn the merges, going on from the state's if those were for the same columns.
        quantizer = documents.digest({column.name: column.to_json() for column in columns})
        if quantizer != state.quantizer:
            state.quantizer, state.merges = quantizer, []
        room = request.vocab_size - training.layout().atom_count

        def after_round(merges: Sequence[Merge]) -> None:
            state.merges = list(merges)
            observe(f"merging{label}", len(merges), room)

        codec = learn_merges(shards, training, state.merges, after_round)

        # 6. See what the result does to the training data.
        model = Model(plan.version, horizon, columns, plan.names, codec, plan.state_columns)
        lengths = Histogram.merged(shards.run(FitShard.lengths, model))
        errors = np.max(shards.run(FitShard.sample_errors, model), axis=0).tolist()
        return Fitted(model, lengths, errors, scale, [n for part in contents for n in part.notes])

    if request.max_tokens is None:
        return fit_at(1.0)
    return fit_within_budget(fit_at, request.max_tokens, state.tried)


def _count_on_sample(
    shards: Shards[FitShard], outlines: Sequence[Outline], count: Callable[[SampleChunks], Counts]
) -> list[Counts]:
    return shards.run(FitShard.count_on_sample, outlines, count)


def _require_same_corpus(contents: Sequence[Contents], state: FitState) -> None:
    checksum = sum(part.checksum for part in contents) % 2**64
    if state.checksum not in (None, checksum):
        raise MotionPieceError(
            "the checkpoint was made from other input: the actions have changed; "
            "pass --overwrite to start again"
        )
    state.checksum = checksum


def _draw_sample(shards: Shards[FitShard], contents: Sequence[Contents], plan: FitPlan) -> None:
    chunks = sum((part.chunks for part in contents), Counter[Used]())
    for index, rule in enumerate(plan.rules):
        if not any(index in used for used in chunks):
            raise MotionPieceError(f"there are no frames to fit column {rule.name} on")

    values = {used: plan.horizon * len(used) for used in chunks}
    one_in = {
        used: -(-count // min(_SAMPLE_CHUNKS, _SAMPLE_VALUES // values[used]))
        for used, count in chunks.items()
    }
    copies = copies_wanted(chunks.total(), sum(chunks[used] * values[used] for used in chunks))
    shards.run(FitShard.draw_sample, one_in, copies, [part.checksum for part in contents])
