"""Repeatable tasks as a Ray Data `map_batches`.

Each row of the Ray dataset holds a few pickled items of work, such as segments to read, and never
frames: Ray Data splits and reorders rows freely, which would cut episodes. The pickles pass only
between the processes of one job, and are never stored.
"""

from __future__ import annotations

import logging
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import ray
import ray.data
from ray import cloudpickle

from motionpiece.errors import ClusterError, MotionPieceError
from motionpiece.execution.actors import MAX_ATTEMPTS
from motionpiece.execution.build import build_id, require_build
from motionpiece.execution.executor import Item, Result
from motionpiece.execution.ray_internals import HeadCounters

_pickle: Any = cloudpickle
_REPORTED = (MotionPieceError, MemoryError)
_MOST_ITEMS_IN_A_ROW = 8


def map_batches(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    label: Callable[[Item], str],
    placement: Mapping[str, Any],
    workers: int,
) -> Iterator[Result]:
    if not items:
        return
    _keep_quiet()
    # Ray Data retries a crashed worker without limit, and cannot say which item it was on. So each
    # item counts its own attempts.
    attempts = HeadCounters(f"motionpiece/attempts/{uuid.uuid4().hex}/")
    build = build_id()

    def run_one(number: int, name: str, item: Item) -> Result:
        require_build(build)
        if attempts.increment(str(number)) > MAX_ATTEMPTS:
            raise ClusterError(f"the task for {name} crashed {MAX_ATTEMPTS} times")
        result = task(item)
        # If a later item of the row crashes, this one runs again and is not to blame.
        attempts.forget(str(number))
        return result

    def run(batch: Any) -> Any:
        results: list[Any] = []
        try:
            for entry in _pickle.loads(batch["work"][0].as_py()):
                results.append(run_one(*entry))
        except _REPORTED as error:
            results.append(error)  # as a result, so that Ray Data does not print a traceback
        return pa.table({"result": list(map(_pickle.dumps, results))})

    work = [(number, label(item), item) for number, item in enumerate(items)]
    rows = [{"work": _pickle.dumps(work[chosen])} for chosen in _row_slices(len(work), workers)]
    results = ray.data.from_items(rows, override_num_blocks=len(rows)).map_batches(
        run,
        batch_size=1,
        batch_format="pyarrow",
        compute=ray.data.TaskPoolStrategy(size=min(workers, len(rows))),
        **placement,
    )
    batches: Any = results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)
    try:
        for batch in batches:
            for result in map(_pickle.loads, batch["result"].to_pylist()):
                if isinstance(result, _REPORTED):
                    raise result
                yield result
    finally:
        if ray.is_initialized():  # an abandoned iterator may be closed after Ray has shut down
            attempts.forget_all()


def _row_slices(count: int, workers: int) -> Iterator[slice]:
    """Which items go in each row.

    A worker idles for about 0.2 s between rows, so early rows hold several items. Later rows hold
    fewer, so that all workers finish at about the same time.
    """
    start = 0
    while start < count:
        size = min(_MOST_ITEMS_IN_A_ROW, 1 + (count - start) // (2 * workers + 1))
        yield slice(start, start + size)
        start += size


def _keep_quiet() -> None:
    """Turns off Ray Data's progress bars and logs, since our jobs show their own progress."""
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
