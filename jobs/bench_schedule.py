"""What taking several merges per round costs in held-out tokens, against one merge per round."""

from __future__ import annotations

from dataclasses import replace

import click
from benchlib.corpus import BASES, TOLERANCE, Split, load_split

from motionpiece import Tokenizer
from motionpiece.cells.trainer import ONE_PER_ROUND, Schedule
from motionpiece.cli import main
from motionpiece.fit.from_arrays import EpisodeList
from motionpiece.fit.options import DEFAULT_BASIS, FitRequest


def held_out_tokens(split: Split, basis: str, schedule: Schedule) -> float:
    episodes = EpisodeList(split.train, None, None)
    plan = episodes.plan(FitRequest(split.horizon, TOLERANCE, stride=split.horizon, basis=basis))
    tokenizer = Tokenizer(episodes.fit(replace(plan, schedule=schedule), 1, 1).model)
    return len(tokenizer.encode_flat(split.held)[0]) / len(split.held)


@click.command(help=__doc__)
@click.argument("datasets", nargs=-1, required=True, metavar="DATASET:HORIZON...")
@click.option("--basis", type=click.Choice(BASES), default=DEFAULT_BASIS, show_default=True)
def bench(datasets: tuple[str, ...], basis: str) -> None:
    for split in (load_split(argument, stride=3) for argument in datasets):
        several, one = (held_out_tokens(split, basis, plan) for plan in (Schedule(), ONE_PER_ROUND))
        print(
            f"{split.name}: {several:.2f} against {one:.2f} ({several / one - 1:+.2%})", flush=True
        )


if __name__ == "__main__":
    main(command=bench)
