"""motionpiece fit"""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from motionpiece.cli import console, options, summary
from motionpiece.fit.budget import covering_length
from motionpiece.fit.options import OPTIONS, FitRequest
from motionpiece.storage import Location

if TYPE_CHECKING:
    from motionpiece.datasets import Selection
    from motionpiece.fitting import FitResult


def _tolerance(context: Any, option: Any, values: Sequence[str]) -> Any:
    """One amount, a comma-separated list, or PATTERN=AMOUNT pairs over a bare default."""
    bare = [value for value in values if "=" not in value]
    pairs = [value.rsplit("=", 1) for value in values if "=" in value]
    if len(bare) > 1 or (pairs and bare and "," in bare[0]):
        raise click.BadParameter("give one default, and PATTERN=AMOUNT for the exceptions")
    if not pairs:
        return bare[0].split(",") if bare and "," in bare[0] else (bare or ["2%"])[0]
    return dict([("*", amount) for amount in bare] + [(name, amount) for name, amount in pairs])


def _angles(context: Any, option: Any, values: Sequence[str]) -> Any:
    pairs = [value.rsplit("=", 1) if "=" in value else [value, math.tau] for value in values]
    return {pair[0]: pair[1] for pair in pairs}


def request_options(command: options.Command) -> options.Command:
    """Adds an option for each field of a FitRequest."""
    parsers = {"tolerance": _tolerance, "angles": _angles}
    for name, option in reversed(OPTIONS.items()):
        settings: dict[str, Any]
        if option.metavar:
            settings = {"multiple": True, "metavar": option.metavar, "callback": parsers.get(name)}
        else:
            default = getattr(FitRequest, name)
            allowed = (
                click.Choice(option.choices)
                if option.choices
                else option.type or click.IntRange(1, option.highest)
            )
            settings = {"type": allowed, "default": default, "show_default": default is not None}
        command = click.option(option.flag, name, help=option.help, **settings)(command)
    return command


weight_option = click.option(
    "--weight",
    "weights",
    multiple=True,
    metavar="DATASET=W|equal",
    help="Count a dataset's chunks W times. 'equal' gives each dataset the same share.",
)


@click.command()
@options.datasets_argument
@click.option("-o", "--output", required=True, help="The tokenizer file to write.")
@request_options
@weight_option
@options.selection_options
@options.executor_options
@click.option("--shards", type=click.IntRange(min=1), help="[default: one per CPU]")
@click.option("--checkpoint", help="Where to keep progress. [default: OUTPUT.checkpoint]")
@click.option(
    "--overwrite",
    is_flag=True,
    help="Start again, whatever the checkpoint holds, and replace the output. A different "
    "tokenizer that was there is kept beside it.",
)
@click.option(
    "--memory-gb",
    type=click.FloatRange(min=0, min_open=True),
    help="The memory that the fit may assume. [default: all there is]",
)
@options.json_option
def fit(
    datasets: tuple[str, ...],
    output: str,
    weights: tuple[str, ...],
    selection: Selection,
    address: str | None,
    threads: int,
    shards: int | None,
    checkpoint: str | None,
    overwrite: bool,
    memory_gb: float | None,
    as_json: bool,
    **request: Any,
) -> None:
    """Learn a tokenizer from datasets.

    Run again after an interruption, it continues from its checkpoint.
    """
    from motionpiece.fitting import fit_datasets

    started = time.monotonic()
    with console.progress() as observe:
        result = fit_datasets(
            datasets,
            output,
            FitRequest(**request),
            address=address,
            threads=threads,
            selection=replace(selection, weights=weights),
            shards=shards,
            checkpoint=checkpoint,
            overwrite=overwrite,
            memory=memory_gb and memory_gb * 1e9,
            observe=observe,
        )
    seconds = time.monotonic() - started
    if as_json:
        console.print_json(fit_json(result, output, seconds))
    else:
        console.show(fit_rows(result, output, seconds, request["max_tokens"]))


def fit_json(result: FitResult, output: str | Location, seconds: float) -> dict[str, Any]:
    tokenizer, lengths = result.tokenizer, result.fitted.lengths
    return {
        "output": str(Location.of(output)),
        **summary.tokenizer_json(tokenizer),
        "chunks": result.chunks,
        "drawn_chunks": lengths.total,
        "shards": result.shards,
        "tokens_per_chunk": lengths.values @ lengths.counts / lengths.total,
        "p99": covering_length(lengths, 990),
        "p999": covering_length(lengths),
        "longest": lengths.values[-1],
        "tolerance_scale": result.fitted.scale,
        "largest_errors": summary.errors_json(tokenizer, result.fitted.sample_errors),
        "resumed_merges": result.resumed_merges,
        "skipped": result.skipped,
        "seconds": seconds,
    }


def fit_rows(
    result: FitResult, output: str | Location, seconds: float, max_tokens: int | None = None
) -> list[Sequence[str]]:
    tokenizer, facts = result.tokenizer, fit_json(result, output, seconds)
    tail = f"99th percentile {facts['p99']}, longest {facts['longest']}"
    error = summary.largest_error(tokenizer, result.fitted.sample_errors)
    rows: list[Sequence[str]] = [
        *summary.column_rows(tokenizer),
        (),
        ("wrote", f"{facts['output']} (horizon {tokenizer.horizon}, {tokenizer.vocab_size:,} ids)"),
        ("chunks", f"{facts['chunks']:,} in {result.shards} shard{'s' * (result.shards != 1)}"),
        ("tokens per chunk", f"{facts['tokens_per_chunk']:.2f} ({tail})"),
        ("largest error", f"{error} (on a sample)"),
    ]
    if facts["drawn_chunks"] < result.chunks:
        rows.append(("drawn", f"{facts['drawn_chunks']:,} chunks, for merges and token counts"))
    if max_tokens:
        found = f"99.9% of chunks take at most {facts['p999']} tokens"
        rows.append(("token budget", f"{found} at {result.fitted.scale:.3g}x the given tolerances"))
    if result.resumed_merges:
        rows.append(("resumed", f"from a checkpoint with {result.resumed_merges:,} merges"))
    return [*rows, *summary.skipped_rows(result.skipped), ("time", f"{seconds:.1f} s")]
