"""CPU time and peak memory of the fit command on a large corpus, in one process.

DATASET is enlarged with simulated variants of its episodes. The corpus is written to FOLDER, unless
that is there already. A billion frames of six columns take 25 GB.
"""

from __future__ import annotations

import tempfile
from functools import partial
from pathlib import Path

import click
from benchlib import commands
from benchlib.corpus import read_episodes, write_enlarged

from motionpiece.cli import main

_FRAMES_PER_FILE = 1_000_000


@click.command(help=__doc__)
@click.argument("dataset", metavar="DATASET:HORIZON")
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--frames", default=1_000_000_000, show_default=True)
def bench(dataset: str, folder: Path, frames: int) -> None:
    where, _, horizon = dataset.rpartition(":")
    episodes = read_episodes(where)[1]
    real = sum(map(len, episodes))
    times, per_file = -(-frames // real), max(1, _FRAMES_PER_FILE // real)
    if not folder.exists():
        commands.apart(partial(write_enlarged, folder, episodes, times, per_file))
    with tempfile.TemporaryDirectory() as scratch:
        cost = commands.run("fit", folder, "--horizon", horizon, "-o", Path(scratch, "t.json"))
    print(
        f"{times * real:,} frames in {times * len(episodes):,} episodes: "
        f"{cost.cpu_seconds:.0f} s of CPU time, and {cost.gigabytes:.2f} GB at the peak"
    )


if __name__ == "__main__":
    main(command=bench)
