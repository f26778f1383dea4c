"""The executor for a Ray cluster."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from motionpiece.cells.shards import Shard, Shards
from motionpiece.cluster.actors import ActorShards, worker_nodes
from motionpiece.cluster.build import build_id
from motionpiece.cluster.executor import Item, Result, ShardSpec, ToRepeat
from motionpiece.errors import ClusterError

_WAIT_FOR_WORKERS, _WAIT_FOR_ANSWERS = 30, 120  # seconds


class OnRay:
    def __init__(self, check_nodes: bool = True) -> None:
        deadline = time.monotonic() + _WAIT_FOR_WORKERS
        while not (nodes := worker_nodes()):
            if time.monotonic() > deadline:
                raise ClusterError("the cluster has no node with a CPU; start a worker")
            time.sleep(0.5)
        self.workers, self.gpus, self.memory = (
            int(sum(node["Resources"].get(kind, 0) for node in nodes))
            for kind in ("CPU", "GPU", "memory")
        )
        if check_nodes:
            _check_builds(nodes)

    def map(
        self,
        task: Callable[[Item], Result],
        items: Sequence[Item],
        label: Callable[[Item], str] = str,
        gpu: bool = False,
    ) -> Iterator[Result]:
        from motionpiece.cluster.batches import map_batches  # Ray Data is slow to import

        if gpu and not self.gpus:
            raise ClusterError("the cluster has no GPU")
        return map_batches(task, items, label, gpu, self.gpus if gpu else self.workers)

    def shards(
        self, specs: Sequence[ShardSpec[Shard]], to_repeat: ToRepeat
    ) -> AbstractContextManager[Shards[Shard]]:
        return closing(ActorShards(specs, to_repeat))


def _check_builds(nodes: Sequence[dict[str, Any]]) -> None:
    # A nested function travels by value, so it runs where the package is missing.
    def installed_build() -> str:
        try:
            from motionpiece.cluster import build

            return f"has motionpiece {build.build_id()}"
        except Exception as error:
            return f"cannot import motionpiece ({error})"

    ask = ray.remote(num_cpus=0)(installed_build)
    pinned = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes)
    answers = [ask.options(scheduling_strategy=strategy).remote() for strategy in pinned]
    ready, _ = ray.wait(answers, num_returns=len(answers), timeout=_WAIT_FOR_ANSWERS)
    for node, answer in zip(nodes, answers, strict=True):
        try:
            found = ray.get(answer) if answer in ready else "does not start a worker"
        except ray.exceptions.RayError:
            continue  # The node has just left. Workers check their build again when they start.
        if found != f"has motionpiece {build_id()}":
            raise ClusterError(
                f"node {node['NodeManagerAddress']} ({node['NodeID'][:8]}) {found}, but the driver "
                f"has {build_id()}; install the same build on every node"
            )
