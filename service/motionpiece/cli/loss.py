"""`motionpiece loss`."""

from __future__ import annotations

import math

import click

from motionpiece.cli.console import print_json, progress, show
from motionpiece.cli.options import executor_options, json_option
from motionpiece.loss.device import DEVICES


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option(
    "--logits-column",
    default="logits",
    show_default=True,
    help="Holds a list of logits per row, or a sequence of such lists.",
)
@click.option(
    "--target-column",
    default="target",
    show_default=True,
    help="Holds an id, or a list of weights, for each list of logits.",
)
@click.option(
    "--ignore-index", default=-100, show_default=True, help="Targets with this id do not count."
)
@click.option(
    "--device",
    type=click.Choice(DEVICES),
    default="auto",
    show_default=True,
    help="auto uses GPUs where there are any. cuda without a GPU is an error.",
)
@json_option
@executor_options
def loss(
    files: tuple[str, ...],
    logits_column: str,
    target_column: str,
    ignore_index: int,
    device: str,
    as_json: bool,
    address: str | None,
    threads: int,
) -> None:
    """Score a model's logits, stored in Parquet or Arrow files, against their targets.

    It prints the mean loss, the perplexity and the top-1 accuracy. A target whose logit is -inf
    makes the loss infinite, and is counted as impossible. On the CPU, the result is the same to the
    last bit however the work is divided.
    """
    from motionpiece.evaluation import score_logits
    from motionpiece.execution import open_executor

    with open_executor(address, threads) as executor, progress() as observe:
        score = score_logits(
            files,
            executor,
            logits_column=logits_column,
            target_column=target_column,
            ignore_index=ignore_index,
            device=device,
            observe=observe,
        )
    if as_json:
        print_json(score.to_json())
        return
    rows = [
        ("Tokens", f"{score.tokens:,} scored, {score.ignored:,} ignored"),
        ("Loss", f"{score.loss:.6g} nats, {score.loss / math.log(2):.6g} bits per token"),
        ("Perplexity", f"{score.perplexity:.6g}"),
        ("Accuracy", f"{score.accuracy:.2%}"),
        ("Device", ", ".join(sorted(score.devices))),
    ]
    if score.impossible:
        rows.append(("Impossible", f"{score.impossible:,} targets have a probability of zero"))
    show(rows)
