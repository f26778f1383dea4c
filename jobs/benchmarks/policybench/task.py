"""What the benchmark needs from a task."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from benchlib.corpus import Array

Policy = Callable[[Array], Array]
"""(B, features) observations to (B, horizon, columns) normalized actions."""


class Task(Protocol):
    observations: Array  # (examples, features)
    chunks: Array  # (examples, horizon, columns), normalized

    def score(self, policy: Policy, seed: int) -> dict[str, float]:
        """A figure for each scene of the task. The seed picks the starting states."""


def padded_chunks(episodes: Sequence[Array], horizon: int) -> Array:
    """A chunk for every frame. Past its end an episode repeats its last action."""
    ahead = np.arange(horizon)
    return np.concatenate(
        [e[np.minimum(np.arange(len(e))[:, None] + ahead, len(e) - 1)] for e in episodes]
    )
