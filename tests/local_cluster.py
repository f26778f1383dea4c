"""A real Ray cluster on loopback, started the way the manual says and quiet on its own."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from motionpiece.cluster.quiet import head_environment

RAY = str(Path(sys.executable).with_name("ray"))


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_until(condition, seconds=90, what="a condition"):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.02)
    return result


class LocalCluster:
    """Each node is a `ray start --block` in a process group of its own, ended by that id."""

    def __init__(self, head_cpus=2, jobs_api=False):
        self.folder = Path(tempfile.mkdtemp(prefix="mp"))  # short: socket paths end at 107 bytes
        self.environment = {
            **head_environment(self.folder),
            "RAY_AUTH_TOKEN": os.environ["RAY_AUTH_TOKEN"],
            # Notice a lost node in seconds.
            "RAY_health_check_initial_delay_ms": "0",
            "RAY_health_check_period_ms": "1000",
            "RAY_health_check_failure_threshold": "3",
        }
        port, dashboard = free_port(), free_port()
        self.address, self.jobs_address = f"127.0.0.1:{port}", f"http://127.0.0.1:{dashboard}"
        self.nodes = []
        self._start(
            "--head",
            f"--port={port}",
            f"--num-cpus={head_cpus}",
            f"--temp-dir={self.folder}",
            f"--include-dashboard={jobs_api}",
            f"--dashboard-port={dashboard}",
            f"--ray-client-server-port={free_port()}",
        )

    def add_worker(self, cpus=1, **environment):
        return self._start(f"--address={self.address}", f"--num-cpus={cpus}", **environment)

    def remove(self, node):
        """Like pulling its plug."""
        self.nodes.remove(node)
        os.killpg(node.pid, signal.SIGKILL)
        node.wait()

    def close(self):
        for node in self.nodes[::-1]:
            self.remove(node)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _start(self, *arguments, **environment):
        log = self.folder / f"node-{time.monotonic_ns()}.log"
        common = ["--block", "--disable-usage-stats", "--object-store-memory=200000000"]
        ports = ["--min-worker-port=0", "--max-worker-port=0"]
        with log.open("w") as output:
            node = subprocess.Popen(
                [
                    RAY,
                    "start",
                    *common,
                    *ports,
                    f"--dashboard-agent-listen-port={free_port()}",
                    *arguments,
                ],
                env={**os.environ, **self.environment, "PYTHONUNBUFFERED": "1", **environment},
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self.nodes.append(node)
        try:
            wait_until(lambda: "--block" in log.read_text() or node.poll() is not None, what="Ray")
            assert node.poll() is None, log.read_text()
        except BaseException:
            self.close()
            raise
        return node
