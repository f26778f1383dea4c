"""Repeatable tasks as a Ray Data `map_batches`.

The rows are descriptions of work, such as a run of whole episodes, and never frames: Ray Data
splits and reorders rows freely, which would cut episodes. The pickles pass only within one job.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import ray
import ray.data
from ray import cloudpickle
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from motionpiece.cluster.actors import MAX_ATTEMPTS, Attempts
from motionpiece.cluster.build import build_id, require_build
from motionpiece.cluster.executor import Item, Result
from motionpiece.errors import ClusterError, MotionPieceError

_pickle: Any = cloudpickle


def map_batches(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    label: Callable[[Item], str],
    gpu: bool,
    workers: int,
) -> Iterator[Result]:
    if not items:
        return
    _keep_quiet()
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    counter: Any = ray.remote(Attempts)
    attempts = counter.options(
        num_cpus=0, scheduling_strategy=here, max_restarts=-1, max_task_retries=-1
    ).remote()
    build = build_id()

    def run_one(row: dict[str, Any]) -> Any:
        try:
            require_build(build)
            if ray.get(attempts.begin.remote(row["number"])) > MAX_ATTEMPTS:
                raise ClusterError(f"the task for {row['label']} crashed {MAX_ATTEMPTS} times")
            return task(_pickle.loads(row["item"]))
        except (MotionPieceError, MemoryError) as error:
            return error  # as a result, so that Ray Data does not print a traceback

    def run(batch: Any) -> Any:
        return pa.table({"result": [_pickle.dumps(run_one(row)) for row in batch.to_pylist()]})

    rows = [
        {"number": number, "label": label(item), "item": _pickle.dumps(item)}
        for number, item in enumerate(items)
    ]
    results = ray.data.from_items(rows, override_num_blocks=len(rows)).map_batches(
        run,
        batch_size=1,
        batch_format="pyarrow",
        num_gpus=1 if gpu else None,
        compute=ray.data.TaskPoolStrategy(size=min(workers, len(rows))),
    )
    batches: Any = results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)
    try:
        for batch in batches:
            for result in map(_pickle.loads, batch["result"].to_pylist()):
                if isinstance(result, (MotionPieceError, MemoryError)):
                    raise result
                yield result
    finally:
        ray.kill(attempts)


def _keep_quiet() -> None:
    """Jobs show their own progress."""
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
