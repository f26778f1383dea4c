"""motionpiece encode and motionpiece decode"""

from __future__ import annotations

import time
from typing import Any

import click

from motionpiece import Tokenizer
from motionpiece.cli import console, options, summary
from motionpiece.outputs import Guard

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
@click.option("--format", "file_format", type=_FORMATS, default="parquet", show_default=True)
@click.option("--part-rows", type=int, help="The most rows in a file, unless an episode is longer.")
@_overwrite
@options.json_option
@options.selection_options
@options.executor_options
def encode(
    datasets: tuple[str, ...],
    tokenizer_path: str,
    output: str,
    as_json: bool,
    address: str | None,
    threads: int,
    **settings: Any,
) -> None:
    """Write one row of tokens for each chunk of the datasets.

    Run again, it does only the parts that are missing or damaged.
    """
    from motionpiece.execution import open_executor
    from motionpiece.pipeline import encode_datasets

    started, tokenizer = time.monotonic(), Tokenizer.load(tokenizer_path)
    Guard(files=[tokenizer_path]).folder(output)
    with open_executor(address, threads) as executor, console.progress() as observe:
        result = encode_datasets(datasets, tokenizer, output, executor, observe=observe, **settings)
    _show(as_json, tokenizer, result, output, time.monotonic() - started)


@click.command()
@click.argument("encoded")
@options.tokenizer_option
@_output
@click.option("--format", "file_format", type=_FORMATS, help="[default: that of ENCODED]")
@_overwrite
@options.json_option
@options.executor_options
def decode(
    encoded: str,
    tokenizer_path: str,
    output: str,
    as_json: bool,
    address: str | None,
    threads: int,
    **settings: Any,
) -> None:
    """Turn a folder that encode wrote back into chunks of actions."""
    from motionpiece.execution import open_executor
    from motionpiece.pipeline import decode_folder

    started, tokenizer = time.monotonic(), Tokenizer.load(tokenizer_path)
    Guard(files=[tokenizer_path]).folder(output)
    with open_executor(address, threads) as executor, console.progress() as observe:
        result = decode_folder(encoded, tokenizer, output, executor, observe=observe, **settings)
    _show(as_json, tokenizer, result, output, time.monotonic() - started)


def _show(as_json: bool, *outcome: Any) -> None:
    if as_json:
        console.print_json(summary.folder_json(*outcome))
    else:
        console.show(summary.folder_rows(*outcome))
