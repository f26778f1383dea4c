"""motionpiece verify"""

from __future__ import annotations

from typing import Any

import click

import motionpiece
from motionpiece.cli import console, options, summary
from motionpiece.errors import FormatError, MotionPieceError
from motionpiece.storage import Location

_MOST_PROBLEM_LINES = 50


@click.command()
@click.argument("folder")
@click.argument("datasets", nargs=-1, metavar="[DATASET...]")
@click.option("-t", "--tokenizer", "tokenizer_path", help="[default: the one that FOLDER holds]")
@options.json_option
@options.selection_options
@options.executor_options
def verify(
    folder: str,
    datasets: tuple[str, ...],
    tokenizer_path: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Check the parts and counts of a folder that encode or decode wrote.

    Given the datasets, it also checks that each chunk has its row and is within tolerance, and
    tells a folder that is out of date from one that is damaged. It reads them as encode did.

    With --json, test `ok`. `problems` lists the damage, and `changes` what is out of date. For a
    folder whose manifest holds no tokenizer, pass -t to check more than bytes and counts.
    """
    places = list(map(Location.of, datasets))
    with console.progress() as observe:
        verdict = motionpiece.verify(
            folder, places, tokenizer=tokenizer_path, observe=observe, **settings
        )
    location, problems, changes = Location.of(folder), verdict.problems, verdict.changes
    tokenizer, errors = verdict.tokenizer, verdict.largest_errors
    if as_json:
        by_column = summary.errors_json(tokenizer, errors) if tokenizer and errors else None
        console.print_json(
            {
                "folder": str(location),
                "ok": verdict.ok,
                "state": verdict.state,
                "parts": verdict.parts,
                "chunks": verdict.chunks,
                "largest_errors": by_column,
                "problems": problems,
                "changes": changes,
            }
        )
    elif verdict.parts:
        bound = summary.largest_error(tokenizer, errors) if tokenizer and errors else "not measured"
        console.show(
            [
                (verdict.state, location),
                ("parts", f"{verdict.parts:,}"),
                ("chunks", f"{verdict.chunks:,}"),
                ("largest error", bound if datasets else f"{bound}: no dataset was given"),
                *(("problem", problem) for problem in problems[:_MOST_PROBLEM_LINES]),
                *(("change", change) for change in changes[:_MOST_PROBLEM_LINES]),
            ]
        )
    if problems:
        others = f" (and {len(problems) - 1:,} more)" if problems[1:] else ""
        raise FormatError(problems[0] + others)
    if changes:
        raise MotionPieceError(f"{location} is out of date; run the command that wrote it again")
