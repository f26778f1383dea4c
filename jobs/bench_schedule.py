"""What taking several merges per round costs in held-out tokens, against one merge per round."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import click
from benchlib.corpus import BASES, TOLERANCE, Split, load_split

from motionpiece import Tokenizer
from motionpiece.cells.trainer import FEWER_ROUNDS, ONE_PER_ROUND, Schedule
from motionpiece.cli import main
from motionpiece.fit.from_arrays import EpisodeList
from motionpiece.fit.options import DEFAULT_BASIS, FitRequest

SCHEDULES = ONE_PER_ROUND, Schedule(), FEWER_ROUNDS


def held_out_tokens(split: Split, basis: str, schedule: Schedule) -> tuple[float, int]:
    """And the number of rounds of merges."""
    episodes, stages = EpisodeList(split.train, None, None), Counter[str]()
    plan = episodes.plan(FitRequest(split.horizon, TOLERANCE, stride=split.horizon, basis=basis))
    fitted = episodes.fit(
        replace(plan, schedule=schedule), 1, 1, lambda stage, *_: stages.update([stage])
    )
    tokens, _ = Tokenizer(fitted.model).encode_flat(split.held)
    return len(tokens) / len(split.held), stages["merging"]


@click.command(help=__doc__)
@click.argument("datasets", nargs=-1, required=True, metavar="DATASET:HORIZON...")
@click.option("--basis", type=click.Choice(BASES), default=DEFAULT_BASIS, show_default=True)
def bench(datasets: tuple[str, ...], basis: str) -> None:
    for split in (load_split(argument, stride=3) for argument in datasets):
        (one, _), *others = (held_out_tokens(split, basis, plan) for plan in SCHEDULES)
        shown = ", ".join(
            f"{tokens / one - 1:+.2%} in {rounds} rounds" for tokens, rounds in others
        )
        print(f"{split.name}: {one:.2f} tokens; {shown}", flush=True)


if __name__ == "__main__":
    main(command=bench)
