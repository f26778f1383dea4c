"""A simulation of a fit on many workers: real tasks and shards run in turn, and each is timed.

The critical path is the driver's CPU time, plus that of the busiest worker in each step of the scan
and of the slowest shard in each round. All that would cross a network is pickled and counted. It
leaves out start-up, Ray's own work and bandwidth. Each --round-trip adds a column that projects the
efficiency when every round waits so much longer; `check_multi_node.py` measures such a wait.
Each DATASET is its own robot.
"""

from __future__ import annotations

import heapq
import pickle
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import click
from benchlib.corpus import read_episodes, write_enlarged

from motionpiece.cells.shards import RoundLog, Shard, Shards
from motionpiece.cli import main
from motionpiece.datasets import Selection
from motionpiece.execution import InProcess, ShardSpec
from motionpiece.execution.executor import Item, Result, ToRepeat
from motionpiece.fitting import FitRequest, fit_datasets


class Simulated(InProcess):
    """Workers that take turns on this thread."""

    def __init__(self, workers: int) -> None:
        super().__init__()
        self.workers, self.memory = workers, self.memory * workers
        self.work = self.slowest = 0.0  # seconds of all workers, and of each step's busiest
        self.steps = self.received = 0

    def step(self, calls: Sequence[Callable[[], Any]]) -> Iterator[Any]:
        """Gives each call to the worker that is free first."""
        busy = [0.0] * self.workers
        for call in calls:
            started = time.process_time()
            reply = pickle.dumps(call(), pickle.HIGHEST_PROTOCOL)
            heapq.heapreplace(busy, busy[0] + time.process_time() - started)
            self.received += len(reply)
            yield pickle.loads(reply)
        self.work, self.slowest = self.work + sum(busy), self.slowest + max(busy)
        self.steps += 1

    def map(
        self,
        task: Callable[[Item], Result],
        items: Sequence[Item],
        label: Callable[[Item], str] = str,
        gpu: bool = False,
    ) -> Iterator[Result]:
        return self.step([partial(called, task, pickle.dumps((item,))) for item in items])

    def shards(
        self, specs: Sequence[ShardSpec[Shard]], to_repeat: ToRepeat
    ) -> AbstractContextManager[Shards[Shard]]:
        return nullcontext(InTurn(self, specs))


class InTurn(Shards[Shard]):
    def __init__(self, workers: Simulated, specs: Sequence[ShardSpec[Shard]]) -> None:
        self._workers, self._shards, self.log = workers, list[Shard](), RoundLog()
        sent = [pickle.dumps((spec.make,)) for spec in specs]
        list(workers.step([partial(called, self._open, make) for make in sent]))

    def _open(self, make: Callable[[], Shard]) -> None:
        self._shards.append(make())

    def call(self, method: str, *args: Any) -> list[Any]:
        sent = pickle.dumps(args)
        calls = [partial(called, getattr(shard, method), sent) for shard in self._shards]
        return list(self._workers.step(calls))


def called(function: Callable[..., Any], arguments: bytes) -> Any:
    return function(*pickle.loads(arguments))


def simulate(folders: Sequence[Path], request: FitRequest, workers: Simulated) -> tuple[Any, float]:
    """Returns the fit, and the driver's seconds."""
    robots = Selection(robots=tuple(f"{f.name}=robot{n}" for n, f in enumerate(folders)))
    with tempfile.TemporaryDirectory() as scratch:
        started, output = time.process_time(), Path(scratch, "t.json")
        result = fit_datasets(map(str, folders), output, request, workers, selection=robots)
        return result, time.process_time() - started - workers.work


@click.command(help=__doc__)
@click.argument("datasets", nargs=-1, required=True, metavar="DATASET...")
@click.option("--shards", default=64, show_default=True)
@click.option("--times", default=1, help="Enlarge the data so many times.")
@click.option(
    "--round-trip",
    "round_trips",
    type=click.FloatRange(0),
    multiple=True,
    metavar="MS",
    help="The measured time of an empty round.",
)
@click.option("--horizon", default=16, show_default=True)
@click.option("--vocab-size", default=4096, show_default=True)
def bench(
    datasets: tuple[str, ...],
    shards: int,
    times: int,
    round_trips: tuple[float, ...],
    horizon: int,
    vocab_size: int,
) -> None:
    warnings.simplefilter("ignore")
    request = FitRequest(horizon, vocab_size=vocab_size, max_chunks=2**53)
    with tempfile.TemporaryDirectory() as scratch:
        for name, episodes in map(read_episodes, datasets):
            write_enlarged(Path(scratch, name), episodes, times)
        folders = sorted(Path(scratch).iterdir())
        one, its_driver = simulate(folders, request, alone := Simulated(1))
        many, driver = simulate(folders, request, workers := Simulated(shards))
    if one.tokenizer.fingerprint != many.tokenizer.fingerprint:
        raise click.ClickException("the number of shards changed the tokenizer")
    serial, path = alone.work + its_driver, workers.slowest + driver
    figures = {
        "Chunks": f"{many.chunks:,}",
        "Rounds": workers.steps,
        "One worker": f"{serial:.1f} s",
        "Mean worker": f"{workers.work / shards:.2f} s",
        "Slowest workers": f"{workers.slowest:.2f} s",
        "Driver": f"{driver:.2f} s, {driver / path:.0%} of the critical path",
        "Received by the driver": f"{workers.received / 1e6:.0f} MB",
        "Efficiency": f"{serial / shards / path:.0%}",
    }
    for trip in round_trips:
        longer = path + workers.steps * trip / 1e3
        figures[f"Projected at {trip:g} ms a round"] = f"{serial / shards / longer:.0%}"
    print("| | |\n|---|--:|", *(f"| {name} | {it} |" for name, it in figures.items()), sep="\n")


if __name__ == "__main__":
    main(command=bench)
