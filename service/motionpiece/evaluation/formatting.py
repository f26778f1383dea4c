"""Numbers and names as the summary and the report write them."""

from __future__ import annotations

from collections.abc import Sequence

from motionpiece.storage import Location


def amount(value: float) -> str:
    """Three significant digits, but from 100 to a billion the whole number: 0.0123, 12,345."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value + 0.0:.3g}"


def percent(share: float) -> str:
    """A share as a percentage. Rounding never turns a few into "0%" or nearly all into "100%"."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return "99.9%"
    return f"{100 * share:.1f}".removesuffix(".0") + "%"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def short_names(files: Sequence[Location]) -> list[str]:
    """A name for each tokenizer: the shortest ending of its path that tells them all apart."""
    paths = [str(file).split("/") for file in files]
    for depth in range(1, max(map(len, paths)) + 1):
        names = ["/".join(path[-depth:]) for path in paths]
        if len(set(names)) == len(names):
            return names
    return [f"{file} ({number})" for number, file in enumerate(files, 1)]
