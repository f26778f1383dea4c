"""Numbers as the summary and the report write them."""

from __future__ import annotations


def amount(value: float) -> str:
    """Three significant digits, or all that come before the point."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value + 0.0:.3g}"


def percent(share: float) -> str:
    """Never "0%" for some or "100%" for nearly all."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return "99.9%"
    return f"{100 * share:.1f}".removesuffix(".0") + "%"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
