"""The commands to disturb, and what they write when left in peace."""

from __future__ import annotations

import io
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, field, replace
from pathlib import Path

import click

from motionpiece.cli import main
from motionpiece.datasets.simulate import write_pick_and_place
from motionpiece.encoded.encode import SCAN
from motionpiece.storage import Location

_BASES = ("time", "cosine")


@dataclass(frozen=True)
class Case:
    name: str
    root: Location  # holds the data and the calm results
    words: tuple[str, ...]  # "{}" stands for the root, and the output comes last
    calm: str  # the name of its calm result
    cpu_seconds: float = 0.0  # of the calm run
    start: str = ""  # the name of the result that it updates

    @property
    def command(self) -> str:
        return self.words[0]

    def prepare(self, output: Location) -> None:
        for name, data in contents(self.root / self.start).items() if self.start else ():
            (output / name).write_bytes(data)

    def line(self, output: Location, root: Location | None = None) -> list[str]:
        return [*(word.replace("{}", str(root or self.root)) for word in self.words), str(output)]


@dataclass
class Tally:
    faults: Counter[str] = field(default_factory=Counter)
    by_job: Counter[str] = field(default_factory=Counter)
    results: Counter[str] = field(default_factory=Counter)
    gave_up: int = 0

    def note(self, fault: str, case: Case, count: int = 1) -> None:
        self.faults[fault] += count
        self.by_job[case.calm.partition("-")[0]] += count
        click.echo(f"fault {self.faults.total()}: {fault}, in {case.name}", err=True)

    def compare(self, case: Case, output: Location, root: Location | None = None) -> None:
        """`root` is where the run found its inputs, which a manifest names."""
        found = {
            name: data.replace(str(root).encode(), str(case.root).encode()) if root else data
            for name, data in contents(output).items()
        }
        if found != contents(case.root / case.calm):
            raise click.ClickException(f"{case.name} differs from the undisturbed run")
        self.results[case.name] += 1


def contents(location: Location) -> dict[str, bytes]:
    if not location.is_dir():
        return {"": location.read_bytes()}
    names = {entry.name for entry in location.list()} - {SCAN}  # which has the inputs' times
    return {name: (location / name).read_bytes() for name in names}


def run_here(line: Sequence[str]) -> tuple[int, str]:
    """A command's exit status and all that it printed."""
    log = io.StringIO()
    try:
        with redirect_stdout(log), redirect_stderr(log):
            main([*line, "--threads=1"])
    except SystemExit as ending:
        return int(ending.code or 0), log.getvalue()


def calm_cases(folder: Path, episodes: int, seed: int) -> list[Case]:
    write_pick_and_place(folder / "data", episodes, seed)
    root, cases = Location.of(folder), []
    for basis in _BASES:
        tokenizer = f"--tokenizer={{}}/fit-{basis}"
        encode = ("encode", "{}/data", tokenizer, "--part-rows=600")
        for name, *words in (
            ("fit", "fit", "{}/data", f"--basis={basis}", "--vocab-size=500", "--stride=3", "-o"),
            ("encode", *encode, f"--episodes=0-{episodes * 2 // 3}", "-o"),
            ("update", *encode, f"--episodes=0,2-4,7-{episodes - 1}", "-o"),
            ("decode", "decode", f"{{}}/encode-{basis}", tokenizer, "-o"),
            ("evaluate", "evaluate", "{}/data", tokenizer, "--stride=3", "--no-probe", "--report"),
        ):
            start = f"encode-{basis}" if name == "update" else ""
            case = Case(
                f"{name}, {basis} basis", root, tuple(words), f"{name}-{basis}", start=start
            )
            case.prepare(root / case.calm)
            started = time.process_time()
            status, log = run_here(case.line(root / case.calm))
            if status:
                raise click.ClickException(log)
            cases.append(replace(case, cpu_seconds=time.process_time() - started))
    return cases
