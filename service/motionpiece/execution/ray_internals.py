"""All that we use of Ray beyond its public API, each with the reason why no public call serves.

A new Ray may move any of it, which `tests/cluster/test_ray_internals.py` detects. Each import is
made where it is used, so that one that has moved does not break the others.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from motionpiece.shell import printable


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


class HeadCounters:
    """Named counters in the head's key-value store, where they outlive any worker or worker node.

    The public way to share state is an actor. That would add seconds to the start of each job, and
    lose the counts if its node died. Only one process at a time may change a counter.
    """

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def increment(self, name: str) -> int:
        """Adds one, and returns the new count."""
        from ray.experimental import internal_kv

        count = int(internal_kv._internal_kv_get(self._prefix + name) or 0) + 1
        internal_kv._internal_kv_put(self._prefix + name, str(count))
        return count

    def forget(self, name: str) -> None:
        from ray.experimental import internal_kv

        internal_kv._internal_kv_del(self._prefix + name)

    def forget_all(self) -> None:
        from ray.experimental import internal_kv

        internal_kv._internal_kv_del(self._prefix, del_by_prefix=True)
