"""Reading, a stage and writing, as a Ray Data job.

Ray fuses the three into one task, so that no table crosses the object store.
"""

from __future__ import annotations

import logging
import math
import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import ray.data
from ray.data.block import BlockMetadata

from motionpiece.execution.actors import MAX_ATTEMPTS
from motionpiece.execution.build import build_id, require_build
from motionpiece.execution.executor import Item, Noted, Pipeline, Result
from motionpiece.execution.ray_internals import HeadCounters
from motionpiece.execution.tasks import REPORTED, crashed

_MOST_ITEMS_IN_A_TASK = 32


class Tables(ray.data.Datasource):
    """Has one read task for each function, which gives Arrow tables on a worker."""

    def __init__(self, reads: Sequence[Callable[[], Iterable[Any]]]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._reads = reads

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[Any]:
        unknown = BlockMetadata(num_rows=None, size_bytes=None, exec_stats=None, input_files=None)
        return [ray.data.ReadTask(read, unknown) for read in self._reads]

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


def run_pipeline(
    pipeline: Pipeline[Item, Result], items: Sequence[Item], workers: int
) -> Iterator[Result]:
    """Each of Ray Data's tasks takes time to start, so a task streams many items.

    All tasks are alike and there are as many for each worker, so that they finish together. Those
    that have not begun go to any node that joins.
    """
    workers = max(workers, 2)  # A lone worker must leave work for one that joins.
    count = min(len(items), workers * math.ceil(len(items) / (workers * _MOST_ITEMS_IN_A_TASK)))
    job = f"motionpiece/{uuid.uuid4().hex}/"
    reads = [
        partial(_read, pipeline.read, pipeline.label, items[n::count], build_id(), f"{job}{n}/")
        for n in range(count)
    ]
    blocks = Tables(reads).dataset()
    blocks.context.target_max_block_size = 1  # Each block passes on at once, and joins no other.
    blocks.context.enable_progress_bars = blocks.context.print_on_execution_start = False
    blocks.context.raise_original_map_exception = True
    # Under a budget, Ray Data runs only one task for its first second, and pauses between tasks.
    # Ours put nothing but notes into the object store, so only a user's own limit needs one.
    limit = blocks.context.execution_options.resource_limits.cpu
    blocks.context.op_resource_reservation_enabled &= math.isfinite(limit)
    blocks = blocks.map_batches(partial(_stage, pipeline.stage), batch_format="pyarrow")
    blocks = blocks.map_batches(partial(_write, pipeline.write), batch_format="pyarrow")
    log = logging.getLogger("ray.data")
    level = log.level
    try:
        log.setLevel(logging.CRITICAL)  # It would print the traceback of a user's mistake.
        for bundle in blocks.iter_internal_ref_bundles():
            yield from (_note_of(block) for block in ray.get(bundle.block_refs))
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, REPORTED):
            raise error.cause from None
        raise
    finally:
        log.setLevel(level)
        HeadCounters(job).forget_all()


def _read(
    read: Callable[[Item], Noted],
    label: Callable[[Item], str],
    items: Sequence[Item],
    build: str,
    task: str,
) -> Iterator[Any]:
    require_build(build)
    # Ray Data retries a crashed worker without limit, and cannot say which files it was reading.
    counters = HeadCounters(task)
    if counters.increment("attempts") > MAX_ATTEMPTS:
        raise crashed(label(items[counters.get("place")]))
    for place, item in enumerate(items):
        counters.set("place", place)
        yield _as_block(*read(item))


def _stage(stage: Callable[[Any, Any], Noted], block: Any) -> Any:
    return _as_block(*stage(_note_of(block), _table_of(block)))


def _write(write: Callable[[Any, Any], object], block: Any) -> Any:
    return pa.table({"note": [pickle.dumps(write(_note_of(block), _table_of(block)))]})


def _as_block(note: object, table: Any) -> Any:
    """Returns the whole table as one row, which Ray cannot cut in two. No value is copied."""
    (rows,) = table.combine_chunks().to_struct_array().chunks or [pa.array([], pa.struct([]))]
    return pa.table(
        {"note": [pickle.dumps(note)], "rows": pa.ListArray.from_arrays([0, len(rows)], rows)}
    )


def _note_of(block: Any) -> Any:
    return pickle.loads(block["note"][0].as_py())


def _table_of(block: Any) -> Any:
    return pa.Table.from_struct_array(block["rows"][0].values)
