"""Columns that take only a few values, such as a gripper that is open or closed."""

from __future__ import annotations

from dataclasses import dataclass

from motionpiece.quantize.kinds.kind import Kind


@dataclass(frozen=True)
class Discrete(Kind):
    """A position whose `Column.levels` come back exactly, and any other value within tolerance.

    Users do not declare it: a fit finds it among the positions.
    """

    name, exact = "discrete", True
