"""The summary lines that the commands print when they finish."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from motionpiece import Tokenizer

if TYPE_CHECKING:
    from motionpiece.datasets import Skipped
    from motionpiece.pipeline.encode import FolderResult

Row = tuple[str, str]
_MOST_SKIPPED_LINES = 50


def largest_error(tokenizer: Tokenizer, errors: Sequence[float]) -> str:
    """Describes the largest error of the column that came nearest to its tolerance."""
    error, column = max(
        zip(errors, tokenizer.columns, strict=True), key=lambda pair: pair[0] / pair[1].tolerance
    )
    return f"{error:.4g} in {column.name}, whose tolerance is {column.tolerance:.4g}"


def skipped_rows(skipped: Sequence[Skipped]) -> list[Row]:
    rows = []
    for item in skipped[:_MOST_SKIPPED_LINES]:
        episode = "" if item.episode is None else f", episode {item.episode}"
        rows.append(("skipped", f"{item.file}{episode}: {item.reason}"))
    if len(skipped) > len(rows):
        rows.append(("skipped", f"and {len(skipped) - len(rows):,} more"))
    return rows


def folder_rows(
    tokenizer: Tokenizer, result: FolderResult, output: str, seconds: float
) -> list[Row]:
    from motionpiece.storage import Location

    longest = max((part.longest for part in result.parts), default=0)
    reused = f", {result.reused} already there" if result.reused else ""
    count = len(result.parts)
    return [
        ("wrote", f"{Location.of(output)} ({count} part{'s' * (count != 1)}{reused})"),
        ("chunks", f"{result.chunks:,}"),
        ("tokens per chunk", f"{result.tokens_per_chunk:.2f} (longest {longest})"),
        ("largest error", largest_error(tokenizer, result.largest_errors)),
        *skipped_rows(result.skipped),
        ("time", f"{seconds:.1f} s"),
    ]
