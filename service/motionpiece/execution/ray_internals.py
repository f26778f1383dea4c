"""All that we use of Ray beyond its public API, each with the reason why no public call serves.

A new Ray may move any of it, which `tests/cluster/test_ray_internals.py` detects. Each import is
made where it is used, so that one that has moved does not break the others.
"""

from __future__ import annotations

import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from motionpiece.shell import printable

_AGENT = re.compile(r"^ray::(Dashboard|RuntimeEnv)Agent|/ray/.*/agent(/main)?\.py")


def binds_loopback_only() -> bool:
    """Whether a Ray started by this process will listen on 127.0.0.1 alone.

    Ray decides this from the environment when it is first imported. The public
    `ray.util.get_node_ip_address` would tell too, but where the answer is no, it finds its address
    by opening a socket towards the internet.
    """
    from ray._private import ray_constants

    return not ray_constants.ENABLE_RAY_CLUSTER


@contextmanager
def printable_job_name() -> Iterator[None]:
    """`ray.init` names the job after the command line, and fails if that is not UTF-8."""
    from ray._private import utils

    original = utils.get_entrypoint_name
    utils.get_entrypoint_name = lambda: printable(original())  # type: ignore[no-untyped-call]
    try:
        yield
    finally:
        utils.get_entrypoint_name = original


@contextmanager
def notices_on_stderr() -> Iterator[None]:
    """Ray prints a cluster's notices, such as that of a lost node, on stdout, where --json goes."""
    from ray._private import worker

    original = worker.print_to_stdstream
    worker.print_to_stdstream = lambda data, ignore_prefix: original(
        {**data, "is_err": True}, ignore_prefix
    )
    try:
        yield
    finally:
        worker.print_to_stdstream = original


@contextmanager
def agents_ending_with_us() -> Iterator[None]:
    """Ends the agents of a Ray that this process started, if it is killed inside the block.

    Ray ends its other processes then. The agents would spend a minute trying to tell the dead head.
    """
    import ray  # noqa: F401 - it brings psutil

    # isort: split
    import psutil  # type: ignore[import-untyped]

    agents = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if _AGENT.search(" ".join(process.cmdline()[:3])):
                agents.append(str(process.pid))
    # The pipe closes without a line only if this process dies.
    line = ["sh", "-c", 'read -r _ || kill -9 "$@" 2>/dev/null', "watchdog", *agents]
    watchdog = subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    try:
        yield
    finally:
        watchdog.communicate(b"\n")


def has_autoscaler() -> bool:
    """Whether version 2 of Ray's autoscaler runs this cluster. It gives each node an instance id.

    Only `ray status` tells what the autoscaler does, and only as text. Ray Client cannot ask.
    """
    import ray.util.client

    if ray.util.client.ray.is_connected():  # type: ignore[no-untyped-call]
        return False
    status = _cluster_status()
    return any(node.instance_id for node in (*status.active_nodes, *status.idle_nodes))


def nodes_are_starting() -> bool:
    status = _cluster_status()
    return bool(status.pending_launches or status.pending_nodes)


def _cluster_status() -> Any:
    import ray
    from ray.autoscaler.v2.sdk import get_cluster_status

    return get_cluster_status(ray.get_runtime_context().gcs_address, timeout=60)


class HeadCounters:
    """Named counters in the head's key-value store, where they outlive any worker or worker node.

    The public way to share state is an actor. That would add seconds to the start of each job, and
    lose the counts if its node died. Only one process at a time may change a counter.
    """

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def increment(self, name: str) -> int:
        """Adds one, and returns the new count."""
        count = self.get(name) + 1
        self.set(name, count)
        return count

    def set(self, name: str, count: int) -> None:
        _store()._internal_kv_put(self._prefix + name, str(count))

    def get(self, name: str) -> int:
        return int(_store()._internal_kv_get(self._prefix + name) or 0)

    def forget_all(self) -> None:
        _store()._internal_kv_del(self._prefix, del_by_prefix=True)


def _store() -> Any:
    from ray.experimental import internal_kv

    return internal_kv
