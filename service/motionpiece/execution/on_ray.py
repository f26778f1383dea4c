"""The executor for a Ray cluster."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, suppress
from functools import cached_property
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from motionpiece.cells.shards import Shard, Shards
from motionpiece.errors import ClusterError, MotionPieceWarning
from motionpiece.execution.actors import ActorShards
from motionpiece.execution.build import build_id
from motionpiece.execution.executor import Item, Pipeline, Result, ShardSpec, ToRepeat
from motionpiece.execution.growing import Node, nodes_with, total
from motionpiece.execution.tasks import map_tasks
from motionpiece.loss.device import why_no_gpu

_WAIT_FOR_ANSWERS = 120  # seconds


class OnRay:
    def __init__(self, check_nodes: bool = True) -> None:
        if not ray.is_initialized():  # A user's pipeline may leave that to its first call.
            ray.init()
        nodes = nodes_with(1)
        self.workers, self.memory = total(nodes, "CPU"), total(nodes, "memory")
        self._gpu_nodes = [node for node in nodes if total([node], "GPU")]
        if check_nodes:
            _check_builds(nodes)

    def grow(self, cpus: int) -> None:
        if cpus > self.workers:
            nodes = nodes_with(cpus)
            self.workers, self.memory = total(nodes, "CPU"), total(nodes, "memory")

    @property
    def gpus(self) -> int:
        """Those on which a kernel runs. Ray also counts those of nodes that have no CuPy."""
        return total([n for n in self._gpu_nodes if n["NodeID"] not in self._unusable], "GPU")

    @cached_property
    def _unusable(self) -> set[str]:
        """The ids of the nodes whose GPUs are of no use. Only a job that wants a GPU asks."""
        reasons = dict.fromkeys((node["NodeID"] for node in self._gpu_nodes), "it did not answer")
        # A task sees a GPU only if it holds some share of one.
        for node, reason in _ask(self._gpu_nodes, why_no_gpu, "they are busy", num_gpus=0.001):
            reasons[node["NodeID"]] = reason or ""
        for node in self._gpu_nodes:
            if reason := reasons[node["NodeID"]]:
                message = f"the GPUs of {_name(node)} are not used: {reason}"
                warnings.warn(message, MotionPieceWarning, stacklevel=2)
        return {node_id for node_id, reason in reasons.items() if reason}

    def map(
        self,
        task: Callable[[Item], Result],
        items: Sequence[Item],
        label: Callable[[Item], str] = str,
        gpu: bool = False,
    ) -> Iterator[Result]:
        if not gpu:
            return map_tasks(task, items, label, {}, self.workers)
        if not self.gpus:
            raise ClusterError("the cluster has no GPU that can be used")
        placement: dict[str, Any] = {"num_gpus": 1}
        if self._unusable:
            placement["label_selector"] = {"ray.io/node-id": f"!in({','.join(self._unusable)})"}
        return map_tasks(task, items, label, placement, self.gpus)

    def run(self, pipeline: Pipeline[Item, Result], items: Sequence[Item]) -> Iterator[Result]:
        if not items:
            return iter(())
        from motionpiece.execution.ray_data import run_pipeline  # Ray Data is slow to import.

        return run_pipeline(pipeline, items, self.workers)

    def shards(
        self, specs: Sequence[ShardSpec[Shard]], to_repeat: ToRepeat
    ) -> AbstractContextManager[Shards[Shard]]:
        return closing(ActorShards(specs, to_repeat))


def _check_builds(nodes: Sequence[Node]) -> None:
    # A nested function travels by value, so it runs where the package is missing.
    def installed_build() -> str:
        try:
            from motionpiece.execution import build

            return f"has motionpiece {build.build_id()}"
        except Exception as error:
            return f"cannot import motionpiece ({error})"

    for node, found in _ask(nodes, installed_build, "does not start a worker"):
        if found != f"has motionpiece {build_id()}":
            raise ClusterError(
                f"{_name(node)} {found}, but the driver has {build_id()}; "
                "install the same build on every node"
            )


def _ask(
    nodes: Sequence[Node], question: Callable[[], str | None], if_silent: str, num_gpus: float = 0
) -> Iterator[tuple[Node, str | None]]:
    """Each node's answer. One that has just left is passed over."""
    ask = ray.remote(num_cpus=0, num_gpus=num_gpus)(question)
    pinned = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes)
    answers = [ask.options(scheduling_strategy=strategy).remote() for strategy in pinned]
    ready, late = ray.wait(answers, num_returns=len(answers), timeout=_WAIT_FOR_ANSWERS)
    for answer in late:
        ray.cancel(answer)
    for node, answer in zip(nodes, answers, strict=True):
        with suppress(ray.exceptions.RayError):
            yield node, ray.get(answer) if answer in ready else if_silent


def _name(node: Node) -> str:
    return f"node {node['NodeManagerAddress']} ({node['NodeID'][:8]})"
