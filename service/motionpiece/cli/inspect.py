"""motionpiece inspect"""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from motionpiece.cli import console, options, summary

if TYPE_CHECKING:
    from motionpiece.datasets import Description, Selection


@click.command()
@options.datasets_argument
@options.selection_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def inspect(datasets: tuple[str, ...], selection: Selection, as_json: bool) -> None:
    """Show what datasets hold, and a fit command to start from."""
    from motionpiece.datasets import describe, open_datasets, suggest_fit

    found = [describe(dataset) for dataset in open_datasets(datasets, selection)]
    if as_json:
        click.echo(json.dumps([{**asdict(d), "fit": suggest_fit(d)} for d in found], indent=1))
        return
    for description in found:
        _show(description)
        console.show([(), ("To start from (the kinds are guesses, so check them):",)])
        console.show([(f"  {suggest_fit(description)}",), ()])


def _show(found: Description) -> None:
    rate = "not stated" if found.fps is None else f"{found.fps:g} Hz"
    if found.estimated_fps is not None:
        rate += f" (the timestamps give {found.estimated_fps:.3g} Hz)"
    lengths = f"{found.shortest_episode:,} to {found.longest_episode:,} frames"
    console.show(
        [
            ("dataset", found.location),
            ("layout", found.layout),
            ("episodes", f"{found.episodes:,} ({lengths})"),
            ("frames", f"{found.frames:,}"),
            ("rate", rate),
            *(("metadata", text) for text in found.disagreements),
            *(("warning", text) for text in found.warnings),
            *summary.skipped_rows(found.skipped),
            (),
        ]
    )
    table = [("column", "likely kind", "lowest", "1%", "99%", "highest")]
    for column in found.columns:
        lowest, q01, q99, highest = (
            f"{value:.4g}" for value in (column.minimum, column.q01, column.q99, column.maximum)
        )
        table.append((column.name, column.kind, lowest, q01, q99, highest))
    console.show(table)
    rows = [
        (
            "rotation",
            f"{one.columns[0]} to {one.columns[-1]}",
            f"{one.kind}, {'delta' if one.delta else 'absolute'}",
            *([f"({one.guess})"] if one.guess else []),
        )
        for one in found.rotations
    ]
    console.show([(), *rows] if rows else [])
