"""`motionpiece evaluate`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from motionpiece import outputs, shell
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

if TYPE_CHECKING:
    from motionpiece.datasets import Selection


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
    datasets: tuple[str, ...],
    tokenizers: tuple[str, ...],
    report: str | None,
    overwrite: bool,
    as_json: bool,
    budget: int | None,
    stride: int,
    probe: bool,
    probe_steps: int | None,
    device: str,
    selection: Selection,
    address: str | None,
    threads: int,
) -> None:
    """Measure how faithful, short and learnable a tokenizer's tokens are."""
    from motionpiece import Tokenizer, evaluation
    from motionpiece.evaluation.formatting import short_names
    from motionpiece.execution import open_executor

    files = list(dict.fromkeys(map(Location.of, tokenizers)))
    if report is not None:
        guard = outputs.Guard(datasets=datasets, files=files, overwrite=overwrite)
        guard.file(report, outputs.REPORT)
    loaded = dict(zip(short_names(files), map(Tokenizer.load, files), strict=True))
    with open_executor(address, threads) as executor, progress() as observe:
        found = evaluation.evaluate(
            loaded,
            datasets,
            selection,
            executor,
            stride=stride,
            budget=budget,
            probe=probe,
            probe_steps=probe_steps,
            device=device,
            observe=observe,
        )

    # The figures come first, so that a report that cannot be written does not lose them.
    if as_json:
        print_json(found.to_json())
    else:
        for number, result in enumerate(found.tokenizers):
            if number:
                click.echo()
            show(evaluation.summary_rows(found, result))
    if report is not None:
        evaluation.write_report(found, report)
        click.echo(f"Wrote {shell.printable(Location.of(report))}", err=True)
