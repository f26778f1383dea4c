"""The fit job: datasets in, `tokenizer.json` out."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

from motionpiece import outputs
from motionpiece.cells.arguments import whole
from motionpiece.cells.shards import Round, calls_to_repeat
from motionpiece.datasets import Selection, Skipped
from motionpiece.datasets.for_jobs import Wheres, identify
from motionpiece.datasets.sampling import read_sample
from motionpiece.errors import MotionPieceWarning
from motionpiece.execution import Executor, InProcess
from motionpiece.fit.checkpoint import Checkpoint
from motionpiece.fit.driver import fit_model
from motionpiece.fit.fitted import Fitted
from motionpiece.fit.memory import Processes, require_memory
from motionpiece.fit.options import FitRequest
from motionpiece.fit.planning import Planned, plan_datasets
from motionpiece.fit.screening import Screening
from motionpiece.fit.shard import FitShard
from motionpiece.fit.sharding import shard_specs, skipped_in
from motionpiece.fit.trial import excerpt, loads_of, measure_atoms
from motionpiece.progress import Observer, ignore
from motionpiece.quantize.chunks import Recording
from motionpiece.storage import Location
from motionpiece.tokenizer import vocabularies
from motionpiece.tokenizer.tokenizer import Tokenizer, Where

_MOST_TRAINED_FRAMES = 2**30  # of a shard's chunks together; its counts have 32 bits


@dataclass(frozen=True)
class FitResult:
    tokenizer: Tokenizer
    fitted: Fitted
    shards: int
    resumed_merges: int  # those of a checkpoint that the fit went on from
    skipped: list[Skipped]
    rounds: list[Round]


def fit_datasets(
    wheres: Wheres,
    output: Where,
    request: FitRequest,
    executor: Executor,
    *,
    selection: Selection | None = None,
    shards: int | None = None,
    checkpoint: Where | None = None,
    overwrite: bool = False,
    memory: float | None = None,
    observe: Observer = ignore,
) -> FitResult:
    """Fits and saves a tokenizer. Run again after an interruption, it continues."""
    wheres = list(wheres)
    guard = outputs.Guard(datasets=wheres, files=[_file_of(request)], overwrite=overwrite)
    target = guard.file(output, outputs.TOKENIZER)
    beside = target.with_name(f"{target.name}.checkpoint")
    progress = guard.file(checkpoint or beside, outputs.CHECKPOINT)
    planned = plan_datasets(wheres, request, selection)

    inputs = {
        dataset.name: {**identify(dataset), **({"--weight": weight} if weight != 1 else {})}
        for dataset, _, weight in planned.inputs
    }
    saved = Checkpoint(progress, {"dataset": inputs, **planned.plan.described()})
    state = saved.load(overwrite)
    atoms = cache(partial(measure_atoms, planned, screen(planned, bool(state.merges))))
    count = _shard_count(shards, executor, planned)
    uneven = count > 1 and len(planned.inputs) > 1
    specs = shard_specs(planned, loads_of(planned, atoms() if uneven else None), count)
    processes = Processes(len(specs), on_ray=not isinstance(executor, InProcess))
    require_memory(planned, atoms, processes, memory or executor.memory, executor.workers)

    def observe_and_save(stage: str, done: int, total: int) -> None:
        saved.save_now_and_then(state)
        observe(stage, done, total)

    with executor.shards(specs, partial(calls_to_repeat, FitShard)) as group:
        fitted = fit_model(group, planned.plan, state, observe_and_save)
    tokenizer = Tokenizer(fitted.model)
    tokenizer.save(target, overwrite=True)
    saved.remove()
    skipped = [item for source in planned.inputs for item in source.dataset.skipped]
    skipped += skipped_in(fitted.notes)
    return FitResult(tokenizer, fitted, len(specs), state.resumed, skipped, group.log.rounds)


def screen(planned: Planned, resuming: bool = False) -> Sequence[Recording]:
    """Checks a sample of each dataset, and returns a few of its chunks.

    A fit that is under way, perhaps from a release without these checks, is only warned.
    """
    screening, excerpts = Screening(planned.plan), []
    for source in planned.inputs:
        sample = read_sample(source.dataset)
        screening.add(source.dataset, source.used, sample)
        excerpts.append(excerpt(source, sample, planned.plan))
    screening.report(refusing=not resuming)
    return excerpts


def _file_of(request: FitRequest) -> Where | None:
    """Of the tokenizer that the fit extends."""
    given = request.vocabulary
    is_file = isinstance(given, (str, os.PathLike, Location)) and given not in vocabularies.FILES
    return given if is_file else None


def _shard_count(asked: int | None, executor: Executor, planned: Planned) -> int:
    count = executor.workers if asked is None else whole("shards", asked, 1)
    if count > executor.workers and not isinstance(executor, InProcess):
        message = (
            f"the cluster has {executor.workers} CPUs, so it gets that many shards, not {count}"
        )
        warnings.warn(message, MotionPieceWarning, stacklevel=3)
        count = executor.workers
    frames = sum(load.chunks for load in loads_of(planned)) * planned.plan.horizon
    episodes = sum(source.dataset.episode_count for source in planned.inputs)
    return min(episodes, max(count, -(-frames // _MOST_TRAINED_FRAMES)))
