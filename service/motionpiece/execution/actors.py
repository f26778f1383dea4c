"""Shards as Ray actors, replaced and brought up to date when they die."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from motionpiece.cells.shards import Call, RoundLog, Shard, Shards, timed_call
from motionpiece.errors import ClusterError, MotionPieceError
from motionpiece.execution.build import build_id, require_build
from motionpiece.execution.executor import ShardSpec, ToRepeat
from motionpiece.storage import one_line

MAX_ATTEMPTS = 5
_WAIT_FOR_CPU, _WAIT_FOR_START = 20, 120  # seconds


def worker_nodes() -> list[dict[str, Any]]:
    nodes: list[dict[str, Any]] = ray.nodes()  # type: ignore[no-untyped-call]
    return [node for node in nodes if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]


class ShardHost:
    """Runs each numbered round once, however often it is delivered."""

    def __init__(self) -> None:
        self._shard: object = None
        self._round = 0
        self._reply: Any = None

    def ready(self) -> None:
        """Returns once the actor has a process."""

    def open(self, build: str, make: Callable[[], object], past: Sequence[Call], done: int) -> None:
        """Makes the shard as it stood after round `done`."""
        require_build(build)
        self._shard, self._round = make(), done
        for method, args in past:
            getattr(self._shard, method)(*args)

    def run(self, number: int, method: str, args: Sequence[Any]) -> tuple[Any, float]:
        if number == self._round + 1:
            self._reply, self._round = timed_call(self._shard, method, args), number
        if number != self._round or self._reply is None:
            raise ClusterError(f"a shard at round {self._round} was asked for round {number}")
        reply: tuple[Any, float] = self._reply
        return reply


_RemoteHost: Any = ray.remote(ShardHost)


class ActorShards(Shards[Shard]):
    """Ray's own restarts stay off: they would rerun only the constructor, and wait for a CPU for
    ever once a node is gone. A shard that may have missed a call is replaced instead.
    """

    def __init__(self, specs: Sequence[ShardSpec[Shard]], to_repeat: ToRepeat) -> None:
        self._specs, self._to_repeat = specs, to_repeat
        self._past: list[Call] = []
        self._round = 0
        self.actors: dict[int, Any] = {}
        self.log = RoundLog()

    def call(self, method: str, *args: Any) -> list[Any]:
        started = time.perf_counter()
        replies: dict[int, tuple[Any, float]] = {}
        failures = dict.fromkeys(range(len(self._specs)), 0)
        while waiting := [index for index in failures if index not in replies]:
            opened = self._start([index for index in waiting if index not in self.actors])
            calls = {i: self.actors[i].run.remote(self._round + 1, method, args) for i in waiting}
            for index, call in calls.items():
                try:
                    if index in opened:
                        ray.get(opened[index])
                    replies[index] = ray.get(call)
                except ray.exceptions.RayError as error:
                    failures[index] += 1
                    self._drop(index, error, failures[index])
        self._round += 1
        self._past.append((method, args))
        return self.log.record(method, started, [replies[index] for index in failures])

    def close(self) -> None:
        while self.actors:
            ray.kill(self.actors.popitem()[1])

    def _drop(self, index: int, error: Exception, failures: int) -> None:
        """Ends a failed shard, so that the next attempt starts another; or gives up."""
        if isinstance(error, ray.exceptions.RayTaskError):
            if isinstance(error.cause, (MotionPieceError, MemoryError)):
                raise error.cause from None
            raise error
        if failures == MAX_ATTEMPTS:
            raise ClusterError(
                f"the shard that reads {self._specs[index].label} died {failures} times in a row: "
                f"{one_line(error):.300}"
            ) from None
        ray.kill(self.actors.pop(index))

    def _start(self, indices: Sequence[int]) -> dict[int, Any]:
        """Starts these shards, and returns the calls that bring them up to date."""
        if not indices:
            return {}
        free = int(ray.available_resources().get("CPU", 0))
        for index in indices[:free]:
            self.actors[index] = _RemoteHost.options(
                num_cpus=1, scheduling_strategy="SPREAD"
            ).remote()
        sharing = [*indices[free:], *self._unready(indices[:free], _WAIT_FOR_CPU)]

        # With no CPU to reserve, a shard shares one. That is slower, but it never waits for ever.
        nodes = worker_nodes() if sharing else []
        for index in sharing:
            if not nodes:
                raise ClusterError("the cluster has no node with a CPU left")
            node = NodeAffinitySchedulingStrategy(nodes[index % len(nodes)]["NodeID"], soft=True)
            self.actors[index] = _RemoteHost.options(num_cpus=0, scheduling_strategy=node).remote()
        if self._unready(sharing, _WAIT_FOR_START):
            raise ClusterError(f"the cluster did not start a shard within {_WAIT_FOR_START} s")

        past = self._to_repeat(self._past)
        return {
            index: self.actors[index].open.remote(
                build_id(), self._specs[index].make, past, self._round
            )
            for index in indices
        }

    def _unready(self, indices: Sequence[int], seconds: float) -> list[int]:
        """Waits for these actors to start. Ends and returns those that have not."""
        pings = {self.actors[index].ready.remote(): index for index in indices}
        late = ray.wait(list(pings), num_returns=len(pings), timeout=seconds)[1] if pings else []
        for ping in late:
            ray.kill(self.actors.pop(pings[ping]))
        return [pings[ping] for ping in late]
