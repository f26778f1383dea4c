"""motionpiece sweep"""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import click

from motionpiece import outputs
from motionpiece.cli import console, fit, options, summary
from motionpiece.fit.options import FitRequest
from motionpiece.shell import printable

if TYPE_CHECKING:
    from motionpiece.datasets import Selection
    from motionpiece.evaluation.sweeping import Sweep

_USUAL_PLOT = "sweep.png"


def _scales(context: Any, option: Any, text: str) -> list[float]:
    try:
        return [float(word) for word in text.split(",")]
    except ValueError:
        raise click.BadParameter("give factors such as 0.5,1,2") from None


@click.command()
@options.datasets_argument
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help=f"The plot: .png, .svg or .pdf. [default: {_USUAL_PLOT}; with --json, none]",
)
@click.option(
    "--scales",
    default="0.25,0.5,1,2,4",
    show_default=True,
    callback=_scales,
    help="The factors by which all tolerances are multiplied.",
)
@click.option("--fast/--no-fast", default=True, show_default=True, help="Fit FAST too.")
@fit.request_options
@fit.weight_option
@options.selection_options
@options.executor_options
@options.overwrite_option
@options.json_option
def sweep(
    datasets: tuple[str, ...],
    output: str | None,
    scales: list[float],
    fast: bool,
    weights: tuple[str, ...],
    selection: Selection,
    address: str | None,
    threads: int,
    overwrite: bool,
    as_json: bool,
    **request: Any,
) -> None:
    """Plot tokens against error over a range of tolerances, beside FAST.

    It takes fit's options. At each scale it fits about 8,000 chunks and measures on every fifth
    episode, so a fit of all the data takes somewhat fewer tokens. FAST is our rewrite, fitted to
    the same chunks in units of the tolerances, and interpolated to each of our errors.
    """
    from motionpiece.evaluation import sweep_plot, sweeping

    if not as_json:
        output = output or _USUAL_PLOT
    guard = outputs.Guard(datasets=datasets, overwrite=overwrite)
    target = None if output is None else guard.file(output, sweep_plot.PLOT)
    suffix = sweep_plot.plot_format(target.name) if target else ""

    with console.progress() as observe:
        found = sweeping.sweep(
            datasets,
            FitRequest(**request),
            selection=replace(selection, weights=weights),
            scales=scales,
            with_fast=fast,
            address=address,
            threads=threads,
            observe=observe,
        )
    console.print_json(asdict(found)) if as_json else _show(found)
    if target:
        target.write_bytes(sweep_plot.plot_bytes(found, suffix))
        click.echo(f"Wrote {printable(target)}", err=True)


def _show(found: Sweep) -> None:
    def row(label: str, field: str, form: str) -> tuple[str, ...]:
        values = (getattr(point, field) for point in found.points)
        return (label, "", *("-" if value is None else f"{value:{form}}" for value in values))

    chunks = f"{found.training_chunks:,} to fit on and {found.held_out_chunks:,} held out"
    console.show(
        [
            ("chunks", f"{chunks}, of {found.horizon} frames, at stride {found.stride}"),
            *summary.skipped_rows(found.skipped),
            (),
        ]
    )
    table = [
        ("scale", "", *(f"{point.scale:g}x" for point in found.points)),
        row("largest error, in tolerances at 1x", "largest_error", ".3g"),
        row("RMS error", "rms_error", ".3g"),
        row("tokens per chunk", "tokens_per_chunk", ".1f"),
    ]
    if found.fast:
        table.append(row("FAST, at the same largest error", "fast_at_largest_error", ".1f"))
        table.append(row("FAST, at the same RMS error", "fast_at_rms_error", ".1f"))
    table += [(), ("tokens by column", "tolerance at 1x")]
    for name, tolerance in found.tolerances.items():
        spent = (f"{point.tokens_by_column[name]:.1f}" for point in found.points)
        table.append((name, f"{tolerance:.3g}", *spent))
    console.show([*table, row("timing", "timing_tokens", ".1f")])
