"""Columns that take only a few values, such as a gripper that is open or closed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from motionpiece.quantize.arrays import Floats
from motionpiece.quantize.kinds.kind import Kind

MOST_LEVELS = 16
_FRAMES_PER_LEVEL = 4  # a short column has few distinct values without being discrete


def with_distinct(known: Floats, values: Floats) -> Floats:
    """Adds to a column's distinct values, until they are too many for a discrete one."""
    for some in (values[:: 1 + len(values) // 256], values):  # A few mostly settle it.
        if len(known) <= MOST_LEVELS:
            known = np.union1d(known, np.unique(some) + 0)[: MOST_LEVELS + 1]
    return known


def most_levels(frames: Any) -> Any:
    """How many distinct values a discrete column of so many frames may have. It takes arrays."""
    return np.clip(frames // _FRAMES_PER_LEVEL, 1, MOST_LEVELS)


@dataclass(frozen=True)
class Discrete(Kind):
    """A position whose `Column.levels` come back exactly, and any other value within tolerance.

    Users do not declare it: a fit finds it among the positions.
    """

    name, exact = "discrete", True
