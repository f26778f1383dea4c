"""The one fit, of files or of arrays: it deals the episodes to shards and runs the driver."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cache, partial

from motionpiece.cells.arguments import whole
from motionpiece.cells.shards import calls_to_repeat
from motionpiece.errors import MotionPieceWarning
from motionpiece.execution import Executor, InProcess
from motionpiece.execution.executor import MOST_CPUS_ASKED_FOR
from motionpiece.fit.checkpoint import Checkpoint
from motionpiece.fit.cost import loads_of, measure_atoms
from motionpiece.fit.driver import fit_model
from motionpiece.fit.fitted import FitState, Fitted
from motionpiece.fit.memory import Processes, available_memory, require_memory
from motionpiece.fit.planning import Planned
from motionpiece.fit.shard import FitShard
from motionpiece.fit.sharding import shard_specs
from motionpiece.progress import Observer, ignore
from motionpiece.sources.scanned import Scanned
from motionpiece.storage import Location

_MOST_TRAINED_FRAMES = 2**30  # of a shard's chunks together; its counts have 32 bits
# Less than about half a minute of work does not pay for starting a node.
_VALUES_FOR_A_CPU = 300_000_000


@dataclass(frozen=True)
class FitRun:
    fitted: Fitted
    chunks: int  # of the datasets; `fitted.lengths` counts those that were drawn
    shards: int
    resumed_merges: int  # those of a checkpoint that the fit went on from


def run_fit(
    planned: Planned[Scanned],
    executor: Executor,
    *,
    shards: int | None = None,
    checkpoint: Location | None = None,
    overwrite: bool = False,
    memory: float | None = None,
    observe: Observer = ignore,
) -> FitRun:
    """Continues from the `checkpoint`, unless `overwrite`, and does not remove it."""
    inputs = {one.name: {**one.identity(), "--weight": weight} for one, _, weight in planned.inputs}
    saved = checkpoint and Checkpoint(checkpoint, {"dataset": inputs, **planned.plan.described()})
    state = saved.load(overwrite) if saved else FitState()

    atoms = cache(partial(measure_atoms, planned, executor))
    count = _shard_count(shards, executor, planned)
    specs = shard_specs(planned, loads_of(planned), count)
    processes = Processes(len(specs), on_ray=not isinstance(executor, InProcess))
    memory = memory or available_memory(executor.memory, processes)
    require_memory(planned, atoms, processes, memory, executor.workers)

    def observe_and_save(stage: str, done: int, total: int) -> None:
        if saved:
            saved.save_now_and_then(state)
        observe(stage, done, total)

    with executor.shards(specs, partial(calls_to_repeat, FitShard)) as group:
        fitted = fit_model(group, planned.plan, state, observe_and_save)
    return FitRun(fitted, sum(planned.chunks), len(specs), state.resumed)


def _cpus_deserved(planned: Planned[Scanned]) -> int:
    """Counts the values that the fit reads, and those of the chunks that it learns from."""
    read = sum(int(dataset.lengths.sum()) * len(used) for dataset, used, _ in planned.inputs)
    learned = sum(load.chunks * load.values for load in loads_of(planned))
    return min(1 + (read + learned) // _VALUES_FOR_A_CPU, MOST_CPUS_ASKED_FOR)


def _shard_count(asked: int | None, executor: Executor, planned: Planned[Scanned]) -> int:
    episodes = sum(len(dataset.lengths) for dataset in planned.datasets)
    wanted = _cpus_deserved(planned) if asked is None else whole("shards", asked, 1)
    executor.grow(min(wanted, episodes))
    count = executor.workers if asked is None else wanted
    if count > executor.workers and not isinstance(executor, InProcess):
        message = (
            f"the cluster has {executor.workers} CPUs, so it gets that many shards, not {count}"
        )
        warnings.warn(message, MotionPieceWarning, stacklevel=3)
        count = executor.workers
    frames = sum(load.chunks for load in loads_of(planned)) * planned.plan.horizon
    return min(episodes, max(count, -(-frames // _MOST_TRAINED_FRAMES)))
