"""motionpiece encode and motionpiece decode"""

from __future__ import annotations

import time
from typing import Any

import click

import motionpiece
from motionpiece.cli import console, options, summary

_output = click.option("-o", "--output", required=True, help="The folder to write.")
_overwrite = click.option(
    "--overwrite", is_flag=True, help="Replace what we wrote to the folder, even if damaged."
)
_FORMATS = click.Choice(["parquet", "arrow"])


@click.command()
@options.datasets_argument
@options.tokenizer_option
@_output
@options.stride_option
@click.option(
    "--keep",
    multiple=True,
    metavar="COLUMN",
    help="A stored column to carry along, as on each chunk's first frame. Repeat it for several.",
)
@click.option("--format", "file_format", type=_FORMATS, default="parquet", show_default=True)
@click.option("--part-rows", type=int, help="The most rows in a file.")
@_overwrite
@options.json_option
@options.selection_options
@options.executor_options
def encode(
    datasets: tuple[str, ...], tokenizer_path: str, output: str, as_json: bool, **settings: Any
) -> None:
    """Write one row of tokens for each chunk of the datasets.

    Run again, it writes only the parts that are missing or damaged, or whose episodes have changed.
    """
    _run(motionpiece.encode, datasets, tokenizer_path, output, as_json, settings)


@click.command()
@click.argument("encoded")
@click.option("-t", "--tokenizer", "tokenizer_path", help="[default: the one that ENCODED holds]")
@_output
@click.option("--format", "file_format", type=_FORMATS, help="[default: that of ENCODED]")
@_overwrite
@options.json_option
@options.executor_options
def decode(encoded: str, tokenizer_path: str, output: str, as_json: bool, **settings: Any) -> None:
    """Turn a folder that encode wrote back into chunks of actions."""
    _run(motionpiece.decode, encoded, tokenizer_path, output, as_json, settings)


def _run(
    job: Any, given: Any, tokenizer: str, output: str, as_json: bool, settings: dict[str, Any]
) -> None:
    started = time.monotonic()
    with console.progress() as observe:
        result = job(given, tokenizer, output, observe=observe, **settings)
    outcome = result.tokenizer, result, output, time.monotonic() - started
    if as_json:
        console.print_json(summary.folder_json(*outcome))
    else:
        console.show(summary.folder_rows(*outcome))
