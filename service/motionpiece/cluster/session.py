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
from unittest import mock

from motionpiece.cluster.quiet import LOCAL, head_environment
from motionpiece.errors import ClusterError
from motionpiece.storage import one_line

TOKEN_ADVICE = "set RAY_AUTH_TOKEN or RAY_AUTH_TOKEN_PATH to the cluster's token"


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Ray is connected inside. A connection that the caller had already made is used and kept."""
    with ExitStack() as stack:
        real_home = os.path.expanduser("~")
        if address == LOCAL:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="motionpiece-")))
            stack.enter_context(mock.patch.dict(os.environ, head_environment(home)))
        os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
        import ray

        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            _start(real_home) if address == LOCAL else _join(address)
        os.environ["HOME"] = real_home  # storage credentials live there
        yield


def _start(real_home: str) -> None:
    import ray
    from ray._private import ray_constants

    if ray_constants.ENABLE_RAY_CLUSTER:
        raise ClusterError(
            "Ray was imported before motionpiece could keep it on loopback; import it later, or "
            "start it yourself with ray.init()"
        )
    ray.init(
        LOCAL,
        include_dashboard=False,
        logging_level=logging.ERROR,
        log_to_driver=False,
        runtime_env={"env_vars": {"HOME": real_home}},
    )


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
        raise ClusterError(f"cannot reach Ray at {address}: {one_line(error):.300}") from None
