"""The fit job: datasets in, `tokenizer.json` out."""

from __future__ import annotations

import math
import uuid
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from motionpiece import documents
from motionpiece.cells.arguments import whole
from motionpiece.cells.shards import Round, balanced_ranges
from motionpiece.cluster import Executor, InProcess, ShardSpec
from motionpiece.datasets import Dataset, Selection, Skipped, Unit
from motionpiece.errors import DatasetError, MotionPieceWarning, StorageError
from motionpiece.pipeline import inputs
from motionpiece.pipeline.checkpoint import Checkpoint
from motionpiece.pipeline.memory import require_memory
from motionpiece.quantize import rules
from motionpiece.quantize.chunks import Recording
from motionpiece.storage import Location
from motionpiece.tokenizer import model
from motionpiece.tokenizer.fitting import FitOptions, Fitted, Observer, fit_model, ignore
from motionpiece.tokenizer.robots import Robot, Roster
from motionpiece.tokenizer.shard import FitShard, Used, calls_to_repeat
from motionpiece.tokenizer.tokenizer import Tokenizer, Where

_MOST_UNIT_FRAMES = 250_000
_UNITS_PER_SHARD = 16  # enough to balance the shards


@dataclass(frozen=True)
class FitRequest:
    """The options of `Tokenizer.fit`. The horizon defaults to one second of frames."""

    horizon: int | None = None
    tolerance: rules.ToleranceOption = rules.DEFAULT_TOLERANCE
    vocab_size: int = 2048
    stride: int = 1
    delta: rules.PatternsOption = ()
    angles: rules.AnglesOption = ()
    absolute: rules.PatternsOption = ()
    max_tokens: int | None = None


@dataclass(frozen=True)
class FitResult:
    tokenizer: Tokenizer
    fitted: Fitted
    shards: int
    resumed_merges: int
    skipped: list[Skipped]
    rounds: list[Round]


def fit_datasets(
    wheres: inputs.Wheres,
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
    datasets = inputs.open_and_warn(wheres, selection or Selection())
    options = fit_options(datasets, request)
    specs = shard_specs(datasets, options, _shard_count(shards, executor))
    processes = 1 if isinstance(executor, InProcess) else len(specs)
    available = memory or executor.memory
    require_memory(
        datasets, options.horizon, options.stride, processes, available, executor.workers
    )

    saved = Checkpoint(progress, _job(datasets, options))
    state = saved.load(overwrite)
    resumed = len(state.merges)
    _check_target(target)

    def observe_and_save(stage: str, done: int, total: int) -> None:
        saved.save_now_and_then(state)
        observe(stage, done, total)

    with executor.shards(specs, calls_to_repeat) as group:
        fitted = fit_model(group, options, state, observe_and_save)
    tokenizer = Tokenizer(fitted.model)
    tokenizer.save(target)
    saved.remove()
    skipped = [item for dataset in datasets for item in dataset.skipped] + fitted.notes
    return FitResult(tokenizer, fitted, len(specs), resumed, skipped, group.log.rounds)


def fit_options(datasets: Sequence[Dataset], request: FitRequest) -> FitOptions:
    roster = Roster.of(map(_robot, datasets))
    resolved = rules.resolve_rules(roster.names, request.tolerance, request.delta, request.angles)
    state = datasets[0].selection.state
    return FitOptions(
        roster,
        resolved,
        _one_second(datasets) if request.horizon is None else request.horizon,
        request.stride,
        request.vocab_size,
        request.max_tokens,
        rules.relative_columns(resolved, bool(state), request.absolute),
        state,
    )


def shard_specs(datasets: Sequence[Dataset], options: FitOptions, count: int) -> list[ShardSpec]:
    """At most `count` shards of about equal size. Each reads its own files."""
    frames = sum(dataset.frame_count for dataset in datasets)
    size = min(_MOST_UNIT_FRAMES, math.ceil(frames / (count * _UNITS_PER_SHARD)))
    work = [
        (unit, options.roster.match(_robot(dataset)))
        for dataset in datasets
        for unit in dataset.units(size)
    ]
    runs = balanced_ranges([unit.frames for unit, _ in work], count)
    return [
        ShardSpec(
            partial(FitShard, partial(_read, share), options.windowing()),
            inputs.files_of(unit for unit, _ in share),
        )
        for share in (work[run.start : run.stop] for run in runs)
    ]


def _read(work: Sequence[tuple[Unit, Used]]) -> tuple[list[Recording], list[Skipped]]:
    recordings: list[Recording] = []
    skipped: list[Skipped] = []
    for unit, used in work:
        episodes = unit.read()
        recordings.append(inputs.recording_of(episodes, used))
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


def _job(datasets: Sequence[Dataset], options: FitOptions) -> dict[str, Any]:
    return {
        "dataset": {dataset.name: inputs.identify(dataset) for dataset in datasets},
        "--horizon": options.horizon,
        "--stride": options.stride,
        "--vocab-size": options.vocab_size,
        "--max-tokens": options.max_tokens,
        "column": {
            rule.name: {**asdict(rule), "relative": relative}
            for rule, relative in zip(options.rules, options.relative, strict=True)
        },
    }


def _check_target(target: Location) -> None:
    """Finds out now, and not after hours of fitting, that the result cannot be saved."""
    if target.is_dir():
        raise StorageError(f"{target} is a folder; name the file to write")
    if target.exists():
        documents.require_ours(target, model.FORMAT)
    probe = target.with_name(f".{target.name[:48]}.{uuid.uuid4().hex}.tmp")
    try:
        probe.write_bytes(b"")
    except StorageError as error:
        raise StorageError(str(error).replace(str(probe), str(target))) from None
    probe.delete()
