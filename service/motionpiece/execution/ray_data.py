"""Reading, a stage and writing, as a Ray Data job.

Ray fuses the three into one task, so that no table crosses the object store.
"""

from __future__ import annotations

import logging
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event
from typing import Any, Generic

import pyarrow as pa
import ray.data
from ray.data.block import BlockMetadata

from motionpiece.execution.actors import MAX_ATTEMPTS
from motionpiece.execution.build import build_id, require_build
from motionpiece.execution.executor import Item, Pipeline, Result
from motionpiece.execution.ray_internals import HeadCounters
from motionpiece.execution.tasks import REPORTED, crashed

_MOST_ITEMS_IN_A_TASK = 6
_SECONDS_BETWEEN_REPORTS = 0.5


class Tables(ray.data.Datasource):
    """Has one read task for each function, which returns an Arrow table on a worker."""

    def __init__(self, reads: Sequence[Callable[[], Any]]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._reads = reads

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[Any]:
        def task(read: Callable[[], Any]) -> Any:
            unknown = BlockMetadata(
                num_rows=None, size_bytes=None, exec_stats=None, input_files=None
            )
            return ray.data.ReadTask(lambda: [read()], unknown)

        return list(map(task, self._reads))

    def dataset(self) -> Any:
        # Asked for more blocks, Ray would cut the tables up, and not fuse the stages that follow.
        return ray.data.read_datasource(self, override_num_blocks=len(self._reads))


def blocks_of(dataset: Any) -> list[Callable[[], Any]]:
    """Runs a user's dataset, and returns calls that each fetch one block, as an Arrow table.

    The blocks stay in the object store for as long as the calls exist.
    """
    dataset = dataset.map_batches(lambda table: table, batch_format="pyarrow")
    dataset.context.execution_options.preserve_order = True
    bundles = dataset.materialize().iter_internal_ref_bundles()
    return [
        partial(ray.get, block) for one in bundles if one.num_rows() for block in one.block_refs
    ]


class _Writer(ray.data.Datasink[list[Result]], Generic[Result]):
    def __init__(self, write: Callable[[Any], list[Result]], finished: HeadCounters) -> None:
        self._write, self._finished = write, finished
        self.results: list[Result] = []

    def write(self, blocks: Iterable[Any], ctx: Any) -> list[Result]:
        results = self._write(pa.concat_tables(blocks))
        self._finished.set(str(ctx.task_idx), len(results))
        return results

    def on_write_complete(self, write_result: Any) -> None:
        self.results = [result for own in write_result.write_returns for result in own]


def run_pipeline(
    pipeline: Pipeline[Item, Result],
    items: Sequence[Item],
    progress: Callable[[int], None],
    workers: int,
) -> list[Result]:
    job = f"motionpiece/{uuid.uuid4().hex}/"
    attempts, finished = HeadCounters(f"{job}attempts/"), HeadCounters(f"{job}finished/")
    reads = [
        partial(_read, pipeline.read, own, pipeline.label(own), build_id(), attempts, number)
        for number, own in enumerate(_bundles(items, workers))
    ]
    tables, writer = Tables(reads).dataset(), _Writer(pipeline.write, finished)
    tables.context.target_max_block_size = None  # The writer needs each task's table in one piece.
    tables.context.enable_progress_bars = tables.context.print_on_execution_start = False
    tables.context.raise_original_map_exception = True
    log, over = logging.getLogger("ray.data"), Event()
    level = log.level

    def report() -> None:
        while not over.wait(_SECONDS_BETWEEN_REPORTS):
            progress(finished.total())

    with ThreadPoolExecutor(1) as reporter:
        try:
            log.setLevel(logging.CRITICAL)  # It would print the traceback of a user's mistake.
            reporter.submit(report)
            tables.map_batches(pipeline.stage, batch_format="pyarrow").write_datasink(writer)
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, REPORTED):
                raise error.cause from None
            raise
        finally:
            over.set()
            log.setLevel(level)
            HeadCounters(job).forget_all()
    progress(len(items))
    return writer.results


def _read(
    read: Callable[[Item], Any],
    items: Sequence[Item],
    label: str,
    build: str,
    attempts: HeadCounters,
    number: int,
) -> Any:
    require_build(build)
    # Ray Data retries a crashed worker without limit, and cannot say which files it was reading.
    if attempts.increment(str(number)) > MAX_ATTEMPTS:
        raise crashed(label)
    return pa.concat_tables(map(read, items), promote_options="permissive")


def _bundles(items: Sequence[Item], workers: int) -> Iterator[Sequence[Item]]:
    """Yields the items of each task.

    A worker idles for about 0.2 s between Ray Data's tasks, so early tasks hold several items.
    Later ones hold fewer, so that all workers finish at about the same time.
    """
    start = 0
    while start < len(items):
        size = min(_MOST_ITEMS_IN_A_TASK, 1 + (len(items) - start) // (2 * workers + 1))
        yield items[start : start + size]
        start += size
