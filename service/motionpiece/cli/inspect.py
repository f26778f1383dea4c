"""motionpiece inspect"""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from motionpiece.cli import console, options, summary
from motionpiece.cli.stored import Stored, describe_stored
from motionpiece.quantize.rules import DEFAULT_TOLERANCE
from motionpiece.storage import Location
from motionpiece.tokenizer.comparison import compare
from motionpiece.tokenizer.tokenizer import Tokenizer

if TYPE_CHECKING:
    from motionpiece.datasets import ColumnSummary, Description, Selection

_REASONS = {"noise": " (above its noise)", "idle": " (idle: as the limb that moves)"}


@click.command()
@options.datasets_argument
@options.selection_options
@options.executor_options
@options.json_option
def inspect(
    datasets: tuple[Location, ...],
    selection: Selection,
    address: str | None,
    threads: int,
    as_json: bool,
) -> None:
    """Show what datasets hold, and a fit command to start from.

    It also describes a tokenizer's file, and a folder that encode or decode wrote. Given just two
    tokenizers, it says what differs, and whether a policy trained on the first can use the second.
    """
    from motionpiece.datasets import suggest_fit
    from motionpiece.inspecting import describe_all

    ours = {where: describe_stored(where) for where in datasets}
    stored = [one for one in ours.values() if one is not None]
    if len(datasets) == 2 and all(
        (one := ours[where]) and one.facts["type"] == "tokenizer" for where in datasets
    ):
        _show_comparison(datasets[0], datasets[1], stored, as_json)
        return
    others = [where for where in datasets if ours[where] is None]
    found = describe_all(others, selection, address, threads) if others else []
    if as_json:
        described = [{"type": "dataset", **asdict(d), "fit": suggest_fit(d)} for d in found]
        console.print_json([*(one.to_json() for one in stored), *described])
        return
    for one in stored:
        console.show([*one.rows(), ()])
    for description in found:
        _show(description)
        console.show([(), ("To start from (kinds and tolerances are guesses, so check them):",)])
        console.show([(f"  {suggest_fit(description)}",), ()])


def _show_comparison(
    first: Location, second: Location, stored: list[Stored], as_json: bool
) -> None:
    found = compare(Tokenizer.load(first), Tokenizer.load(second))
    if as_json:
        compared = {"type": "comparison", **asdict(found)}
        console.print_json([*(one.to_json() for one in stored), compared])
        return
    differences = [("differs", text) for text in found.differences]
    console.show([("A", str(first)), ("B", str(second)), *differences, (), (found.verdict,)])


def _show(found: Description) -> None:
    rate = "not stated" if found.fps is None else f"{found.fps:g} Hz, from {found.fps_source}"
    if found.estimated_fps is not None:
        rate += f" (the timestamps give {found.estimated_fps:.3g} Hz)"
    lengths = f"{found.shortest_episode:,} to {found.longest_episode:,} frames"
    if found.chunk_frames:
        chunks = found.frames // found.chunk_frames
        lengths = f"stored as {chunks:,} chunks of {found.chunk_frames} frames"
    unused = f"{', '.join(found.unused_columns)} (choose with --column)"
    console.show(
        [
            ("dataset", found.location),
            ("layout", found.layout),
            ("episodes", f"{found.episodes:,} ({lengths})"),
            ("frames", f"{found.frames:,}"),
            ("rate", rate),
            *([("not used", unused)] if found.unused_columns else []),
            *(("metadata", text) for text in found.disagreements),
            *(("warning", text) for text in found.warnings),
            *summary.skipped_rows(found.skipped),
            (),
        ]
    )
    table: list[tuple[str, ...]] = [
        ("column", "likely kind", "lowest", "1%", "99%", "highest", "noise", "tolerance")
    ]
    for column in found.columns:
        lowest, q01, q99, highest = (
            f"{value:.4g}" for value in (column.minimum, column.q01, column.q99, column.maximum)
        )
        noise = "-" if column.noise is None else f"{column.noise:.2g}"
        table.append((column.name, column.kind, lowest, q01, q99, highest, noise, _advice(column)))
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


def _advice(column: ColumnSummary) -> str:
    if column.tolerance is None:
        return "exact" if column.kind in ("discrete", "constant") else DEFAULT_TOLERANCE
    unit = {"rotation": " degrees", "delta": " on the sum"}.get(column.kind, "")
    return f"{column.tolerance:g}{unit}{_REASONS.get(column.tolerance_from or '', '')}"
