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
from motionpiece.datasets.dataset import warn_of_rates
from motionpiece.datasets.for_jobs import (
    Wheres,
    at_rate,
    files_of,
    identify,
    open_and_warn,
    recording_of,
)
from motionpiece.datasets.robots import layouts_of, with_robot
from motionpiece.datasets.sampling import read_sample
from motionpiece.errors import DatasetError, MotionPieceWarning, StorageError
from motionpiece.fit.checkpoint import Checkpoint, interrupted_basis
from motionpiece.fit.driver import fit_model
from motionpiece.fit.episode_shard import EpisodeShard
from motionpiece.fit.fitted import Fitted
from motionpiece.fit.memory import require_memory
from motionpiece.fit.mixing import weights_of, with_mixture
from motionpiece.fit.options import FitPlan, FitRequest
from motionpiece.fit.screening import Screening
from motionpiece.fit.shard import FitShard
from motionpiece.progress import Observer, ignore
from motionpiece.quantize.arrays import Used
from motionpiece.quantize.chunks import Recording
from motionpiece.storage import Location
from motionpiece.tokenizer.formats import FORMAT
from motionpiece.tokenizer.model import Model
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
    datasets, mixture = open_and_warn(wheres, selection or Selection())
    if request.basis is None and not overwrite:
        request = replace(request, basis=interrupted_basis(progress))
    if isinstance((request := request.inheriting()).vocabulary, Model):
        datasets = [with_robot(Tokenizer(request.vocabulary), dataset) for dataset in datasets]
    plan = plan_fit(datasets, with_mixture(request, mixture, datasets, layouts_of(datasets)))
    datasets = _at_one_rate(datasets, plan)
    weights = weights_of(mixture, datasets, plan.windowing)
    specs = shard_specs(datasets, plan, _shard_count(shards, executor), weights)
    processes = 1 if isinstance(executor, InProcess) else len(specs)
    available = memory or executor.memory
    require_memory(
        datasets, plan.horizon, plan.request.stride, processes, available, executor.workers
    )

    inputs = {
        dataset.name: {**identify(dataset), **({"--weight": weight} if weight != 1 else {})}
        for dataset, weight in zip(datasets, weights, strict=True)
    }
    saved = Checkpoint(progress, {"dataset": inputs, **plan.described()})
    state = saved.load(overwrite)
    resumed = len(state.merges)
    _check_target(target)
    _screen(datasets, plan, resuming=resumed > 0)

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
        request = replace(request, horizon=_one_second(datasets, request.fps))
    states = {dataset.selection.state for dataset in datasets}
    # Where the datasets keep their state in different columns, each job must be told again.
    common = min(states) if len(states) == 1 else ()
    return FitPlan.of(request, layouts_of(datasets), any(states), common)


def shard_specs(
    datasets: Sequence[Dataset], plan: FitPlan, count: int, weights: Sequence[float]
) -> list[ShardSpec[FitShard]]:
    """At most `count` shards of about equal size. Each reads its own files."""
    frames = sum(int(dataset.lengths.sum()) for dataset in datasets)
    size = min(_MOST_SEGMENT_FRAMES, math.ceil(frames / (count * _SEGMENTS_PER_SHARD)))
    work = [
        (segment, used, weight)
        for dataset, used, weight in zip(datasets, _used(datasets, plan), weights, strict=True)
        for segment in dataset.segments(size)
    ]
    ranges = balanced_ranges([int(segment.lengths.sum()) for segment, *_ in work], count)
    return [
        ShardSpec(
            partial(EpisodeShard, partial(_read, own), plan.windowing),
            files_of(segment for segment, *_ in own),
        )
        for own in (work[chosen.start : chosen.stop] for chosen in ranges)
    ]


def _read(work: Sequence[tuple[Segment, Used, float]]) -> tuple[list[Recording], list[Skipped]]:
    recordings: list[Recording] = []
    skipped: list[Skipped] = []
    for segment, used, weight in work:
        episodes = segment.read()
        recordings.append(recording_of(episodes, used, weight))
        skipped += episodes.skipped
    return recordings, skipped


def _used(datasets: Sequence[Dataset], plan: FitPlan) -> list[Used]:
    return [plan.names.match(layout) for layout in layouts_of(datasets)]


def _at_one_rate(datasets: list[Dataset], plan: FitPlan) -> list[Dataset]:
    if (fps := plan.request.fps) is None:
        warn_of_rates(datasets)
        return datasets
    pairs = zip(datasets, _used(datasets, plan), strict=True)
    return [at_rate(dataset, fps, plan.windowing, used) for dataset, used in pairs]


def _screen(datasets: Sequence[Dataset], plan: FitPlan, resuming: bool) -> None:
    """A fit that is under way, perhaps from a release without these checks, is only warned."""
    screening = Screening(plan)
    for dataset, used in zip(datasets, _used(datasets, plan), strict=True):
        screening.add(dataset, used, read_sample(dataset))
    for finding in screening.findings():
        if finding.refuses and not resuming:
            raise DatasetError(finding.message)
        warnings.warn(finding.message, MotionPieceWarning, stacklevel=3)


def _one_second(datasets: Sequence[Dataset], fps: float | None) -> int:
    rates = [fps] if fps else [dataset.fps for dataset in datasets if dataset.fps is not None]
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
