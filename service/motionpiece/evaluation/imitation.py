"""How far from held-out chunks are those that the probe generates?

The probe is told where a chunk starts and, under noise, where it is halfway and at its end. Those
stand in for a robot's state and for what a camera would tell of its goal.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from motionpiece.loss.problem import Array
from motionpiece.probe.corpus import Rows
from motionpiece.probe.policy import Follower, Policy
from motionpiece.quantize.arrays import Floats
from motionpiece.quantize.kinds import Kind

WAYPOINTS = 9  # evenly spaced frames, which is all that is kept of a chunk
_NOISE = 0.025  # of a column's range
_MOST_STEPS, _FEWEST_STEPS, _EPOCHS = 600, 100, 8
# Wide robots have long rows. These keep the work about level, whatever the tokenizer.
_COLUMNS_PER_BATCH, _COLUMNS_GENERATED = 144, 1200


_FARTHEST = 100  # ranges; one generated far value would otherwise be the whole figure


def waypoints(kinds: Sequence[Kind], chunks: Floats) -> Array:
    """(chunks, WAYPOINTS, columns): where each column's path is."""
    frames = np.linspace(0, chunks.shape[1] - 1, WAYPOINTS).round().astype(int)
    paths = [kind.path(chunks[..., place])[:, frames] for place, kind in enumerate(kinds)]
    return np.stack(paths, axis=-1)


@dataclass(frozen=True)
class Imitation:
    """Waypoints are NaN in the columns that a chunk's robot lacks."""

    kinds: Sequence[Kind]
    training: Array  # waypoints
    held_out: Array

    @property
    def generated(self) -> Array:
        """Which of the held-out chunks are generated."""
        count = min(len(self.held_out), 256, max(16, _COLUMNS_GENERATED // self._width))
        return np.arange(count) * len(self.held_out) // count

    @property
    def _width(self) -> int:
        return int(np.isfinite(self.training[:, 0]).sum(axis=1).max())

    def error(
        self,
        rows: Rows,
        vocab_size: int,
        followers: Sequence[Follower],
        decode: Callable[[list[list[int]]], Array],
        device: str = "cpu",
        steps: int | None = None,
        seed: int = 0,
        progress: Callable[[int, int], object] | None = None,
    ) -> float:
        """The mean absolute error, as a share of each column's range.

        `rows` are the training chunks' tokens. `followers` and `decode`, which returns waypoints,
        are for the chunks that `generated` names.
        """
        wanted, rng = self.held_out[self.generated], np.random.default_rng(seed)
        middle, extent = self._scales()

        def observe(points: Array) -> Array:
            first, halfway, last = ((points - middle) / extent).swapaxes(0, 1)[:: WAYPOINTS // 2]
            ahead = [goal + rng.normal(0, _NOISE, goal.shape) for goal in (halfway, last)]
            features = [first, *ahead, *(2 * (goal - first) for goal in ahead)]
            return np.nan_to_num(4 * np.hstack(features)).astype(np.float32)

        batch = int(np.clip(_COLUMNS_PER_BATCH // self._width, 4, 48))
        steps = steps or int(np.clip(_EPOCHS * len(rows) // batch, _FEWEST_STEPS, _MOST_STEPS))
        policy = Policy(rows, observe(self.training), vocab_size, device, seed)
        policy.train(steps, batch, progress)
        misses = decode(policy.generate(observe(wanted), followers)) - wanted
        for place, kind in enumerate(self.kinds):
            misses[..., place] = kind.shortest(misses[..., place])
        shares = np.minimum(np.abs(misses) / extent, _FARTHEST)
        return float(np.nansum(shares) / max(1, np.isfinite(shares).sum()))

    def _scales(self) -> tuple[Array, Array]:
        """Each column's middle and range; NaN, which leaves it out, if it never moves."""
        ends = np.full((2, len(self.kinds)), np.nan)
        for place in range(len(self.kinds)):
            values = np.concatenate([self.training[..., place], self.held_out[..., place]])
            values = values[np.isfinite(values)]
            for percents in ([0, 100], [1, 99]) if len(values) else ():
                low, high = np.percentile(values, percents)
                ends[:, place] = (low, high) if low < high else ends[:, place]
        if np.isnan(ends).all():
            ends[:] = [[-0.5], [0.5]]
        return ends.mean(axis=0), ends[1] - ends[0]
