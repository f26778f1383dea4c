"""A function over items, as plain Ray tasks."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import ray
from ray import cloudpickle

from motionpiece.errors import ClusterError, MotionPieceError
from motionpiece.execution.actors import MAX_ATTEMPTS
from motionpiece.execution.build import build_id, require_build
from motionpiece.execution.executor import Item, Result

REPORTED = (MotionPieceError, MemoryError)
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


def map_tasks(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    label: Callable[[Item], str],
    placement: Mapping[str, Any],
    workers: int,
) -> Iterator[Result]:
    """More tasks wait than can run, so that no worker idles and an autoscaler sees the demand."""
    remote, shared, waiting = _remote_task.options(**placement), ray.put(task), iter(items)
    running: dict[Any, Item] = {}
    try:
        while True:
            for item in itertools.islice(waiting, 2 * workers + 64 - len(running)):
                running[remote.remote(build_id(), shared, item)] = item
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
