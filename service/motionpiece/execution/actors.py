"""Shards as Ray actors, replaced and brought up to date when they die."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from motionpiece.cells.shards import Add, Call, Shard, Shards, adding_tree
from motionpiece.errors import ClusterError, MotionPieceError
from motionpiece.execution.build import build_id, require_build
from motionpiece.execution.executor import ShardSpec, ToRepeat
from motionpiece.storage import one_line

Boxed = tuple[Any]  # a reply, which may itself be None
MAX_ATTEMPTS = 5
_WAIT_FOR_RELEASE, _WAIT_FOR_CPU, _WAIT_FOR_START = 3, 20, 120  # seconds


def worker_nodes() -> list[dict[str, Any]]:
    nodes: list[dict[str, Any]] = ray.nodes()  # type: ignore[no-untyped-call]
    return [node for node in nodes if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]


def _free_cpus(wanted: int) -> int:
    """Waits a moment for so many, since a scan's tasks and an autoscaler's demand let go late."""
    deadline = time.monotonic() + _WAIT_FOR_RELEASE
    while (free := ray.available_resources().get("CPU", 0)) < wanted:
        if time.monotonic() > deadline:
            break
        time.sleep(0.05)
    return int(free)


class ShardHost:
    """Runs each numbered round once, however often it is delivered."""

    def __init__(self) -> None:
        self._shard: object = None
        self._round = 0
        self._reply: Boxed | None = None
        self._below: Sequence[Sequence[Any]] = ()

    def ready(self) -> None:
        """Returns once the actor has a process."""

    def open(self, build: str, make: Callable[[], object], past: Sequence[Call], done: int) -> None:
        """Makes the shard as it stood after round `done`."""
        require_build(build)
        self._shard, self._round = make(), done
        for method, args in past:
            getattr(self._shard, method)(*args)

    def run(self, number: int, method: str, args: Sequence[Any]) -> Boxed:
        if number == self._round + 1:
            self._reply, self._round = None, number  # A step that raises must not run again.
            self._reply = (getattr(self._shard, method)(*args),)
        if number != self._round or self._reply is None:
            raise ClusterError(f"a shard at round {self._round} was asked for round {number}")
        return self._reply

    def link(self, below: Sequence[Sequence[Any]]) -> bool:
        """Takes the actors that report to this one, at each level of the `adding_tree`."""
        self._below = below
        return True

    def run_and_add(self, add: Add, number: int, method: str, args: Sequence[Any]) -> Boxed | None:
        """Passes the round on, and adds up the replies. Returns None if an actor below is lost."""
        levels = [
            [actor.run_and_add.remote(add, number, method, args) for actor in actors]
            for actors in reversed(self._below)
        ]
        reply = self.run(number, method, args)
        for calls in reversed(levels):
            if (others := _unless_lost(calls)) is None:
                return None
            reply = (add([own for (own,) in (reply, *others)]),)
        return reply


def _unless_lost(calls: list[Any]) -> list[Any] | None:
    try:
        replies: list[Any] = ray.get(calls)
    except ray.exceptions.RayTaskError:
        raise
    except ray.exceptions.RayError:
        return None
    return None if any(reply is None for reply in replies) else replies


def _cause_of(error: Any) -> Any:
    """Returns the step's own error if it is one to show to the user, and else Ray's."""
    return error.cause if isinstance(error.cause, (MotionPieceError, MemoryError)) else error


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
        self._tree, self._is_linked = adding_tree(len(specs)), False

    def call(self, method: str, *args: Any) -> list[Any]:
        replies: dict[int, Boxed] = {}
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
        return self._finish(method, args, [replies[index] for index in failures])

    def call_and_add(self, add: Add, method: str, *args: Any) -> list[Any]:
        """Actors call each other, since what a call returns to the driver passes through it.

        If one is lost, the round is delivered again to each. Those that ran it only reply.
        """
        replies = None
        if self._tree and self.actors and self._linked():
            tops = [self.actors[index].run_and_add for index in self._tree[-1]]
            try:
                replies = _unless_lost([t.remote(add, self._round + 1, method, args) for t in tops])
            except ray.exceptions.RayTaskError as error:
                raise _cause_of(error) from None
        return self._finish(method, args, replies) if replies else self.call(method, *args)

    def _linked(self) -> bool:
        if not self._is_linked:
            calls = [
                self.actors[index].link.remote(
                    [
                        [self.actors[n] for n in level[index]]
                        for level in self._tree
                        if level.get(index)
                    ]
                )
                for index in self._tree[0]
            ]
            self._is_linked = bool(_unless_lost(calls))
        return self._is_linked

    def _finish(self, method: str, args: tuple[Any, ...], replies: Sequence[Boxed]) -> list[Any]:
        self._round += 1
        self._past.append((method, args))
        return [reply for (reply,) in replies]

    def close(self) -> None:
        while self.actors:
            ray.kill(self.actors.popitem()[1])

    def _drop(self, index: int, error: Exception, failures: int) -> None:
        """Ends a failed shard, so that the next attempt starts another; or gives up."""
        if isinstance(error, ray.exceptions.RayTaskError):
            raise _cause_of(error) from None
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
        self._is_linked = False
        free = _free_cpus(len(indices))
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
            # Ray ignores a soft affinity of an actor without resources, and may pick the head.
            node = NodeAffinitySchedulingStrategy(nodes[index % len(nodes)]["NodeID"], soft=False)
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
