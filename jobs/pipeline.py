"""Fit, encode and evaluate in one job.

ray job submit --working-dir jobs -- python pipeline.py DATASET... -o FOLDER [options of fit]
"""

from __future__ import annotations

from typing import Any

import click

from motionpiece.cli import main
from motionpiece.cli.encode import encode
from motionpiece.cli.evaluate import evaluate
from motionpiece.cli.fit import fit
from motionpiece.cluster import open_executor
from motionpiece.storage import Location

_OPTIONS = [
    *(option for option in fit.params if option.name != "output"),
    *(option for option in evaluate.params if option.name in ("probe", "probe_steps", "device")),
]


@click.command(params=_OPTIONS)
@click.option("-o", "--output", required=True, help="The folder to write.")
@click.pass_context
def pipeline(context: click.Context, /, output: str, **given: Any) -> None:
    """Write tokenizer.json, tokens/ and report.html for the datasets into one folder."""

    def run(command: click.Command, **files: Any) -> None:
        names = {option.name for option in command.params}
        context.invoke(command, **{name: given[name] for name in given if name in names}, **files)

    folder = Location.of(output)
    tokenizer = folder / "tokenizer.json"
    with open_executor(given["address"]):  # the three steps share this connection
        run(fit, output=tokenizer)
        run(encode, tokenizer_path=tokenizer, output=folder / "tokens")
        run(evaluate, tokenizers=[tokenizer], report=folder / "report.html")


if __name__ == "__main__":
    main(command=pipeline)
