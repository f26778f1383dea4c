"""The fit job: datasets in, `tokenizer.json` out."""

from __future__ import annotations

import math
import uuid
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from motionpiece import documents
from motionpiece.cells.arguments import whole
from motionpiece.cells.shards import Round, balanced_ranges, calls_to_repeat
from motionpiece.cluster import Executor, InProcess, ShardSpec
from motionpiece.datasets import Dataset, Segment, Selection, Skipped
from motionpiece.datasets.for_jobs import Wheres, files_of, identify, open_and_warn, recording_of
from motionpiece.errors import DatasetError, MotionPieceWarning, StorageError
from motionpiece.fit.checkpoint import Checkpoint, interrupted_basis
from motionpiece.fit.driver import fit_model
from motionpiece.fit.episode_shard import EpisodeShard
from motionpiece.fit.fitted import Fitted
from motionpiece.fit.memory import require_memory
from motionpiece.fit.options import FitPlan, FitRequest
from motionpiece.fit.shard import FitShard
from motionpiece.progress import Observer, ignore
from motionpiece.quantize.arrays import Used
from motionpiece.quantize.chunks import Recording
from motionpiece.storage import Location
from motionpiece.tokenizer.formats import FORMAT
from motionpiece.tokenizer.robots import Robot
from motionpiece.tokenizer.tokenizer import Tokenizer, Where

_MOST_SEGMENT_FRAMES = 250_000
_SEGMENTS_PER_SHARD = 16  # enough to balance the shards


@dataclass(frozen=True)
class FitResult:
    tokenizer: Tokenizer
    fitted: Fitted
    shards: int
    resumed_merges: int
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
    target = Location.of(output)
    progress = Location.of(checkpoint or target.with_name(f"{target.name}.checkpoint"))
    if progress.resolved() == target.resolved():
        raise StorageError("the checkpoint needs a file other than the tokenizer's")
    datasets = open_and_warn(wheres, selection or Selection())
    if request.basis is None and not overwrite:
        request = replace(request, basis=interrupted_basis(progress))
    plan = plan_fit(datasets, request)
    specs = shard_specs(datasets, plan, _shard_count(shards, executor))
    processes = 1 if isinstance(executor, InProcess) else len(specs)
    available = memory or executor.memory
    require_memory(
        datasets, plan.horizon, plan.request.stride, processes, available, executor.workers
    )

    inputs = {dataset.name: identify(dataset) for dataset in datasets}
    saved = Checkpoint(progress, {"dataset": inputs, **plan.described()})
    state = saved.load(overwrite)
    resumed = len(state.merges)
    _check_target(target)

    def observe_and_save(stage: str, done: int, total: int) -> None:
        saved.save_now_and_then(state)
        observe(stage, done, total)

    with executor.shards(specs, partial(calls_to_repeat, FitShard)) as group:
        fitted = fit_model(group, plan, state, observe_and_save)
    tokenizer = Tokenizer(fitted.model)
    tokenizer.save(target)
    saved.remove()
    skipped = [item for dataset in datasets for item in dataset.skipped] + fitted.notes
    return FitResult(tokenizer, fitted, len(specs), resumed, skipped, group.log.rounds)


def plan_fit(datasets: Sequence[Dataset], request: FitRequest) -> FitPlan:
    request = request.inheriting()
    if request.horizon is None:
        request = replace(request, horizon=_one_second(datasets))
    state = datasets[0].selection.state
    return FitPlan.of(request, map(_robot, datasets), bool(state), state)


def shard_specs(
    datasets: Sequence[Dataset], plan: FitPlan, count: int
) -> list[ShardSpec[FitShard]]:
    """At most `count` shards of about equal size. Each reads its own files."""
    frames = sum(dataset.frame_count for dataset in datasets)
    size = min(_MOST_SEGMENT_FRAMES, math.ceil(frames / (count * _SEGMENTS_PER_SHARD)))
    work = [
        (segment, plan.names.match(_robot(dataset)))
        for dataset in datasets
        for segment in dataset.segments(size)
    ]
    ranges = balanced_ranges([segment.frames for segment, _ in work], count)
    return [
        ShardSpec(
            partial(EpisodeShard, partial(_read, own), plan.windowing),
            files_of(segment for segment, _ in own),
        )
        for own in (work[chosen.start : chosen.stop] for chosen in ranges)
    ]


def _read(work: Sequence[tuple[Segment, Used]]) -> tuple[list[Recording], list[Skipped]]:
    recordings: list[Recording] = []
    skipped: list[Skipped] = []
    for segment, used in work:
        episodes = segment.read()
        recordings.append(recording_of(episodes, used))
        skipped += episodes.skipped
    return recordings, skipped


def _robot(dataset: Dataset) -> Robot:
    return Robot(dataset.columns, dataset.named)


def _one_second(datasets: Sequence[Dataset]) -> int:
    rates = [dataset.fps for dataset in datasets if dataset.fps is not None]
    if not rates:
        raise DatasetError(f"{datasets[0].name} states no frame rate; pass --horizon")
    return max(1, round(max(rates)))


def _shard_count(asked: int | None, executor: Executor) -> int:
    if asked is None:
        return executor.workers
    count = whole("shards", asked, 1)
    if count > executor.workers and not isinstance(executor, InProcess):
        message = (
            f"the cluster has {executor.workers} CPUs, so it gets that many shards, not {count}"
        )
        warnings.warn(message, MotionPieceWarning, stacklevel=3)
        return executor.workers
    return count


def _check_target(target: Location) -> None:
    """Finds out now, and not after hours of fitting, that the result cannot be saved."""
    if target.is_dir():
        raise StorageError(f"{target} is a folder; name the file to write")
    if target.exists():
        documents.require_ours(target, FORMAT)
    probe = target.with_name(f".{target.name[:48]}.{uuid.uuid4().hex}.tmp")
    try:
        probe.write_bytes(b"")
    except StorageError as error:
        raise StorageError(str(error).replace(str(probe), str(target))) from None
    probe.delete()
