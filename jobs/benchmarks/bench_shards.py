"""A simulation of a fit on many workers: real tasks and shards run in turn, and each is timed.

The critical path is the driver's CPU time, plus that of the busiest worker in each step: of the
scan, of a round, or of adding up a round's replies. All that would cross a network is pickled. It
leaves out start-up, Ray's own work and bandwidth. Each --round-trip adds a row that projects the
efficiency when every step waits so much longer; `check_multi_node.py` measures such a wait.
Each DATASET is its own robot.
"""

from __future__ import annotations

import gc
import heapq
import pickle
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import click
from benchlib.corpus import read_episodes, write_enlarged

from motionpiece.cells.shards import Add, Shard, Shards, adding_tree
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
        self.steps = self.received = self.scanned = 0

    def step(self, calls: Sequence[Callable[[], Any]]) -> list[bytes]:
        """Gives each call to the worker that is free first, and returns the pickled results."""
        busy, replies = [0.0] * self.workers, []
        for call in calls:
            started = time.process_time()
            replies.append(pickle.dumps(call(), pickle.HIGHEST_PROTOCOL))
            heapq.heapreplace(busy, busy[0] + time.process_time() - started)
        self.work, self.slowest = self.work + sum(busy), self.slowest + max(busy)
        self.steps += 1
        return replies

    def receive(self, replies: Iterable[bytes]) -> Iterator[Any]:
        for reply in replies:
            self.received += len(reply)
            yield pickle.loads(reply)

    def map(
        self,
        task: Callable[[Item], Result],
        items: Sequence[Item],
        label: Callable[[Item], str] = str,
        gpu: bool = False,
    ) -> Iterator[Result]:
        calls = [partial(called, task, pickle.dumps((item,))) for item in items]
        return self.receive(self.step(calls) if calls else ())

    def shards(
        self, specs: Sequence[ShardSpec[Shard]], to_repeat: ToRepeat
    ) -> AbstractContextManager[Shards[Shard]]:
        self.scanned = self.received
        return nullcontext(InTurn(self, specs))


class InTurn(Shards[Shard]):
    def __init__(self, workers: Simulated, specs: Sequence[ShardSpec[Shard]]) -> None:
        self._workers, self._shards = workers, list[Shard]()
        sent = [pickle.dumps((spec.make,)) for spec in specs]
        workers.step([partial(called, self._open, make) for make in sent])

    def _open(self, make: Callable[[], Shard]) -> None:
        self._shards.append(make())

    def _replies(self, method: str, args: tuple[Any, ...]) -> list[bytes]:
        sent = pickle.dumps(args)
        return self._workers.step([partial(called, getattr(s, method), sent) for s in self._shards])

    def call(self, method: str, *args: Any) -> list[Any]:
        return list(self._workers.receive(self._replies(method, args)))

    def call_and_add(self, add: Add, method: str, *args: Any) -> list[Any]:
        replies = dict(enumerate(self._replies(method, args)))
        for level in adding_tree(len(replies)):
            groups = ([replies[n] for n in (leader, *below)] for leader, below in level.items())
            sums = self._workers.step([partial(added, add, group) for group in groups])
            replies = dict(zip(level, sums, strict=True))
        return list(self._workers.receive(replies.values()))


def added(add: Add, replies: Sequence[bytes]) -> Any:
    return add(list(map(pickle.loads, replies)))


def called(function: Callable[..., Any], arguments: bytes) -> Any:
    return function(*pickle.loads(arguments))


def simulate(folders: Sequence[Path], request: FitRequest, workers: Simulated) -> tuple[Any, float]:
    """Returns the fit, and the driver's seconds."""
    robots = Selection(robots=tuple(f"{f.name}=robot{n}" for n, f in enumerate(folders)))
    with tempfile.TemporaryDirectory() as scratch:
        gc.freeze()  # A collection would charge one worker for the objects of all the libraries.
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
        "Steps that wait for a reply": workers.steps,
        "One worker": f"{serial:.1f} s",
        "Mean worker": f"{workers.work / shards:.2f} s",
        "Slowest workers": f"{workers.slowest:.2f} s",
        "Driver": f"{driver:.2f} s, {driver / path:.0%} of the critical path",
        "Received from the shards": f"{(workers.received - workers.scanned) / 1e6:.0f} MB",
        "Received from the scan": f"{workers.scanned / 1e6:.0f} MB",
        "Efficiency": f"{serial / shards / path:.0%}",
    }
    for trip in round_trips:
        longer = path + workers.steps * trip / 1e3
        figures[f"Projected at {trip:g} ms a step"] = f"{serial / shards / longer:.0%}"
    print("| | |\n|---|--:|", *(f"| {name} | {it} |" for name, it in figures.items()), sep="\n")


if __name__ == "__main__":
    main(command=bench)
