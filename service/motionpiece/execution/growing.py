"""Asking a cluster's autoscaler for CPUs, and waiting for them."""

from __future__ import annotations

import time
import warnings
from collections.abc import Sequence
from typing import Any

import ray

from motionpiece.errors import ClusterError, MotionPieceWarning
from motionpiece.execution.actors import worker_nodes
from motionpiece.execution.ray_internals import has_autoscaler, nodes_are_starting

Node = dict[str, Any]

# In seconds. An autoscaler looks at the demand every five.
_WAIT_FOR_ONE, _WAIT_FOR_MORE, _WAIT_FOR_A_LAUNCH = 600, 300, 20


def total(nodes: Sequence[Node], resource: str) -> int:
    return int(sum(node["Resources"].get(resource, 0) for node in nodes))


def nodes_with(cpus: int) -> list[Node]:
    """Returns the worker nodes, once they have so many CPUs or the cluster has stopped growing.

    The demand is placement groups, which end with the job however that does. Ray's
    `request_resources` would outlive a killed driver, and replace other jobs' requests. Each CPU is
    a group of its own, since an autoscaler starts nothing for a group that is past its limit.
    """
    nodes = worker_nodes()
    if total(nodes, "CPU") >= cpus or (nodes and not has_autoscaler()):
        return nodes
    _say(
        f"the cluster has {total(nodes, 'CPU')} of the {cpus} CPUs that this job can use; "
        "waiting for its autoscaler to start more"
        if nodes
        else "the cluster has no node with a CPU; waiting for its autoscaler, or you, to start one"
    )
    demands = [ray.util.placement_group([{"CPU": 1}]) for _ in range(cpus)]
    try:
        nodes = _grown(cpus)
    finally:
        for demand in demands:
            ray.util.remove_placement_group(demand)
    if total(nodes, "CPU") < cpus:
        _say(f"no more nodes have come; going on with {total(nodes, 'CPU')} of {cpus} CPUs")
    return nodes


def _grown(cpus: int) -> list[Node]:
    started = last_launch = time.monotonic()
    while total(nodes := worker_nodes(), "CPU") < cpus:
        now = time.monotonic()
        if not nodes:
            if now - started > _WAIT_FOR_ONE:
                raise ClusterError(f"the cluster got no node with a CPU in {_WAIT_FOR_ONE} s")
        elif now - started > _WAIT_FOR_MORE or now - last_launch > _WAIT_FOR_A_LAUNCH:
            break
        elif nodes_are_starting():
            last_launch = now
        time.sleep(0.5)
    return nodes


def _say(message: str) -> None:
    warnings.warn(message, MotionPieceWarning, stacklevel=3)
