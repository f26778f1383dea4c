"""A simulation of a fit on many workers: real shards run in turn, each timed in every round.

The critical path is the CPU time of all the driver's threads, plus that of each round's slowest
shard. It leaves out start-up and bandwidth. Each --round-trip adds a column that projects the
efficiency when every round waits so much longer; `check_multi_node.py` measures such a wait.
Each DATASET is its own robot.
"""

from __future__ import annotations

import tempfile
import time
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import click
from benchlib.corpus import BASES, read_episodes, write_enlarged

from motionpiece.cells.shards import RoundLog, Shard, Shards
from motionpiece.cli import main
from motionpiece.datasets import Selection
from motionpiece.execution import InProcess, ShardSpec
from motionpiece.execution.executor import ToRepeat
from motionpiece.fit.options import DEFAULT_BASIS
from motionpiece.fitting import FitRequest, FitResult, fit_datasets


class InTurn(Shards[Shard]):
    def __init__(self, shards: Sequence[Shard]) -> None:
        self._shards, self.log = shards, RoundLog()

    def call(self, method: str, *args: Any) -> list[Any]:
        started, timed = time.perf_counter(), []
        for shard in self._shards:
            before = time.process_time()
            timed.append((getattr(shard, method)(*args), time.process_time() - before))
        return self.log.record(method, started, timed)


class Simulated(InProcess):
    def shards(
        self, specs: Sequence[ShardSpec[Shard]], to_repeat: ToRepeat
    ) -> AbstractContextManager[Shards[Shard]]:
        return nullcontext(InTurn([spec.make() for spec in specs]))


def enlarged(where: str, times: int, scratch: Path) -> Path:
    name, episodes = read_episodes(where)
    write_enlarged(scratch / name, episodes, times)
    return scratch / name


def simulate(
    folders: Sequence[Path], request: FitRequest, shards: int
) -> tuple[FitResult, float, float, float]:
    """Also the seconds of all shards, of each round's slowest, and of the driver."""
    robots = Selection(robots=tuple(f"{f.name}=robot{n}" for n, f in enumerate(folders)))
    started, output = time.process_time(), folders[0].with_name("t.json")
    result = fit_datasets(
        map(str, folders), output, request, Simulated(), selection=robots, shards=shards
    )
    work = sum(entry.total_seconds for entry in result.rounds)
    slowest = sum(entry.slowest_seconds for entry in result.rounds)
    return result, work, slowest, time.process_time() - started - work


@click.command(help=__doc__)
@click.argument("datasets", nargs=-1, required=True, metavar="DATASET...")
@click.option("--shards", default=64, show_default=True)
@click.option("--times", default=[1], multiple=True, help="Enlarge the data so many times.")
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
@click.option("--basis", type=click.Choice(BASES), default=DEFAULT_BASIS, show_default=True)
def bench(
    datasets: tuple[str, ...],
    shards: int,
    times: tuple[int, ...],
    round_trips: tuple[float, ...],
    horizon: int,
    vocab_size: int,
    basis: str,
) -> None:
    warnings.simplefilter("ignore")
    request = FitRequest(horizon, vocab_size=vocab_size, basis=basis, max_chunks=2**53)
    print(
        "| Chunks | Rounds | One shard, s | Mean shard, s | Slowest shards, s | Driver, s "
        "| MB sent | Balance | Efficiency |"
        + "".join(f" Projected at {trip:g} ms |" for trip in round_trips)
        + f"\n{'|--:' * (9 + len(round_trips))}|"
    )
    for factor in times:
        with tempfile.TemporaryDirectory() as scratch:
            folders = [enlarged(where, factor, Path(scratch)) for where in datasets]
            one, alone, _, its_driver = simulate(folders, request, 1)
            many, work, slowest, driver = simulate(folders, request, shards)
        if one.tokenizer.fingerprint != many.tokenizer.fingerprint:
            raise click.ClickException("the number of shards changed the tokenizer")
        sent, mean = sum(entry.reply_bytes for entry in many.rounds) / 1e6, work / many.shards
        ideal = (alone + its_driver) / many.shards
        paths = [slowest + driver + len(many.rounds) * trip / 1e3 for trip in (0, *round_trips)]
        print(
            f"| {many.fitted.lengths.total:,} | {len(many.rounds)} | {alone + its_driver:.1f} "
            f"| {mean:.2f} | {slowest:.2f} | {driver:.2f} | {sent:.0f} | {mean / slowest:.0%} |"
            + "".join(f" {ideal / path:.0%} |" for path in paths),
            flush=True,
        )


if __name__ == "__main__":
    main(command=bench)
