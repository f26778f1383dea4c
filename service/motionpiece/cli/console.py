"""Progress on stderr and summaries on stdout. Users' text is never read as markup."""

from __future__ import annotations

import dataclasses
import itertools
import json
import math
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import click
import numpy as np

from motionpiece.execution.metrics import record_progress
from motionpiece.progress import Observer
from motionpiece.shell import printable

_SECONDS_BETWEEN_LINES = 5.0


def print_json(document: object) -> None:
    """Prints what `--json` promises. A number that is not finite becomes null."""
    click.echo(json.dumps(_plain(document), allow_nan=False))


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def show(rows: Iterable[Sequence[object]]) -> None:
    """Prints rows as aligned columns. An empty row starts a new table."""
    cells = [[printable(cell) for cell in row] for row in rows]
    for _, group in itertools.groupby(cells, bool):
        table = list(group)
        for row in table:
            padded = (
                cell.ljust(max(len(other[place]) for other in table if len(other) > place + 1))
                for place, cell in enumerate(row[:-1])
            )
            click.echo("  ".join([*padded, *row[-1:]]))


@contextmanager
def progress() -> Iterator[Observer]:
    """A bar on a terminal; plain lines, a few seconds apart, in a log."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield _LogLines()
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as display:
        tasks: dict[str, bars.TaskID] = {}

        def observe(stage: str, done: int, total: int) -> None:
            record_progress(stage, done, total)
            if stage not in tasks:
                while tasks:
                    display.remove_task(tasks.popitem()[1])
                tasks[stage] = display.add_task(printable(stage), total=total or None)
            display.update(tasks[stage], completed=done)

        yield observe


class _LogLines:
    def __init__(self) -> None:
        self._started = self._last = time.monotonic()
        self._stage = ""

    def __call__(self, stage: str, done: int, total: int) -> None:
        record_progress(stage, done, total)
        now = time.monotonic()
        if stage != self._stage or done == total > 0 or now - self._last >= _SECONDS_BETWEEN_LINES:
            self._stage, self._last = stage, now
            count = f" {done:,}/{total:,}" if total else ""
            click.echo(f"[{now - self._started:6.1f} s] {printable(stage)}{count}", err=True)
