"""How a driver talks to its shards, and the shards that live in this process."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from motionpiece import _native

Shard = TypeVar("Shard", covariant=True)
Arguments = ParamSpec("Arguments")
Reply = TypeVar("Reply")
Step = TypeVar("Step", bound=Callable[..., Any])
Call = tuple[str, tuple[Any, ...]]
"""The name of a step, and its arguments."""
Add = Callable[[Sequence[Any]], Any]
FAN_IN = 8  # replies that one shard adds up at once


class Shards(ABC, Generic[Shard]):
    """Objects that each own whole chunks of one corpus, here or on a cluster."""

    def run(
        self,
        step: Callable[Concatenate[Shard, Arguments], Reply],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> list[Reply]:
        """One round: takes a step of the shards' Protocol on each. The replies are in order.

        Those of a step that is marked `added_by` may come added up, and so be fewer.
        """
        assert not kwargs, "a step takes its arguments by position"
        if add := vars(step).get("added_by"):
            return self.call_and_add(add, step.__name__, *args)
        return self.call(step.__name__, *args)

    @abstractmethod
    def call(self, method: str, *args: Any) -> list[Any]:
        """Delivers a round."""

    def call_and_add(self, add: Add, method: str, *args: Any) -> list[Any]:
        """Delivers a round. Shards that are many and far away add up their replies on the way."""
        return self.call(method, *args)


def adding_tree(count: int) -> list[dict[int, range]]:
    """For each level from the lowest, the shards that add up, each with those that report to it.

    The last level's shards report to the driver.
    """
    levels, gap = [], 1
    while count >= gap * FAN_IN:
        leaders = range(0, count, gap * FAN_IN)
        levels.append({n: range(n + gap, min(n + gap * FAN_IN, count), gap) for n in leaders})
        gap *= FAN_IN
    return levels


def read_only(step: Step) -> Step:
    """Marks a step that later steps do not depend on, so a replacement shard can skip it."""
    vars(step)["read_only"] = True
    return step


def starts_over(step: Step) -> Step:
    """Marks a step that undoes its own last call and all that followed it."""
    vars(step)["starts_over"] = True
    return step


def added_by(add: Add) -> Callable[[Step], Step]:
    """Marks a step whose replies this function turns into the one reply of a larger shard."""

    def mark(step: Step) -> Step:
        vars(step)["added_by"] = add
        return step

    return mark


def repeated_as(other: Callable[..., Any]) -> Callable[[Step], Step]:
    """Marks a step that a replacement shard repeats with `other`, which makes no reply."""

    def mark(step: Step) -> Step:
        vars(step)["repeated_as"] = other.__name__
        return step

    return mark


def calls_to_repeat(protocol: type, past: Sequence[Call]) -> list[Call]:
    """Of the calls so far, those that bring a new shard up to date, by the marks of its steps."""
    needed: list[Call] = []
    for name, args in past:
        marks = vars(getattr(protocol, name))
        if "starts_over" in marks:
            del needed[next((n for n, call in enumerate(needed) if call[0] == name), len(needed)) :]
        if "read_only" not in marks:
            needed.append((marks.get("repeated_as", name), args))
    return needed


class LocalShards(Shards[Shard]):
    """Shards in this process. Native calls release the GIL, so threads run them side by side."""

    def __init__(self, shards: Sequence[Shard], threads: int, pool: ThreadPoolExecutor) -> None:
        self._shards, self._pool = shards, pool
        self._threads = min(threads, len(shards))

    def call(self, method: str, *args: Any) -> list[Any]:
        replies: list[Any] = [None] * len(self._shards)
        waiting, guard = iter(range(len(self._shards))), threading.Lock()

        def work() -> None:
            while True:
                with guard:
                    index = next(waiting, None)
                if index is None:
                    return
                _native.check_interrupt()
                replies[index] = getattr(self._shards[index], method)(*args)

        # This thread works too: a round can be shorter than the time it takes to wake another.
        helpers = [self._pool.submit(work) for _ in range(self._threads - 1)]
        work()
        for helper in helpers:
            helper.result()
        return replies


@contextmanager
def thread_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Ctrl-C reaches only the main thread. Leaving this block passes it on to the pool's.

    They stop in or before their next native loop, or at `_native.check_interrupt`.
    """
    stop = _native.StopFlag()
    with ThreadPoolExecutor(threads, initializer=stop.obey) as pool:
        try:
            yield pool
        finally:
            stop.set()


@contextmanager
def local_shards(makers: Sequence[Callable[[], Shard]], threads: int) -> Iterator[Shards[Shard]]:
    with thread_pool(threads) as pool:
        yield LocalShards([make() for make in makers], threads, pool)
