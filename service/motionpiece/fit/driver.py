"""The driver of a fit. `fit_model` is the algorithm of docs/algorithm.md, step by step."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from motionpiece import _native, documents
from motionpiece.cells import CellCodec
from motionpiece.cells.shards import Shards
from motionpiece.cells.trainer import Merge, TrainingPlan, learn_merges
from motionpiece.errors import MotionPieceError, MotionPieceWarning
from motionpiece.fit.budget import fit_within_budget, loosest_scale
from motionpiece.fit.column_statistics import measure
from motionpiece.fit.copies import copies_wanted, training_rates
from motionpiece.fit.envelope import Centres, fitted_envelope
from motionpiece.fit.extension import Renumbering, on_new_columns
from motionpiece.fit.fitted import FitState, Fitted
from motionpiece.fit.options import FitPlan
from motionpiece.fit.shard import Contents, FitShard
from motionpiece.fit.tolerances import outline_column
from motionpiece.progress import Observer, ignore
from motionpiece.quantize.alphabet import Room
from motionpiece.quantize.arrays import Used
from motionpiece.quantize.bases.basis import Counts, SampleChunks
from motionpiece.quantize.column import Column, Outline
from motionpiece.quantize.kinds import Angle
from motionpiece.quantize.rotations import RotationGroup
from motionpiece.quantize.summary import ColumnStatistics, Histogram
from motionpiece.tokenizer.model import Model, head_reach
from motionpiece.tokenizer.seen import Seen

_SAMPLE_CHUNKS, _SAMPLE_VALUES = 4096, 4_000_000  # for each robot


def fit_model(
    shards: Shards[FitShard], plan: FitPlan, state: FitState, observe: Observer = ignore
) -> Fitted:
    """Continues from `state` and keeps it up to date, so that `observe` can save it at any time."""
    request = plan.request

    # 1. Each shard reads its episodes.
    observe("reading", 0, 0)
    contents = shards.run(FitShard.read, plan.names.names)
    _require_same_corpus(contents, state)

    # 2. Set a sample aside, and measure each column and each rotation.
    observe("measuring", 0, 0)
    statistics, rotations = survey(shards, contents, plan)
    old, hashes = plan.old, np.concatenate([part.seen for part in contents])
    # What a tokenizer of format 1 or 2 saw is not known, so its extension cannot say either.
    earlier = old.seen if old else Seen()
    seen = earlier and Seen.of(np.append(np.array(earlier.hashes, np.uint32), hashes))

    @cache
    def extremes_around(centres: Centres) -> list[NDArray[np.float64]]:
        """Only angles and rotations are coded as other values than those that were read."""
        if rotations or any(isinstance(kind, Angle) for kind, _ in centres):
            return shards.run(FitShard.coded_extremes, centres)
        return [part.extremes for part in contents]

    def fit_at(scale: float) -> Fitted:
        label = f" at {scale:.3g}x the tolerance" if request.max_tokens else ""

        # 3. Fix each new column's tolerance and reach, and let the basis choose how to write it.
        observe(f"quantizing{label}", 0, 0)
        columns = design(shards, plan, statistics, scale)
        extremes = extremes_around(tuple((column.kind, column.median) for column in columns))
        envelope = fitted_envelope(extremes, columns, old.spans if old else ())

        # 4. Turn every chunk into atoms and learn the merges, unless those are pretrained.
        codec = plan.pretrained or _learn(
            shards, plan, columns, state, partial(observe, f"merging{label}")
        )

        # 5. See what the result does to the training data.
        model = Model(
            plan.version,
            plan.horizon,
            columns,
            plan.names,
            codec,
            plan.state_columns,
            rotations,
            request.fps,
            envelope,
            (*old.ancestors, old.fingerprint) if old and old.end_token else (),
            seen,
        )
        lengths = Histogram.merged(shards.run(FitShard.lengths, model, not request.vocabulary))
        errors = np.max(shards.run(FitShard.sample_errors, model), axis=0).tolist()
        return Fitted(model, lengths, errors, scale)

    if request.max_tokens is None:
        return fit_at(1.0)
    return fit_within_budget(
        fit_at, request.max_tokens, state.tried, loosest_scale(plan.rules, statistics)
    )


def survey(
    shards: Shards[FitShard], contents: Sequence[Contents], plan: FitPlan, copies: int | None = None
) -> tuple[list[ColumnStatistics], tuple[RotationGroup, ...]]:
    """Without a number of `copies`, training gets as many as suit the corpus."""
    chunks = sum((part.chunks for part in contents), Counter[Used]())
    present = {index for used in chunks for index in used}
    for index, rule in enumerate(plan.rules):
        if index >= len(plan.known) and index not in present:
            raise MotionPieceError(f"there are no frames to fit column {rule.name} on")

    values = {used: plan.horizon * len(used) for used in chunks}
    one_in = {used: -(-count // sample_size(values[used])) for used, count in chunks.items()}
    if copies is None:
        copies = copies_wanted(chunks.total(), sum(chunks[used] * values[used] for used in chunks))
    rates = training_rates(sum((part.weights for part in contents), Counter[float]()))
    shards.run(FitShard.draw_sample, one_in, copies, [part.checksum for part in contents], rates)
    return measure(shards, contents, plan)


def sample_size(values: int) -> int:
    """The most chunks of a robot that the sample is meant to hold, given the values in each."""
    return min(_SAMPLE_CHUNKS, _SAMPLE_VALUES // values)


def design(
    shards: Shards[FitShard],
    plan: FitPlan,
    statistics: Sequence[ColumnStatistics],
    scale: float = 1.0,
) -> tuple[Column, ...]:
    known, old, horizon = plan.known, plan.old, plan.horizon
    facts = zip(
        plan.rules[len(known) :], statistics, plan.windowing.relative[len(known) :], strict=True
    )
    outlines = [outline_column(rule, found, horizon, rel, scale) for rule, found, rel in facts]
    if not outlines:
        return tuple(known)
    sample = partial(_count_on_sample, shards, known, outlines)
    taken = (old.codec.vocab_size - 1, len(old.codec.bins)) if old else (_native.MARKERS, 1)
    given = old.codec if old else plan.pretrained
    reach = None if given is None else head_reach(plan.version, given)
    room = Room(plan.request.vocab_size, *taken, reach)
    return (*known, *plan.version.basis.design(outlines, horizon, room, sample))


def training_plan(plan: FitPlan, columns: Sequence[Column]) -> TrainingPlan:
    basis = plan.version.basis
    bins, zero = basis.quantizer(columns, plan.horizon).slots
    return TrainingPlan(bins, zero, plan.request.vocab_size, basis.lookahead)


def _learn(
    shards: Shards[FitShard],
    plan: FitPlan,
    columns: Sequence[Column],
    state: FitState,
    observe: Callable[[int, int], None],
) -> CellCodec:
    """Goes on from the state's merges if they were for these columns, else from the old ones."""
    training, size = training_plan(plan, columns), plan.request.vocab_size
    again = bool(plan.request.max_tokens or plan.old)
    shards.run(FitShard.quantize, plan.version.basis, columns, training, again)

    atoms = training.layout().atom_count
    renumbering = plan.old and Renumbering(plan.old, atoms)
    quantizer = documents.digest({column.name: column.to_json() for column in columns})
    start = state.merges_for(quantizer, renumbering.merges if renumbering else [])

    def after_round(merges: Sequence[Merge]) -> None:
        state.merges = list(merges)
        observe(len(merges), size - atoms)

    codec = learn_merges(shards, training, start, after_round)
    if plan.old and size == plan.old.codec.vocab_size and len(columns) == len(plan.old.columns):
        message = f"the vocabulary already has {size} ids, so nothing was added; raise vocab_size"
        warnings.warn(message, MotionPieceWarning, stacklevel=2)
    return renumbering.restored(codec) if renumbering else codec


def _count_on_sample(
    shards: Shards[FitShard],
    known: Sequence[Outline],
    outlines: Sequence[Outline],
    count: Callable[[SampleChunks], Counts],
) -> list[Counts]:
    on_new = partial(on_new_columns, len(known), count) if known else count
    return shards.run(FitShard.count_on_sample, [*known, *outlines], on_new)


def _require_same_corpus(contents: Sequence[Contents], state: FitState) -> None:
    checksum = sum(part.checksum for part in contents) % 2**64
    if state.checksum not in (None, checksum):
        raise MotionPieceError(
            "the checkpoint was made from other input: the actions have changed; "
            "pass --overwrite to start again"
        )
    state.checksum = checksum
