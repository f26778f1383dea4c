"""Faults that need no cluster: a killed driver, a full disk and a store that throttles.

Each run is a process forked from one that has done the imports. A timer on its CPU time sets the
moment of a fault, so that a busy machine does not move it.
"""

from __future__ import annotations

import faulthandler
import itertools
import multiprocessing
import os
import random
import resource
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import click
import pytest

import motionpiece
from motionpiece.fit import checkpoint
from motionpiece.storage import Location
from tests.chaos.cases import Case, Tally, run_here
from tests.flaky_store import FAULTS, FlakyStore
from tests.s3 import behind_a_flaky_proxy, s3_bucket

KILLED, FULL = "killed driver", "full disk"
_ON_DISK, _ON_STORE = (KILLED, FULL) * 3, (KILLED,) * 2  # the tries before a run is left alone
_STORE_FAULTS_IN_A_JOB, _SHARE_OF_REQUESTS = 6, 0.15
_CONTEXT = multiprocessing.get_context("forkserver")


def disturb(cases: Sequence[Case], count: int, seed: int, tally: Tally) -> None:
    """Runs each case in turn, on disk and on the store, until `count` more faults have struck."""
    draws, root, enough = random.Random(seed), cases[0].root, tally.faults.total() + count
    _CONTEXT.set_forkserver_preload([name for name in sys.modules if not name.startswith("__")])
    with (
        pytest.MonkeyPatch.context() as patch,
        s3_bucket(patch) as url,
        behind_a_flaky_proxy(patch) as store,
    ):
        bucket = Location.of(url)
        for file in filter(Path.is_file, Path(root.path).rglob("*")):
            if not file.parent.name.startswith("decode"):
                (bucket / str(file.relative_to(root.path))).write_bytes(file.read_bytes())
        for number, case in enumerate(itertools.cycle(cases)):
            if tally.faults.total() >= enough:
                return
            _run_to_its_end(case, root / f"disk-{number}", root, _ON_DISK, draws, tally)
            tally.compare(case, root / f"disk-{number}")

            _throttle(store, draws.random())
            _run_to_its_end(case, bucket / f"store-{number}", bucket, _ON_STORE, draws, tally)
            store.choose = lambda method, path: None
            for fault, times in store.faults.items():
                tally.note(f"store: {fault}", case, times)
            store.faults.clear()
            tally.compare(case, bucket / f"store-{number}", bucket)


def _throttle(store: FlakyStore, seed: float) -> None:
    draws = random.Random(seed)

    def choose(method: str, path: str) -> str | None:
        due = store.faults.total() < _STORE_FAULTS_IN_A_JOB and draws.random() < _SHARE_OF_REQUESTS
        return draws.choice(FAULTS) if due else None

    store.choose = choose


def _run_to_its_end(
    case: Case,
    output: Location,
    root: Location,
    faults: Sequence[str],
    draws: random.Random,
    tally: Tally,
) -> None:
    """The same command again and again. A fault that comes too late to strike is not counted."""
    case.prepare(output)
    for fault in (*faults, None):
        after = draws.uniform(0.001, case.cpu_seconds * 0.7)
        status, log = _run(case.line(output, root), fault, after, draws.randrange(1, 2000))
        if status == 0:
            return
        told = status == 1 and log.splitlines()[-1].endswith("File too large")
        if not (told if fault == FULL else fault == KILLED and status == -signal.SIGKILL):
            raise click.ClickException(f"{case.name} failed with status {status}:\n{log}")
        tally.note(str(fault), case)
        complete = (output / "_manifest.json").exists() if output.is_local else False
        if complete and motionpiece.verify(output).problems:
            raise click.ClickException(f"{case.name} left a damaged folder that reads as complete")


def _run(line: list[str], fault: str | None, after: float, room: int) -> tuple[int, str]:
    receiver, sender = _CONTEXT.Pipe(duplex=False)
    arguments = (line, dict(os.environ), fault, after, room, sender)
    driver = _CONTEXT.Process(target=_drive, args=arguments)
    driver.start()
    sender.close()
    try:
        with suppress(EOFError):
            status, log = receiver.recv()
            return status, log
    finally:
        driver.join()
    return driver.exitcode or 1, ""


def _drive(
    line: list[str],
    environment: dict[str, str],
    fault: str | None,
    after: float,
    room: int,
    result: Connection,
) -> None:
    def strike(*_: object) -> None:
        if fault == KILLED:
            os.kill(os.getpid(), signal.SIGKILL)
        # From now on the kernel cuts each file short and fails the write, as a full disk does.
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    os.environ.update(environment)
    faulthandler.enable()
    checkpoint._SECONDS_BETWEEN_SAVES = 0.02  # These fits are over before a second save is due.
    if fault:
        signal.signal(signal.SIGPROF, strike)
        signal.setitimer(signal.ITIMER_PROF, after)
    outcome = run_here(line)
    signal.setitimer(signal.ITIMER_PROF, 0)
    result.send(outcome)
