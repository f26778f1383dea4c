"""Strong and weak scaling of fit and encode on a Ray cluster.

The corpus is simulated, and written under OUTPUT, which every node must be able to reach. Run it
directly with --address, or through `ray job submit --working-dir jobs/benchmarks`.
"""

from __future__ import annotations

import io
import json
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import click
import numpy as np
import ray
from benchlib.fit_times import FitTimes
from matplotlib.figure import Figure

import motionpiece
from motionpiece import Tokenizer
from motionpiece.cli import main
from motionpiece.datasets import Segment, open_dataset, simulate
from motionpiece.execution import Executor, InProcess, ShardSpec, open_executor
from motionpiece.fit.options import OPTIONS
from motionpiece.fitting import FitRequest, fit_datasets
from motionpiece.storage import Location

COLUMNS, HORIZON = 8, 15
Results = dict[str, Any]
Case = tuple[int, int]  # frames, workers


@contextmanager
def only_cpus(count: int, total: int) -> Iterator[None]:
    """Reserves all but `count` of the cluster's CPUs, so that a job cannot use them."""
    groups = [ray.util.placement_group([{"CPU": 1}]) for _ in range(total - count)]
    try:
        ray.get([group.ready() for group in groups])
        yield
    finally:
        for group in groups:
            ray.util.remove_placement_group(group)


@dataclass
class Bench:
    executor: Executor
    scratch: Location
    request: FitRequest

    def corpus(self, frames: int) -> Location:
        where = self.scratch / f"corpus-{frames}"
        if not where.exists():
            files = simulate.plan_varied_motion(frames, COLUMNS)
            list(self.executor.map(partial(simulate.write_varied_file, where), files))
            simulate.write_varied_metadata(where, files)
        return where

    def fit(self, frames: int, shards: int) -> tuple[FitTimes, Tokenizer]:
        corpus, request = self.corpus(frames), self.request
        started = time.perf_counter()
        result = fit_datasets(
            [corpus],
            self.scratch / f"{frames}-{shards}.json",
            request,
            self.executor,
            shards=shards,
        )
        seconds, tokenizer = time.perf_counter() - started, result.tokenizer
        times = FitTimes.of(result.rounds, result.shards, frames, seconds, tokenizer.fingerprint)
        return times, tokenizer

    def run(self, frames: int, workers: int) -> Results:
        times, tokenizer = self.fit(frames, workers)
        corpus, out = self.corpus(frames), self.scratch / f"encoded-{frames}-{workers}"
        # This also starts the worker processes, so that start-up is not in the encode's time.
        segments = open_dataset(corpus).segments(250_000)
        with only_cpus(workers, self.executor.workers):
            busy = sum(self.executor.map(partial(bare_seconds, tokenizer), segments))
            bare = frames * workers / busy
            started = time.perf_counter()
            motionpiece.encode(corpus, tokenizer, out, address="auto")
            seconds = time.perf_counter() - started
        remove(out)  # or the next repeat would find nothing left to do
        return {"fit": asdict(times), "encode_seconds": seconds, "bare_chunks_per_second": bare}

    def fastest(self, cases: set[Case], repeats: int) -> dict[Case, Results]:
        """The cases take turns, and each keeps its fastest fit, encode and bare loop."""
        runs: dict[Case, list[Results]] = {case: [] for case in sorted(cases)}
        for _ in range(repeats):
            for case, found in runs.items():
                found.append(self.run(*case))
                print(table_row(found[-1]), flush=True)
        for frames in {frames for frames, _ in cases}:
            same = [run for case in cases if case[0] == frames for run in runs[case]]
            require_one_tokenizer({run["fit"]["fingerprint"] for run in same})
        return {
            case: {
                "fit": min((run["fit"] for run in found), key=itemgetter("seconds")),
                "encode_seconds": min(run["encode_seconds"] for run in found),
                "bare_chunks_per_second": max(run["bare_chunks_per_second"] for run in found),
            }
            for case, found in runs.items()
        }

    def round_trip(self, actors: int) -> float:
        with self.executor.shards(
            [ShardSpec(list[int], "nothing")] * actors, lambda past: []
        ) as group:
            for _ in range(200):
                group.run(list.clear)
        return float(np.median([entry.wall_seconds for entry in group.log.rounds]))


def table_row(run: Results) -> str:
    times, seconds = FitTimes(**run["fit"]), run["encode_seconds"]
    return (
        f"| {times.shards} | {times.frames:,} | {times.seconds:.1f} | {times.loading:.1f} "
        f"| {times.slowest_shards:.1f} | {times.driver:.1f} | {times.transport:.1f} "
        f"| {times.rounds} | {times.bytes_sent / 1e6:.0f} | {seconds:.1f} "
        f"| {times.frames / seconds / run['bare_chunks_per_second']:.0%} |"
    )


def bare_seconds(tokenizer: Tokenizer, segment: Segment) -> float:
    """The time of the native loop alone, on the segment's chunks once they are in memory."""
    seconds = 0.0
    for _, _, chunks in tokenizer.windowing().blocks(
        segment.read().recording(tuple(range(COLUMNS)))
    ):
        started = time.perf_counter()
        tokenizer.encode_flat(chunks)
        seconds += time.perf_counter() - started
    return seconds


def require_one_tokenizer(fingerprints: set[str]) -> None:
    if len(fingerprints) != 1:
        raise click.ClickException("the number of shards changed the tokenizer")


def plot(strong: dict[int, Results], weak: dict[int, Results]) -> bytes:
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    counts = np.array(list(strong))
    for axes, runs, ideal in ((left, strong, counts / counts[0]), (right, weak, counts**0)):
        fit = np.array([run["fit"]["seconds"] for run in runs.values()])
        encode = np.array([run["encode_seconds"] for run in runs.values()])
        axes.plot(counts, fit[0] / fit, "o-", label="fit")
        axes.plot(counts, encode[0] / encode, "o-", label="encode")
        axes.plot(counts, ideal, ":", color="gray", label="ideal")
        axes.set(xlabel="workers", xticks=counts, ylim=(0, None))
    left.set(title="Strong scaling", ylabel="speed-up")
    right.set(title="Weak scaling", ylabel="efficiency")
    left.legend()
    picture = io.BytesIO()
    figure.savefig(picture, dpi=100)
    return picture.getvalue()


def remove(folder: Location) -> None:
    for entry in folder.list():
        remove(folder / entry.name) if entry.is_dir else (folder / entry.name).delete()
    folder.delete_if_empty()


@click.command(help=__doc__)
@click.argument("output")
@click.option("--address", help="[default: the cluster of this Ray job]")
@click.option("--workers", default="1,2", show_default=True, help="The counts to run.")
@click.option("--frames", default=12_000_000, show_default=True, help="The largest corpus.")
@click.option("--fit-stride", default=2, show_default=True)
@click.option("--basis", type=click.Choice(OPTIONS["basis"].choices), help="[default: as in fit]")
@click.option("--repeats", default=1, type=click.IntRange(1), help="More, on a noisy machine.")
def bench_scale(
    output: str,
    address: str | None,
    workers: str,
    frames: int,
    fit_stride: int,
    basis: str | None,
    repeats: int,
) -> None:
    folder, counts = Location.of(output), sorted({int(count) for count in workers.split(",")})
    with open_executor(address) as executor:
        if isinstance(executor, InProcess) or counts[-1] > executor.workers:
            raise click.UsageError(
                f"this needs a Ray cluster with {counts[-1]} CPUs; see --address"
            )
        bench = Bench(
            executor,
            folder / f"scratch-{uuid.uuid4().hex}",
            FitRequest(HORIZON, stride=fit_stride, basis=basis, max_chunks=2**53),
        )
        print(
            "| Workers | Frames | Fit, s | Loading | Slowest shards | Driver | Transport | Rounds "
            "| MB sent | Encode, s | Of the bare loop |\n" + "|--:" * 11 + "|"
        )
        try:
            scaled = {count: frames * count // counts[-1] for count in counts}
            cases = {(size, count) for count in counts for size in (frames, scaled[count])}
            best = bench.fastest(cases, repeats)
            if repeats > 1:
                print(f"\nThe fastest of {repeats}:", *map(table_row, best.values()), sep="\n")
            strong = {count: best[frames, count] for count in counts}
            weak = {count: best[scaled[count], count] for count in counts}
            trips = {actors: bench.round_trip(actors) for actors in (1, 2, 4, 8)}
            print("\nAn empty round, ms:", {n: round(s * 1e3, 1) for n, s in trips.items()})
        finally:
            remove(bench.scratch)
    results = {"corpus": "simulated", "strong": strong, "weak": weak, "round_trips": trips}
    (folder / "scaling.json").write_bytes(json.dumps(results).encode())
    (folder / "scaling.png").write_bytes(plot(strong, weak))


if __name__ == "__main__":
    main(command=bench_scale)
