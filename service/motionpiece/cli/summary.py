"""What the commands print when they finish, as lines and for --json."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from motionpiece import Tokenizer
from motionpiece.storage import Location

if TYPE_CHECKING:
    from motionpiece.datasets import Skipped
    from motionpiece.encoded.encode import FolderResult

Row = tuple[str, str]
_MOST_SKIPPED_LINES = 50


def column_rows(tokenizer: Tokenizer) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [("column", "coded as", "tolerance", "envelope")]
    for column, low, high in zip(tokenizer.columns, *tokenizer.envelope, strict=True):
        scheme = ", ".join([column.scheme, *column.labels])
        rows.append((column.name, scheme, f"{column.tolerance:.4g}", f"{low:.4g} to {high:.4g}"))
    return rows


def tokenizer_json(tokenizer: Tokenizer) -> dict[str, Any]:
    return {
        "fingerprint": tokenizer.fingerprint,
        "format_version": tokenizer._model.content()["format_version"],
        "basis": tokenizer.basis,
        "horizon": tokenizer.horizon,
        "fps": tokenizer.fps,
        "vocab_size": tokenizer.vocab_size,
        "relative_to": tokenizer.state_columns,
        "columns": [
            {
                "name": column.name,
                "scheme": column.scheme,
                "kinds": column.labels,
                "tolerance": column.tolerance,
                "envelope": ends,
            }
            for column, ends in zip(tokenizer.columns, tokenizer.envelope.T.tolist(), strict=True)
        ],
    }


def errors_json(tokenizer: Tokenizer, errors: Sequence[float]) -> dict[str, float]:
    return dict(zip(tokenizer.column_names, errors, strict=True))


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
    tokenizer: Tokenizer, result: FolderResult, output: str | Location, seconds: float
) -> list[Row]:
    longest = max((part.longest for part in result.parts), default=0)
    reused = f", {result.reused} already there" if result.reused else ""
    count = len(result.parts)
    gaps = f"{result.gaps:,}, where frames were dropped; no chunk crosses one"
    return [
        ("wrote", f"{Location.of(output)} ({count} part{'s' * (count != 1)}{reused})"),
        ("chunks", f"{result.chunks:,}"),
        ("tokens per chunk", f"{result.tokens_per_chunk:.2f} (longest {longest})"),
        ("largest error", largest_error(tokenizer, result.largest_errors)),
        *([("gaps", gaps)] if result.gaps else []),
        *skipped_rows(result.skipped),
        ("time", f"{seconds:.1f} s"),
    ]


def folder_json(
    tokenizer: Tokenizer, result: FolderResult, output: str | Location, seconds: float
) -> dict[str, Any]:
    return {
        "output": str(Location.of(output)),
        "parts": len(result.parts),
        "reused_parts": result.reused,
        "chunks": result.chunks,
        "tokens_per_chunk": result.tokens_per_chunk,
        "longest": max((part.longest for part in result.parts), default=0),
        "largest_errors": errors_json(tokenizer, result.largest_errors),
        "gaps": result.gaps,
        "skipped": result.skipped,
        "seconds": seconds,
    }
