"""Open loop on a real dataset: how far generated chunks are from those of held-out episodes."""

from __future__ import annotations

import numpy as np
from benchlib.corpus import Array, load_split

from policybench.task import Policy

_HINT_NOISE = 0.05
_MOST_CHUNKS, _SCORED_CHUNKS = 20_000, 600
_GLITCH = 5  # a window with a larger value is left out, since a few would decide the mean error


def _observe(windows: Array, rng: np.random.Generator) -> Array:
    """The last frame before the chunk, and its velocity. The chunk's middle and last frames, under
    noise, stand in for what a camera would tell."""
    hints = windows[:, [1 + windows.shape[1] // 2, -1]].reshape(len(windows), -1)
    noisy = hints + rng.normal(size=hints.shape) * _HINT_NOISE
    return np.column_stack([windows[:, 1], windows[:, 1] - windows[:, 0], noisy])


def _thinned(windows: Array, most: int) -> Array:
    sound = windows[np.abs(windows).max(axis=(1, 2)) <= _GLITCH]
    return np.asarray(sound[:: -(-len(sound) // most)])


class OpenLoop:
    def __init__(self, where: str, horizon: int, robots: int = 1) -> None:
        """The `robots` of a mixture share the limit on the number of training chunks."""
        split, rng = load_split(f"{where}:{horizon + 2}", stride=1), np.random.default_rng(0)
        train = _thinned(split.train, _MOST_CHUNKS // robots)
        held = _thinned(split.held, _SCORED_CHUNKS)
        self.observations, self.chunks = _observe(train, rng), train[:, 2:]
        self.held_observations, self.held_chunks = _observe(held, rng), held[:, 2:]
        self.held_still = held[:, 1:2]

    def score(self, policy: Policy, seed: int) -> dict[str, float]:
        """The mean absolute error, where a column's range is 2."""
        return {"": float(np.abs(policy(self.held_observations) - self.held_chunks).mean())}
