"""Encoding from files to Parquet on a Ray of this machine, against FAST and an earlier release.

DATASET is enlarged with simulated variants of its episodes. Each side fits on the real ones, gets
a Ray of its own with a worker for each core, and warms that up with a small job. The sides take
turns, and each figure is the mean of a side's turns.
"""

from __future__ import annotations

import multiprocessing
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import pyarrow as pa
from benchlib import peers
from benchlib.corpus import Array, load_split, read_episodes, write_enlarged

from motionpiece.cli import main
from motionpiece.execution import open_executor

_WARM_UP_FRAMES, _FRAMES_PER_FILE, _FAST_BATCH = 500_000, 250_000, 4096


def time_ours(python: str, where: str, horizon: str, *folders: Path) -> float:
    script = Path(__file__).parent / "benchlib" / "timed_encode.py"
    command = [python, str(script), where, horizon, *map(str, folders)]
    return float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def encode_with_fast(fast: peers.Fast, low: Array, high: Array, frames: Any) -> Any:
    """A chunk for each frame. One that passes the end of its episode, or batch, holds still."""
    episode, rows = frames["episode_index"].to_numpy(), np.arange(len(frames))
    actions = np.asarray(frames["action"].combine_chunks().flatten()).reshape(len(frames), -1)
    ends = np.append(np.flatnonzero(np.diff(episode)), rows[-1])
    last = ends[np.searchsorted(ends, rows)]
    windows = np.minimum(rows[:, None] + np.arange(fast.shape[0]), last[:, None])
    chunks = (2 * (actions - low) / (high - low) - 1).astype(np.float32)[windows]
    tokens = pa.array(fast.encode(chunks), pa.list_(pa.int32()))
    return frames.drop_columns("action").append_column("tokens", tokens)


def time_fast(where: str, horizon: str, warm_up: Path, corpus: Path, output: Path) -> float:
    fast = peers.Fast(load_split(f"{where}:{horizon}", 3), scale=10)
    low, high = np.percentile(np.concatenate(read_episodes(where)[1]), [1, 99], axis=0)
    with open_executor("local"):
        import ray.data
        from ray import cloudpickle

        for module in (sys.modules[__name__], peers):  # Workers cannot import these.
            cloudpickle.register_pickle_by_value(module)  # type: ignore[no-untyped-call]

        def seconds_of(folder: Path) -> float:
            started = time.perf_counter()
            ray.data.read_parquet(str(folder)).map_batches(
                partial(encode_with_fast, fast, low, high),
                batch_size=_FAST_BATCH,
                batch_format="pyarrow",
            ).write_parquet(str(output / folder.name))
            return time.perf_counter() - started

        seconds_of(warm_up)
        return seconds_of(corpus)


def apart(work: Callable[..., float], *arguments: object) -> float:
    """Runs it in a new process, which can start a Ray of its own."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(work, arguments)


@click.command(help=__doc__)
@click.argument("dataset", metavar="DATASET:HORIZON")
@click.option("--chunks", default=5_000_000, show_default=True)
@click.option("--release", metavar="PYTHON", help="The Python that has an earlier release.")
@click.option("--turns", default=3, show_default=True)
@click.option("--fast-turns", default=1, show_default=True)
def bench(dataset: str, chunks: int, release: str | None, turns: int, fast_turns: int) -> None:
    where, _, horizon = dataset.rpartition(":")
    sides: dict[str, tuple[Callable[..., float], int]] = {
        "This checkout": (partial(time_ours, sys.executable), turns),
        "The earlier release": (partial(time_ours, str(release)), turns if release else 0),
        "FAST in `map_batches`": (partial(apart, time_fast), fast_turns),
    }
    seconds: dict[str, list[float]] = {name: [] for name, (_, count) in sides.items() if count}
    episodes = read_episodes(where)[1]
    frames = sum(map(len, episodes))
    with tempfile.TemporaryDirectory() as scratch:
        warm_up, corpus = Path(scratch, "warm-up"), Path(scratch, "corpus")
        write_enlarged(warm_up, episodes, -(-_WARM_UP_FRAMES // frames))
        times = -(-chunks // frames)
        write_enlarged(corpus, episodes, times, max(1, _FRAMES_PER_FILE // frames))
        for turn in range(max(turns, fast_turns)):
            for name in (name for name in seconds if turn < sides[name][1]):
                with tempfile.TemporaryDirectory(dir=scratch) as output:
                    timed = sides[name][0](where, horizon, warm_up, corpus, Path(output))
                seconds[name].append(timed)
    print(f"| {times * frames:,} chunks | Turns, s | Mean, s | Over ours |\n|---|--:|--:|--:|")
    for name, own in seconds.items():
        ratio = np.mean(own) / np.mean(seconds["This checkout"])
        each = ", ".join(f"{one:.1f}" for one in own)
        print(f"| {name} | {each} | {np.mean(own):.1f} | {ratio:.2f}x |")


if __name__ == "__main__":
    main(command=bench)
