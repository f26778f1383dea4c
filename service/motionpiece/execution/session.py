"""Starting Ray on this machine, or joining a cluster."""

from __future__ import annotations

import logging
import os
import re
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from motionpiece.errors import ClusterError
from motionpiece.execution.quiet import LOCAL, head_environment
from motionpiece.execution.ray_internals import (
    agents_ending_with_us,
    binds_loopback_only,
    notices_on_stderr,
    printable_job_name,
)
from motionpiece.storage import one_line

TOKEN_ADVICE = "set RAY_AUTH_TOKEN or RAY_AUTH_TOKEN_PATH to the cluster's token"

_DRIVER_SETTINGS = {
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Ray repeats a task of a node that fell silent only once the call to it times out, which takes
    # seven minutes by default. Its servers refuse more than one ping a minute.
    "RAY_grpc_client_keepalive_time_ms": "65000",
    "RAY_grpc_client_keepalive_timeout_ms": "30000",
}


@contextmanager
def restoring_environment() -> Iterator[None]:
    """Undoes every change to `os.environ` made inside. Ray takes some settings only from there."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Connects to Ray for the block. If the caller is already connected, that is used and kept."""
    with ExitStack() as stack:
        real_home = os.path.expanduser("~")
        if address == LOCAL:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="motionpiece-")))
            stack.enter_context(restoring_environment())
            os.environ.update(head_environment(home))
        for name, value in _DRIVER_SETTINGS.items():
            os.environ.setdefault(name, value)
        import ray

        if not ray.is_initialized():
            stack.enter_context(notices_on_stderr())
            stack.callback(ray.shutdown)
            with printable_job_name():
                _start(real_home) if address == LOCAL else _join(address)
            if address == LOCAL:
                stack.enter_context(agents_ending_with_us())
        # The private home was only for starting the head. Storage credentials are in the real one.
        os.environ["HOME"] = real_home
        yield


def _start(real_home: str) -> None:
    import ray

    if not binds_loopback_only():
        raise ClusterError(
            "Ray was imported before motionpiece could keep it on loopback; import it later, or "
            "start it yourself with ray.init()"
        )
    try:
        ray.init(
            LOCAL,
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
            runtime_env={"env_vars": {"HOME": real_home}},
        )
    except Exception as error:  # A node that is slow to start raises a plain Exception.
        raise ClusterError(f"cannot start Ray on this machine: {one_line(error):.300}") from None


def _join(address: str) -> None:
    import ray

    if address.startswith(("http://", "https://")):
        raise ClusterError(
            f"{address} is a Jobs address: use `motionpiece submit`, or the head's HOST:6379"
        )
    try:
        # Ray itself would retry a wrong address for minutes.
        if direct := re.fullmatch(r"\[?([^/\]]+)\]?:(\d+)", address):
            socket.create_connection((direct[1], int(direct[2])), timeout=10).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except ray.exceptions.AuthenticationError:
        raise ClusterError(f"Ray at {address} wants another token; {TOKEN_ADVICE}") from None
    except (OSError, ValueError, OverflowError, RuntimeError) as error:
        # Ray 2.60 reports a refused token as a plain ConnectionError, and a socket never does.
        advice = f"; if it is up, {TOKEN_ADVICE}" if type(error) is ConnectionError else ""
        problem = f"cannot reach Ray at {address}: {one_line(error):.300}{advice}"
        raise ClusterError(problem) from None
