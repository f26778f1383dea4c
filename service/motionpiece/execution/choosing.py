"""Choosing the executor for an address."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from motionpiece.execution.executor import Executor, InProcess
from motionpiece.execution.quiet import LOCAL


@contextmanager
def open_executor(address: str | None = None, threads: int = 1) -> Iterator[Executor]:
    """Ray at `address`, or on this machine for "local".

    Without an address: the cluster that RAY_ADDRESS names, as it does in a Ray job, and otherwise
    `threads` threads of this process.
    """
    address = address or os.environ.get("RAY_ADDRESS")
    if not address:
        yield InProcess(threads)
        return
    from motionpiece.execution.session import connected

    with connected(address):
        from motionpiece.execution.on_ray import OnRay

        yield OnRay(check_nodes=address != LOCAL)
