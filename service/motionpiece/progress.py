"""How a long job tells its caller where it is."""

from collections.abc import Callable

Observer = Callable[[str, int, int], None]
"""Hears (stage, done, total). The total is 0 where it is not known."""


def ignore(stage: str, done: int, total: int) -> None:
    """The Observer that does nothing."""
