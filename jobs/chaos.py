"""Kills processes at random under fit and encode, and compares every result with a calm run's.

    python -m jobs.chaos --kills 100 --seed 0      # from the repository's root

It starts its own cluster on loopback, on simulated data, and kills only processes of its own. The
seed fixes the data and the random draws; what a kill then hits also depends on the machine's speed.
"""

from __future__ import annotations

import json
import os
import random
import secrets
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from motionpiece.cluster.quiet import QUIET
from motionpiece.datasets.simulate import write_pick_and_place
from tests.local_cluster import LocalCluster, kill, kill_family, wait_until

COMMAND = [sys.executable, "-m", "motionpiece"]
_VICTIMS = {"worker": 82, "driver": 13, "node": 5}  # by weight
_BUSY = {"fit": "ray::ShardHost.run", "encode": "ray::MapBatches"}
_ALIVE = {"fit": "ray::ShardHost", "encode": "ray::MapBatches"}
_WORKER_KINDS = {"fit": "shard actor", "encode": "task worker"}
_GAVE_UP = ("died 5 times", "crashed 5 times")
_STAGES = ["starting", "reading", "measuring", "quantizing", "merging", "writing"]
_AIMS = {"fit": ["reading", "measuring", "quantizing", *["merging"] * 4], "encode": ["writing"]}
_LONGEST_JOB = 600  # seconds


class Job:
    """One command on the cluster, started again whenever its driver is lost."""

    def __init__(self, cluster: LocalCluster, arguments: Sequence[str], log: Path) -> None:
        self.name, self._log = arguments[0], log
        self._line = [*COMMAND, *arguments, "--address", cluster.address]
        self.gave_up = 0
        self.start()

    def start(self) -> None:
        with self._log.open("w") as log:
            self.driver = subprocess.Popen(self._line, stdout=log, stderr=log)

    def finished(self) -> bool:
        if self.driver.poll() in (None, 0):
            return self.driver.returncode == 0
        # Five kills can hit one task, and then the job is meant to fail. Nothing else may fail it.
        if not any(words in self._log.read_text() for words in _GAVE_UP):
            raise click.ClickException(f"{self.name} failed:\n{self._log.read_text()}")
        self.gave_up += 1
        self.start()
        return False

    def stage(self) -> str:
        lines = [line for line in self._log.read_text().splitlines() if " s] " in line]
        return lines[-1].split(" s] ")[1].split()[0] if lines else "starting"


class Chaos:
    def __init__(self, cluster: LocalCluster, seed: int) -> None:
        self._cluster, self._random = cluster, random.Random(seed)
        self.victims: Counter[str] = Counter()
        self.stages: Counter[str] = Counter()

    def disturb(self, job: Job, most: int) -> None:
        """Strikes a few times while the job works, and then lets it finish."""
        count = min(most, self._random.randint(6, 14))
        aims = sorted(self._random.choices(_AIMS[job.name], k=count), key=_STAGES.index)
        kinds = self._random.choices(list(_VICTIMS), list(_VICTIMS.values()), k=count)
        for number, (aim, kind) in enumerate(zip(aims, kinds, strict=True)):
            # Soon after a stage begins; later ones in it hit the recovery, or what follows it.
            delay = self._random.uniform(0, 3.0 if aim in aims[:number] else 0.5)
            self._wait_for(job, aim, _BUSY)
            time.sleep(delay)
            if not (workers := self._wait_for(job, aim, _ALIVE)):
                return
            self._strike(job, kind, self._random.choice(workers))
        wait_until(job.finished, _LONGEST_JOB, "the job to finish")

    def _wait_for(self, job: Job, stage: str, titles: dict[str, str]) -> list[Any]:
        """The job's worker processes, once it has reached the stage; none when it has finished."""
        deadline = time.monotonic() + _LONGEST_JOB
        while not job.finished():
            reached = _STAGES.index(job.stage()) >= _STAGES.index(stage)
            if reached and (workers := self._cluster.processes(titles[job.name])):
                return workers
            if time.monotonic() > deadline:
                raise click.ClickException(f"{job.name} hangs at {job.stage()}")
            time.sleep(0.1)
        return []

    def _strike(self, job: Job, kind: str, worker: Any) -> None:
        victim, stage = _WORKER_KINDS[job.name] if kind == "worker" else kind, job.stage()
        self.victims[victim] += 1
        self.stages[f"{job.name}: {stage}"] += 1
        click.echo(f"kill {self.victims.total()}: {victim}, {job.name} {stage}", err=True)
        if kind == "worker":
            kill([worker])
        elif kind == "driver":
            kill_family(job.driver)
            job.start()
        else:
            self._cluster.remove(self._random.choice(self._cluster.workers))
            self._cluster.add_worker()


def contents(path: Path) -> dict[str, bytes]:
    if path.is_file():
        return {"": path.read_bytes()}
    return {file.name: file.read_bytes() for file in path.iterdir()}


@click.command(help=__doc__)
@click.option("--kills", default=100, show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option("--episodes", default=500, show_default=True)
def chaos(kills: int, seed: int, episodes: int) -> None:
    os.environ.update(QUIET, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    os.environ.pop("RAY_ADDRESS", None)
    started, results, gave_up = time.monotonic(), Counter[str](), 0
    with tempfile.TemporaryDirectory() as temporary, closing(LocalCluster(head_cpus=0)) as cluster:
        folder = Path(temporary)
        data = str(folder / "data")
        write_pick_and_place(data, episodes, seed)
        commands = {
            "fit": ["fit", data],
            "encode": ["encode", data, "-t", str(folder / "fit"), "--part-rows", "600"],
        }
        for name, arguments in commands.items():
            subprocess.run([*COMMAND, *arguments, "-o", folder / name], check=True, stdout=2)
            cluster.add_worker()

        monkey = Chaos(cluster, seed)
        while (left := kills - monkey.victims.total()) > 0:
            name = list(commands)[results.total() % len(commands)]
            output = folder / f"result-{results.total()}"
            job = Job(cluster, [*commands[name], "-o", str(output)], folder / "log")
            try:
                monkey.disturb(job, left)
            finally:
                kill_family(job.driver)
            if contents(output) != contents(folder / name):
                raise click.ClickException(f"{name} differs from the undisturbed run")
            click.echo(f"{name} is identical", err=True)
            results[name] += 1
            gave_up += job.gave_up

    summary = {
        "kills": monkey.victims,
        "stages": monkey.stages,
        "identical results": results,
        "runs that gave up and were started again": gave_up,
        "seconds": round(time.monotonic() - started),
    }
    click.echo(json.dumps(summary, indent=2))


if __name__ == "__main__":
    chaos()
