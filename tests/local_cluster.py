"""A real Ray cluster on loopback, quiet on its own."""

from __future__ import annotations

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import ray  # noqa: F401 - it brings psutil

# isort: split
import psutil  # type: ignore[import-untyped]

from motionpiece.execution.quiet import head_environment

Found = TypeVar("Found")
Node = subprocess.Popen[bytes]

PROGRAMS = Path(sys.executable).parent
RAY = str(PROGRAMS / "ray")
_STORE_BYTES = 200_000_000

# With the setting that keeps Ray on loopback, `ray start` starts only heads. So workers start the
# way they do in `ray.cluster_utils`, but each under a process of its own.
_WORKER = f"""
import signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams

address, cpus, gpus, agent_port = sys.argv[1:]
settings = RayParams(
    gcs_address=address, node_ip_address="127.0.0.1", num_cpus=int(cpus), num_gpus=int(gpus),
    object_store_memory={_STORE_BYTES}, include_log_monitor=False, node_manager_port=0,
    min_worker_port=0, max_worker_port=0, dashboard_agent_listen_port=int(agent_port),
)
node = Node(settings, head=False)
print("Ray runtime started")
signal.pause()
"""


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def wait_until(
    condition: Callable[[], Found], seconds: float = 120, what: str = "a condition"
) -> Found:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.05)
    return result


def family(pid: int) -> list[Any]:
    """A process and its descendants, as `psutil.Process`es. Ray's workers leave their group."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        return [parent, *parent.children(recursive=True)]
    return []


def title(process: Any) -> str:
    """Such as "ray::ShardHost.run" for a busy actor. It is empty once the process has ended."""
    with suppress(psutil.Error):
        return " ".join(process.cmdline()).strip() if process.is_running() else ""
    return ""


def kill(processes: Iterable[Any]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def kill_family(parent: subprocess.Popen[Any]) -> None:
    """Stops them all first, so that none can start another, or say goodbye."""
    stopped: set[Any] = set()
    while parent.returncode is None and (running := set(family(parent.pid)) - stopped):
        for process in running:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        stopped |= running
    kill(stopped)
    parent.wait()


class LocalCluster:
    """Each node is a tree of processes. Clients need the same RAY_AUTH_TOKEN as this process."""

    def __init__(
        self, head_cpus: int = 2, jobs_api: bool = False, autoscaled_workers: int = 0
    ) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="mp"))  # short: socket paths end at 107 bytes
        self.environment = {
            **head_environment(self.folder),
            "PATH": os.pathsep.join([str(PROGRAMS), os.environ["PATH"]]),  # `python`, for jobs
            "PYTHONUNBUFFERED": "1",
            # A worker that lost an S3 URI's settings must fail here, and not go and ask AWS.
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}",
            "RAY_worker_niceness": "0",  # or a busy machine starves the workers
            "RAY_raylet_start_wait_time_s": "120",  # or gives up on a node
            # Notice a dead node in seconds. A slow one still has the usual 10 s for each answer.
            "RAY_health_check_initial_delay_ms": "0",
            "RAY_health_check_period_ms": "500",
            "RAY_health_check_failure_threshold": "5",
        }
        port, dashboard = free_port(), free_port()
        self.address, self.jobs_address = f"127.0.0.1:{port}", f"http://127.0.0.1:{dashboard}"
        self.nodes: list[Node] = []
        self._start(
            *(RAY, "start", "--head", "--block", "--disable-usage-stats"),
            *("--min-worker-port=0", "--max-worker-port=0"),
            f"--object-store-memory={_STORE_BYTES}",
            f"--dashboard-agent-listen-port={free_port()}",
            f"--port={port}",
            f"--num-cpus={head_cpus}",
            f"--temp-dir={self.folder}",
            f"--include-dashboard={jobs_api}",
            f"--dashboard-port={dashboard}",
            f"--ray-client-server-port={free_port()}",
            *(self._autoscaling(autoscaled_workers) if autoscaled_workers else ()),
        )

    def _autoscaling(self, most: int) -> list[str]:
        """Sets up Ray's fake multi-node provider, and returns the head's options for it.

        `ray.cluster_utils.AutoscalingCluster` would stop every other Ray on this machine.
        """
        from ray.autoscaler._private.fake_multi_node import node_provider as fake

        worker = {"CPU": 1, "object_store_memory": _STORE_BYTES}
        config = {
            "cluster_name": "test",
            "max_workers": most,
            "provider": {
                "type": "external",  # Ray's wheel lacks the defaults of the type fake_multinode
                "module": f"{fake.__name__}.FakeMultiNodeProvider",
                "gcs_address": self.address,
                "launch_multiple": True,
                "use_node_id_as_ip": True,
                "disable_node_updaters": True,
                "disable_launch_config_check": True,
            },
            "head_node_type": "ray.head.default",
            "available_node_types": {
                "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
                "worker": {"resources": worker, "node_config": {}, "max_workers": most},
            },
            "auth": {},
            "file_mounts": {},
            "cluster_synced_files": [],
            **{f"{kind}setup_commands": [] for kind in ("", "head_", "worker_")},
        }
        (path := self.folder / "autoscaling.json").write_text(json.dumps(config))
        self.environment.update(
            RAY_FAKE_CLUSTER="1",
            RAY_enable_autoscaler_v2="1",
            RAY_CLOUD_INSTANCE_ID=fake.FAKE_HEAD_NODE_ID,
            RAY_OVERRIDE_NODE_ID_FOR_TESTING=fake.FAKE_HEAD_NODE_ID,
            AUTOSCALER_UPDATE_INTERVAL_S="1",
        )
        return [f"--autoscaling-config={path}"]

    @property
    def workers(self) -> list[Node]:
        return self.nodes[1:]

    def add_worker(self, cpus: int = 1, gpus: int = 0, **environment: str) -> Node:
        settings = (self.address, str(cpus), str(gpus), str(free_port()))
        return self._start(sys.executable, "-c", _WORKER, *settings, **environment)

    def processes(self, prefix: str) -> list[Any]:
        """Those of this cluster whose title starts so."""
        every = [process for node in self.nodes for process in family(node.pid)]
        return [process for process in every if title(process).startswith(prefix)]

    def node_of(self, pid: int) -> Node:
        return next(n for n in self.nodes if pid in [process.pid for process in family(n.pid)])

    def remove(self, node: Node) -> None:
        """Like pulling its plug."""
        self.nodes.remove(node)
        kill_family(node)

    def close(self) -> None:
        for node in self.nodes[::-1]:
            self.remove(node)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _start(self, *line: str, **environment: str) -> Node:
        log = self.folder / f"node-{time.monotonic_ns()}.log"
        with log.open("w") as output:
            node = subprocess.Popen(
                line,
                env={**os.environ, **self.environment, **environment},
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self.nodes.append(node)
        try:
            wait_until(
                lambda: "Ray runtime started" in log.read_text() or node.poll() is not None,
                240,
                "a node",
            )
            assert node.poll() is None, log.read_text()
        except BaseException:
            self.close()
            raise
        return node
