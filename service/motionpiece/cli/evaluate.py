"""`motionpiece evaluate`."""

from __future__ import annotations

from typing import Any

import click

import motionpiece
from motionpiece import shell
from motionpiece.cli.console import print_json, progress, show
from motionpiece.cli.options import (
    datasets_argument,
    executor_options,
    json_option,
    overwrite_option,
    selection_options,
    stride_option,
)
from motionpiece.loss.device import DEVICES
from motionpiece.storage import Location


@click.command()
@datasets_argument
@click.option(
    "-t",
    "--tokenizer",
    "tokenizers",
    metavar="FILE",
    multiple=True,
    required=True,
    help="A tokenizer.json. Repeat it to compare several.",
)
@click.option("--report", metavar="FILE", help="Write a self-contained HTML page.")
@overwrite_option
@json_option
@click.option(
    "--budget",
    type=click.IntRange(min=0),
    metavar="TOKENS",
    help="Report the share of chunks that are longer than this.",
)
@click.option("--include-seen", is_flag=True, help="Score the episodes that a fit saw too.")
@stride_option
@click.option(
    "--probe/--no-probe",
    default=True,
    show_default=True,
    help="Train a small transformer on the tokens, to see how learnable they are.",
)
@click.option(
    "--probe-steps",
    type=click.IntRange(min=1),
    help="Its training steps. The default depends on the amount of data.",
)
@click.option(
    "--device",
    type=click.Choice(DEVICES),
    default="auto",
    show_default=True,
    help="Where the probe trains. cuda without a GPU is an error.",
)
@selection_options
@executor_options
def evaluate(
    datasets: tuple[Location, ...],
    tokenizers: tuple[str, ...],
    as_json: bool,
    **flags: Any,
) -> None:
    """Measure how faithful, short and learnable a tokenizer's tokens are.

    It scores the episodes that the fit did not see, or says first that it could not.
    """
    from motionpiece.evaluation import summary_rows

    with progress() as observe:
        found = motionpiece.evaluate(tokenizers, datasets, observe=observe, **flags)
    if as_json:
        print_json(found.to_json())
    else:
        click.echo(shell.printable(found.headline))
        for result in found.tokenizers:
            click.echo()
            show(summary_rows(found, result))
    if flags["report"] is not None:
        click.echo(f"Wrote {shell.printable(Location.of(flags['report']))}", err=True)
