"""motionpiece encode and motionpiece decode"""

from __future__ import annotations

import time
from typing import Any

import click

from motionpiece import Tokenizer
from motionpiece.cli import console, options, summary

_output = click.option("-o", "--output", required=True, help="The folder to write.")
_overwrite = click.option(
    "--overwrite", is_flag=True, help="Replace what another job of ours wrote to the folder."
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
@options.selection_options
@options.executor_options
def encode(
    datasets: tuple[str, ...],
    tokenizer_path: str,
    output: str,
    address: str | None,
    threads: int,
    **settings: Any,
) -> None:
    """Write one row of tokens for each chunk of the datasets.

    Run again after an interruption, it does only the unfinished parts.
    """
    from motionpiece.cluster import open_executor
    from motionpiece.pipeline import encode_datasets

    started, tokenizer = time.monotonic(), Tokenizer.load(tokenizer_path)
    with open_executor(address, threads) as executor, console.progress() as observe:
        result = encode_datasets(datasets, tokenizer, output, executor, observe=observe, **settings)
    console.show(summary.folder_rows(tokenizer, result, output, time.monotonic() - started))


@click.command()
@click.argument("encoded")
@options.tokenizer_option
@_output
@click.option("--format", "file_format", type=_FORMATS, help="[default: that of ENCODED]")
@_overwrite
@options.executor_options
def decode(
    encoded: str,
    tokenizer_path: str,
    output: str,
    address: str | None,
    threads: int,
    **settings: Any,
) -> None:
    """Turn a folder that encode wrote back into chunks of actions."""
    from motionpiece.cluster import open_executor
    from motionpiece.pipeline import decode_folder

    started, tokenizer = time.monotonic(), Tokenizer.load(tokenizer_path)
    with open_executor(address, threads) as executor, console.progress() as observe:
        result = decode_folder(encoded, tokenizer, output, executor, observe=observe, **settings)
    console.show(summary.folder_rows(tokenizer, result, output, time.monotonic() - started))
