"""From datasets as a notebook holds them to the arguments of a job."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from motionpiece.datasets import Selection
from motionpiece.execution import Executor, InProcess, open_executor
from motionpiece.sources.source import is_ray, texts
from motionpiece.storage import Location


class Job(NamedTuple):
    wheres: list[Any]
    selection: Selection
    executor: Executor
    scratch: Path  # a folder that lasts as long as the job


@contextmanager
def staged(
    datasets: Sequence[Any], options: Mapping[str, Any], threads: int, state: Sequence[str] = ()
) -> Iterator[Job]:
    """`state` has the columns that a tokenizer will read by itself."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="motionpiece-")))
        selection = Selection.of(options, "address", "checkpoint", "overwrite", "memory_gb")
        wheres = [
            _from_ray(
                one, scratch / f"ray-dataset{f'-{n}' * (len(datasets) > 1)}.parquet", options, state
            )
            if is_ray(one)
            else one
            for n, one in enumerate(datasets, 1)
        ]
        executor: Executor = InProcess(threads)
        # Other nodes cannot read the scratch folder, so RAY_ADDRESS alone must not send work there.
        if options.get("address") or not any(map(is_ray, datasets)):
            executor = stack.enter_context(open_executor(options.get("address"), threads))
        yield Job(wheres, selection, executor, scratch)


def _from_ray(
    dataset: Any, file: Path, options: Mapping[str, Any], state: Sequence[str]
) -> Location:
    from motionpiece.execution.ray_datasets import write_episodes

    wanted = [*texts(options.get("column")), *texts(options.get("relative_to")), *state]
    write_episodes(dataset, file, wanted, options.get("episode_column"))
    return Location.of(file)
