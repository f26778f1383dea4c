"""Submits a fit, an encode and a verify to a Ray cluster of several hosts, with the data on S3.

    python -m jobs.checks.check_multi_node --delay 20 --cut fit --cut encode

It fails unless the results equal those of one process, byte for byte. The hosts are namespaces of
this machine on a private bridge with no route out, and the store is an emulator. Nothing outlives
the run. It needs Linux, root, iproute2 and the test extra; --delay also needs vde-switch and
vde-wirefilter.
"""

from __future__ import annotations

import os
import socket
import statistics
import subprocess
import sys
import time
import timeit

import click
import pytest

from motionpiece.datasets.simulate import write_pick_and_place
from motionpiece.execution import ShardSpec, open_executor
from motionpiece.execution.quiet import head_environment
from motionpiece.storage import Location
from tests.chaos.cases import Case, Tally, run_here
from tests.chaos.hosts import BRIDGE_ADDRESS, OWN, SHARED, Host, isolate
from tests.local_cluster import PROGRAMS, RAY, Node, family, title, wait_until
from tests.s3 import s3_bucket

_BUSY_TITLES = {"fit": "ray::ShardHost.run", "encode": "ray::ReadTables"}
_AGENT_PORT, _LONGEST_JOB = 52365, 900


def _start_node(host: Host, *options: str) -> Node:
    line = (RAY, "start", "--block", "--object-store-memory=200000000", *options)
    with (log := SHARED / f"{host.name}.log").open("w") as output:
        node = host.start(*line, f"--node-ip-address={host.address}", stdout=output, stderr=output)
    wait_until(lambda: "runtime started" in log.read_text() or node.poll(), 240, host.name)
    if node.returncode:
        raise click.ClickException(log.read_text())
    return node


class Cluster:
    """A head without CPUs and workers with one each, with Ray's own patience for a silent node."""

    def __init__(self, workers: int, delay: int) -> None:
        os.environ.update(
            head_environment(SHARED),
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="1",  # listen on the bridge, not on loopback
            RAY_TMPDIR=str(OWN),
            RAY_worker_niceness="0",  # or a busy machine starves the workers
            RAY_raylet_start_wait_time_s="120",
            PATH=os.pathsep.join([str(PROGRAMS), os.environ["PATH"]]),
            PYTHONUNBUFFERED="1",
        )
        self.head = Host("head", 2)
        self.address = f"{self.head.address}:6379"
        head = ("--head", "--num-cpus=0", "--disable-usage-stats", "--dashboard-host=0.0.0.0")
        _start_node(self.head, *head)
        # One at a time, since a node dies if its agent takes 15 s to start.
        self.workers = {
            host: _start_node(host, f"--address={self.address}", "--num-cpus=1")
            for host in (Host(f"worker{n}", 10 + n, delay) for n in range(1, workers + 1))
        }

    def submit(self, line: list[str], cut: bool = False) -> None:
        address, log = f"--address=http://{self.head.address}:8265", SHARED / "job.log"
        started, note = time.monotonic(), ""
        with log.open("w") as output:
            client = [sys.executable, "-m", "motionpiece", "submit", address, "--", *line]
            job = subprocess.Popen(client, stdout=output, stderr=output)
        if cut:
            wait_until(lambda: job.poll() is not None or self._cut(line[0]), _LONGEST_JOB, "work")
            if job.returncode == 0:
                raise click.ClickException("the job ended before the cut; raise --episodes")
            note = f", with a busy worker's link cut after {time.monotonic() - started:.0f} s"
        if job.wait(_LONGEST_JOB):
            raise click.ClickException(f"{line[0]} failed:\n{log.read_text()}")
        click.echo(f"{line[0]}: {time.monotonic() - started:.0f} s{note}")

    def _cut(self, command: str) -> bool:
        """Cuts off a worker that owes the job an answer, if there is one."""
        for host, node in self.workers.items():
            for process in family(node.pid):
                if title(process).startswith(_BUSY_TITLES[command]):
                    process.suspend()  # so that it cannot answer between the look and the cut
                    if busy := title(process).startswith(_BUSY_TITLES[command]):
                        host.cut()
                        del self.workers[host]
                    process.resume()
                    if busy:
                        return True
        return False

    def time_round_trips(self) -> None:
        code = f"import jobs.checks.check_multi_node as m; m.print_round_trips({self.address!r})"
        if self.head.start(sys.executable, "-c", code).wait(_LONGEST_JOB):
            raise click.ClickException("the round trips could not be timed")


def print_round_trips(address: str) -> None:
    """Runs on the head. An empty round is a call to a shard on every worker, and their answers."""
    with open_executor(address) as executor:
        nothing = [ShardSpec(list[int], "nothing")] * executor.workers
        with executor.shards(nothing, lambda past: []) as group:
            rounds = timeit.repeat(lambda: group.call("clear"), number=1, repeat=100)
    agent = (socket.gethostbyname("worker1"), _AGENT_PORT)
    bare = timeit.repeat(lambda: socket.create_connection(agent).close(), number=1, repeat=20)
    click.echo(
        f"median round trips: {statistics.median(bare) * 1e3:.1f} ms for a TCP handshake, "
        f"{statistics.median(rounds) * 1e3:.1f} ms for an empty round of {len(nothing)} shards"
    )


def stored_cases(root: Location, episodes: int) -> list[Case]:
    """Puts simulated data on the store, and beside it what one process makes of it."""
    write_pick_and_place(SHARED / "data", episodes, 0)
    for file in (SHARED / "data").rglob("*.*"):
        (root / str(file.relative_to(SHARED))).write_bytes(file.read_bytes())
    fit = ("fit", "{}/data", "--vocab-size=500", "-o")
    encode = ("encode", "{}/data", "--tokenizer={}/fit", "--part-rows=1000", "-o")
    cases = [Case(words[0], root, words, calm=words[0]) for words in (fit, encode)]
    for case in cases:
        status, log = run_here(case.line(root / case.calm))
        if status:
            raise click.ClickException(log)
    return cases


@click.command(help=__doc__)
@click.option("--workers", type=click.IntRange(3, 200), default=3, show_default=True)
@click.option("--delay", default=0, metavar="MS", help="On each worker's link, in each direction.")
@click.option(
    "--cut",
    type=click.Choice(list(_BUSY_TITLES)),
    multiple=True,
    help="Cut a busy worker's link for good under this job.",
)
@click.option("--episodes", default=24, show_default=True, help="Of simulated data.")
def multi_node(workers: int, delay: int, cut: tuple[str, ...], episodes: int) -> None:
    isolate()
    os.environ.pop("RAY_ADDRESS", None)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    with s3_bucket(pytest.MonkeyPatch(), BRIDGE_ADDRESS) as bucket:
        root = Location.of(bucket)
        cases, cluster = stored_cases(root, episodes), Cluster(workers, delay)
        cluster.time_round_trips()
        for case in cases:
            output = root / f"{case.command}-on-ray"
            cluster.submit(case.line(output), case.command in cut)
            Tally().compare(case, output)
        cluster.submit(["verify", str(root / "encode-on-ray"), str(root / "data")])
    click.echo("the tokenizer and the encoded folder equal those of one process")


if __name__ == "__main__":
    multi_node()
