"""Fit, encode and evaluate in one job.

ray job submit --working-dir jobs -- python pipeline.py DATASET... -o FOLDER [options of fit]
"""

from __future__ import annotations

import io
import json
from contextlib import redirect_stdout
from typing import Any

import click

from motionpiece import outputs
from motionpiece.cli import console, main
from motionpiece.cli.encode import encode
from motionpiece.cli.evaluate import evaluate
from motionpiece.cli.fit import fit
from motionpiece.execution import open_executor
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
    guard = outputs.Guard(
        datasets=given["datasets"], files=[given["vocabulary"]], overwrite=given["overwrite"]
    )
    tokenizer = guard.file(folder / "tokenizer.json", outputs.TOKENIZER)
    tokens = guard.folder(folder / "tokens")
    report = guard.file(folder / "report.html", outputs.REPORT)
    steps: dict[click.Command, dict[str, Any]] = {
        fit: {"output": tokenizer},
        encode: {"tokenizer_path": tokenizer, "output": tokens},
        evaluate: {"tokenizers": [tokenizer], "report": report},
    }
    results = {}
    with open_executor(given["address"]):  # the three steps share this connection
        for command, files in steps.items():
            if given["as_json"]:
                with redirect_stdout(io.StringIO()) as printed:
                    run(command, **files)
                results[command.name] = json.loads(printed.getvalue())
            else:
                run(command, **files)
    if given["as_json"]:
        console.print_json(results)


if __name__ == "__main__":
    main(command=pipeline)
