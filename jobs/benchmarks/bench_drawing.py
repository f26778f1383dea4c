"""What it costs in tokens to learn merges from drawn chunks, and not from all.

Each DATASET:HORIZON is enlarged with variants of its training episodes. Tokens are counted on the
real episodes that are held out.
"""

from __future__ import annotations

from collections.abc import Sequence

import click
import numpy as np
from benchlib.corpus import TOLERANCE, load_split, normalizing, read_episodes, variants

from motionpiece import Tokenizer
from motionpiece.cli import main
from motionpiece.fit.options import DEFAULT_MAX_CHUNKS


@click.command(help=__doc__)
@click.argument("datasets", nargs=-1, required=True)
@click.option(
    "--chunks", default=4 * DEFAULT_MAX_CHUNKS, show_default=True, help="Enlarge to this."
)
@click.option("--drawn", default=[DEFAULT_MAX_CHUNKS], multiple=True, show_default=True)
def bench(datasets: Sequence[str], chunks: int, drawn: Sequence[int]) -> None:
    print("| Dataset | Chunks | All |" + "".join(f" {count:,} drawn |" for count in drawn))
    print("|---|--:|--:|" + "--:|" * len(drawn))
    for argument in datasets:
        split = load_split(argument, stride=1)
        _, episodes = read_episodes(argument.rpartition(":")[0])
        real = [episode for place, episode in enumerate(episodes) if place % 5 != 4]
        real, frames = list(map(normalizing(real), real)), sum(map(len, real))
        times = -(-chunks // frames)
        starts = np.cumsum(list(map(len, real)))[:-1]
        train = [episode for turn in variants(real, times) for episode in np.split(turn, starts)]
        census, *others = (
            len(tokenizer.encode_flat(split.held)[0]) / len(split.held)
            for most in (frames * times, *drawn)
            for tokenizer in [Tokenizer.fit(train, split.horizon, TOLERANCE, max_chunks=most)]
        )
        cells = "".join(f" {count:.2f} ({count / census - 1:+.2%}) |" for count in others)
        print(f"| {split.name} | {frames * times:,} | {census:.2f} |{cells}", flush=True)


if __name__ == "__main__":
    main(command=bench)
