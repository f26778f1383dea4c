"""Running the commands in processes of their own, to see what they cost. It needs Linux."""

from __future__ import annotations

import multiprocessing
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import click


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # of the command's own process
    gigabytes: float  # at the peak, of it and the processes that it started


def run(*arguments: object) -> Cost:
    started, together = time.perf_counter(), 0.0
    process = subprocess.Popen(_command(arguments), stdout=sys.stderr)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        if len(family := _family(process.pid)) > 1:
            together = max(together, sum(map(_resident_share, family)))
        time.sleep(0.5 if together else 0.05)
    _, process.returncode, usage = ended
    if process.returncode:
        raise click.ClickException(f"{arguments[0]} failed")
    peak = max(together, usage.ru_maxrss) * 1024 / 1e9
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak)


def estimated_gigabytes(*fit_arguments: object) -> float:
    """What the fit says that it needs, when it is given too little."""
    command = _command(("fit", *fit_arguments, "--memory-gb", 0.001))
    refusal = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    if not (found := re.search(r"needs about ([\d.]+) GB", refusal)):
        raise click.ClickException(refusal)
    return float(found[1])


def apart(work: Callable[[], object]) -> None:
    """Keeps this process small, since a child's peak starts from its parent's size."""
    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    process.join()
    if process.exitcode:
        raise click.ClickException("the corpus could not be written")


def _command(arguments: tuple[object, ...]) -> list[str]:
    return [sys.executable, "-m", "motionpiece", *map(str, arguments)]


def _family(pid: int) -> list[int]:
    children: list[str] = []
    with suppress(OSError):  # It has just ended.
        for task in Path(f"/proc/{pid}/task").iterdir():
            children += (task / "children").read_text().split()
    return [pid, *(member for child in children for member in _family(int(child)))]


def _resident_share(pid: int) -> int:
    """In KiB. A page that several processes share counts once among them."""
    with suppress(OSError, IndexError):
        return int(re.findall(r"Pss:\s*(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[0])
    return 0
