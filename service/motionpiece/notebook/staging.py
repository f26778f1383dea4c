"""From datasets as a notebook holds them to the arguments of a job."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from motionpiece.datasets import Selection
from motionpiece.execution import Executor, open_executor
from motionpiece.sources.source import address_for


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
        executor = stack.enter_context(
            open_executor(address_for(datasets, options.get("address")), threads)
        )
        yield Job(list(datasets), selection, executor, scratch)
