"""Killing workers, nodes and drivers under jobs on a head and two workers, all on loopback."""

from __future__ import annotations

import itertools
import os
import random
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import click

from motionpiece.execution.quiet import QUIET
from motionpiece.storage import Location
from tests.chaos.cases import Case, Tally
from tests.local_cluster import LocalCluster, kill, kill_family, wait_until

_VICTIMS = {"worker": 70, "driver": 18, "node": 12}  # by weight
_BUSY_TITLES = {"fit": "ray::ShardHost.", "encode": "ray::ReadTables"}
_KILLS_IN_A_JOB = 4
_GAVE_UP = ("died 5 times", "crashed 5 times")
_LONGEST_JOB = 900  # seconds


@contextmanager
def head_and_two_workers() -> Iterator[LocalCluster]:
    os.environ.update(QUIET, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    os.environ.pop("RAY_ADDRESS", None)
    with closing(LocalCluster(head_cpus=0)) as cluster:
        cluster.add_worker()
        cluster.add_worker()
        yield cluster


class Job:
    """One command on the cluster, started again whenever its driver is lost."""

    def __init__(self, cluster: LocalCluster, case: Case, output: Location) -> None:
        self._cluster, self._case, self._log = cluster, case, Path(f"{output}.log")
        self._line = [*case.line(output), "--address", cluster.address]
        self.gave_up = 0
        case.prepare(output)
        self.start()

    def start(self) -> None:
        with self._log.open("w") as log:
            line = [sys.executable, "-m", "motionpiece", *self._line]
            self.driver = subprocess.Popen(line, stdout=log, stderr=log)

    def close(self) -> None:
        kill_family(self.driver)

    def busy_workers(self) -> list[Any]:
        """Waits for processes that are working for the job. There are none once it has finished."""
        title = _BUSY_TITLES.get(self._case.command, "ray::motionpiece_task")
        found = wait_until(
            lambda: self._finished() or self._cluster.processes(title),
            _LONGEST_JOB,
            "work to begin",
        )
        return found if isinstance(found, list) else []

    def wait(self) -> None:
        wait_until(self._finished, _LONGEST_JOB, "the job to finish")

    def _finished(self) -> bool:
        if self.driver.poll() in (None, 0):
            return self.driver.returncode == 0
        # Five kills can hit one task, and then the job is meant to fail. Nothing else may fail it.
        if not any(words in self._log.read_text() for words in _GAVE_UP):
            raise click.ClickException(f"{self._case.name} failed:\n{self._log.read_text()}")
        self.gave_up += 1
        self.start()
        return False


def disturb(cases: Sequence[Case], count: int, seed: int, tally: Tally) -> None:
    """Runs each case in turn until `count` more kills have struck."""
    draws, enough = random.Random(seed), tally.faults.total() + count
    with head_and_two_workers() as cluster:
        for number, case in enumerate(itertools.cycle(cases)):
            if (left := enough - tally.faults.total()) <= 0:
                return
            output = case.root / f"ray-{number}"
            with closing(Job(cluster, case, output)) as job:
                for _ in range(min(left, _KILLS_IN_A_JOB)):
                    job.busy_workers()
                    time.sleep(draws.uniform(0, case.cpu_seconds))
                    if not (workers := job.busy_workers()):
                        break
                    (victim,) = draws.choices(list(_VICTIMS), list(_VICTIMS.values()))
                    _strike(cluster, job, victim, draws.choice(workers))
                    tally.note(f"Ray: killed {victim}", case)
                job.wait()
            tally.gave_up += job.gave_up
            tally.compare(case, output)


def _strike(cluster: LocalCluster, job: Job, victim: str, worker: Any) -> None:
    if victim == "worker":
        kill([worker])
    elif victim == "driver":
        job.close()
        job.start()
    else:
        cluster.remove(cluster.node_of(worker.pid))
        cluster.add_worker()
