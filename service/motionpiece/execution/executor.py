"""What a job needs from the place that it runs in."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from motionpiece.cells.arguments import thread_count
from motionpiece.cells.shards import Call, Shard, Shards, local_shards, thread_pool

MOST_CPUS_ASKED_FOR = 64  # of an autoscaler
Item = TypeVar("Item")
Result = TypeVar("Result")
Noted = tuple[Any, Any]  # A note, and an Arrow table.
ToRepeat = Callable[[Sequence[Call]], list[Call]]


@dataclass(frozen=True)
class ShardSpec(Generic[Shard]):
    make: Callable[[], Shard]
    label: str  # for messages: the files that it reads


@dataclass(frozen=True)
class Pipeline(Generic[Item, Result]):
    """Three steps over an item's Arrow table. Each also passes a small note to the next."""

    read: Callable[[Item], Noted]
    stage: Callable[[Any, Any], Noted]
    write: Callable[[Any, Any], Result]
    label: Callable[[Item], str]  # Names the item's files, for a message.


class Executor(Protocol):
    workers: int
    memory: int  # bytes, on all workers together

    @property
    def gpus(self) -> int:
        """Those that a task with `gpu=True` can use."""

    def grow(self, cpus: int) -> None:
        """Raises `workers` and `memory` towards so many CPUs, where an autoscaler can add them."""

    def map(
        self,
        task: Callable[[Item], Result],
        items: Sequence[Item],
        label: Callable[[Item], str] = str,
        gpu: bool = False,
    ) -> Iterator[Result]:
        """Results in any order. A task may run more than once, so it must be repeatable."""

    def run(self, pipeline: Pipeline[Item, Result], items: Sequence[Item]) -> Iterator[Result]:
        """As `map`. On a cluster the steps are stages of Ray Data."""

    def shards(
        self, specs: Sequence[ShardSpec[Shard]], to_repeat: ToRepeat
    ) -> AbstractContextManager[Shards[Shard]]:
        """Starts the shards. `to_repeat` picks the past calls that bring a new one up to date."""


class InProcess:
    gpus = 0

    def __init__(self, threads: int = 1) -> None:
        self.workers = thread_count(threads)
        self.memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        container = Path("/sys/fs/cgroup/memory.max")
        if container.exists() and (limit := container.read_text().strip()).isdecimal():
            self.memory = min(self.memory, int(limit))

    def grow(self, cpus: int) -> None:
        """This machine is as large as it is."""

    def map(
        self,
        task: Callable[[Item], Result],
        items: Sequence[Item],
        label: Callable[[Item], str] = str,
        gpu: bool = False,
    ) -> Iterator[Result]:
        if self.workers == 1:
            yield from map(task, items)
            return
        waiting = iter(items)
        with thread_pool(self.workers) as pool:
            # Only as many are handed out as can run, so an error stops the job soon.
            running = {pool.submit(task, item) for item in itertools.islice(waiting, self.workers)}
            while running:
                done, running = wait(running, return_when=FIRST_COMPLETED)
                results = [future.result() for future in done]
                running |= {
                    pool.submit(task, item) for item in itertools.islice(waiting, len(done))
                }
                yield from results

    def run(self, pipeline: Pipeline[Item, Result], items: Sequence[Item]) -> Iterator[Result]:
        return self.map(lambda item: pipeline.write(*pipeline.stage(*pipeline.read(item))), items)

    def shards(
        self, specs: Sequence[ShardSpec[Shard]], to_repeat: ToRepeat
    ) -> AbstractContextManager[Shards[Shard]]:
        return local_shards([spec.make for spec in specs], self.workers)
