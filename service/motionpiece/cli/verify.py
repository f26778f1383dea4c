"""motionpiece verify"""

from __future__ import annotations

import click

from motionpiece import Tokenizer
from motionpiece.cli import console, options, summary
from motionpiece.errors import FormatError
from motionpiece.storage import Location

_MOST_PROBLEM_LINES = 50


@click.command()
@click.argument("folder")
@click.argument("datasets", nargs=-1, metavar="[DATASET...]")
@click.option("-t", "--tokenizer", "tokenizer_path", help="[default: the one that FOLDER holds]")
@options.json_option
@options.executor_options
def verify(
    folder: str,
    datasets: tuple[str, ...],
    tokenizer_path: str | None,
    as_json: bool,
    address: str | None,
    threads: int,
) -> None:
    """Check the parts and counts of a folder that encode or decode wrote.

    Given the datasets, it also checks that each chunk has its row and is within tolerance.
    """
    from motionpiece.execution import open_executor
    from motionpiece.pipeline import verify_folder

    given = Tokenizer.load(tokenizer_path) if tokenizer_path else None
    with open_executor(address, threads) as executor, console.progress() as observe:
        verdict = verify_folder(folder, executor, datasets, tokenizer=given, observe=observe)
    location, problems = Location.of(folder), verdict.problems
    tokenizer, errors = verdict.tokenizer, verdict.largest_errors
    if as_json:
        by_column = summary.errors_json(tokenizer, errors) if tokenizer and errors else None
        console.print_json(
            {
                "folder": str(location),
                "ok": not problems,
                "parts": verdict.parts,
                "chunks": verdict.chunks,
                "largest_errors": by_column,
                "problems": problems,
            }
        )
    elif verdict.parts:
        bound = summary.largest_error(tokenizer, errors) if tokenizer and errors else "not measured"
        console.show(
            [
                ("damaged" if problems else "sound", location),
                ("parts", f"{verdict.parts:,}"),
                ("chunks", f"{verdict.chunks:,}"),
                ("largest error", bound if datasets else f"{bound}: no dataset was given"),
                *(("problem", problem) for problem in problems[:_MOST_PROBLEM_LINES]),
            ]
        )
    if problems:
        others = f" (and {len(problems) - 1:,} more)" if problems[1:] else ""
        raise FormatError(problems[0] + others)
