"""A function over items, as plain Ray tasks."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import ray
from ray import cloudpickle
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from motionpiece.errors import ClusterError, MotionPieceError
from motionpiece.execution.actors import MAX_ATTEMPTS, worker_nodes
from motionpiece.execution.build import build_id, require_build
from motionpiece.execution.executor import Item, Result

REPORTED = (MotionPieceError, MemoryError)
_WAIT_FOR_CPU = 3  # seconds
_pickle: Any = cloudpickle


def crashed(label: str) -> ClusterError:
    return ClusterError(f"the task for {label} crashed {MAX_ATTEMPTS} times")


def motionpiece_task(build: str, task: Callable[[Any], Any], item: Any) -> Any:
    """Returns the result or the error as bytes.

    Ray would print the traceback of a raised error, and make the arrays in a result read-only.
    """
    try:
        require_build(build)
        return _pickle.dumps(task(item))
    except REPORTED as error:
        return _pickle.dumps(error)


# With `max_calls=0` a GPU worker lives on, and does not compile its kernels again for each item.
_remote_task: Any = ray.remote(max_retries=MAX_ATTEMPTS - 1, max_calls=0)(motionpiece_task)


def _gets_a_cpu() -> bool:
    """Tells whether a CPU is free, or is only held by this job's own idle workers."""
    if ray.available_resources().get("CPU", 0) >= 1:
        return True
    ready, late = ray.wait([_remote_task.remote(build_id(), int, 0)], timeout=_WAIT_FOR_CPU)
    for call in late:
        ray.cancel(call)
    return bool(ready)


def map_tasks(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    label: Callable[[Item], str],
    placement: Mapping[str, Any],
    workers: int,
) -> Iterator[Result]:
    """More tasks wait than can run, so that no worker idles and an autoscaler sees the demand."""
    remotes: Iterator[Any] = itertools.repeat(_remote_task.options(**placement))
    shared, waiting, at_once = ray.put(task), iter(items), 2 * workers + 64
    if items and not placement and not _gets_a_cpu():
        # As a shard does, a task then shares a CPU. That is slower, but it never waits for ever.
        nodes = [NodeAffinitySchedulingStrategy(n["NodeID"], soft=True) for n in worker_nodes()]
        sharing = [_remote_task.options(num_cpus=0, scheduling_strategy=node) for node in nodes]
        if sharing:
            remotes, at_once = itertools.cycle(sharing), workers
    running: dict[Any, Item] = {}
    try:
        while True:
            for item in itertools.islice(waiting, at_once - len(running)):
                running[next(remotes).remote(build_id(), shared, item)] = item
            if not running:
                return
            (done,), _ = ray.wait(list(running))
            item = running.pop(done)
            try:
                result = _pickle.loads(ray.get(done))
            except ray.exceptions.RayTaskError:
                raise
            except ray.exceptions.RayError:
                raise crashed(label(item)) from None
            if isinstance(result, REPORTED):
                raise result
            yield result
    finally:
        # An abandoned iterator may be closed after Ray has shut down.
        for call in running if ray.is_initialized() else ():
            ray.cancel(call)
