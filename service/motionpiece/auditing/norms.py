"""What is usual in a dataset, and how far beyond that a trait must go to be reported."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from motionpiece.auditing.measures import Measures, Scale
from motionpiece.quantize.arrays import Floats

FEWEST_EPISODES = 5
"""With fewer, nothing can be called unusual for an episode."""


class Fence(NamedTuple):
    """A trait is reported from `factor` times its upper quartile over the episodes, plus `margin`.

    That limit rises, up to three times, where many episodes come close to it.
    """

    factor: float
    margin: float  # a share of the column's span, or of a usual episode's frames


FENCES = {
    "spike": Fence(2.0, 0.08),
    "jolt": Fence(1.5, 0.08),
    "shared jolt": Fence(1.5, 0.08),
    "range": Fence(2.0, 1.0),
    "roughness": Fence(2.5, 0.004),
    "tokens": Fence(1.5, 2.0),
}
FENCES_IN_FRAMES = {
    "hold": Fence(1.5, 0.1),
    "stall": Fence(1.5, 0.1),
    "pinned": Fence(2.0, 0.15),
    "cut": Fence(2.0, 0.06),
    "idle start": Fence(1.25, 0.15),
    "idle end": Fence(1.25, 0.15),
}
_FEWEST_FRAMES = 4
_LEAST_SPREAD = 0.04  # of a level, as a share of the span; a start pose can be all but exact
_COMMON, _HEADROOM, _MOST_ALLOWANCE = 0.85, 2.0, 3.0
_RESTING = 0.2  # of a usual episode's frames
_OFFSET = 2.5  # standard deviations


@dataclass(frozen=True)
class Norms:
    scale: Scale
    episodes: int  # how many were measured
    usual: dict[str, Floats]  # the median of each trait
    limits: dict[str, Floats]
    least_range: Floats  # nearly all episodes move each column at least this far
    levels: Floats  # (5, columns): the median of each of `Measures.levels`
    spreads: Floats  # (5, columns): their standard deviations, without the outliers

    @classmethod
    def of(cls, scale: Scale, sample: Sequence[Measures], episodes: int) -> Norms:
        frames, usual, limits = np.median([one.frames for one in sample]), {}, {}
        for name, (factor, margin) in (FENCES | FENCES_IN_FRAMES).items():
            if name in FENCES_IN_FRAMES:
                margin = max(margin * frames, _FEWEST_FRAMES)
            sizes = np.array([one.sizes[name] for one in sample])
            usual[name], upper = np.quantile(sizes, [0.5, 0.75], axis=0, method="lower")
            limits[name] = factor * upper + margin
            limits[name] *= _allowance(sizes / limits[name])
        levels = np.array([one.levels for one in sample])
        middle = np.median(levels, axis=0)
        # Three quarters of a normal distribution lie within 1.15 standard deviations.
        spreads = np.quantile(np.abs(levels - middle), 0.75, axis=0, method="lower") / 1.15
        ranges = [one.sizes["range"] for one in sample]
        least, rarely = np.quantile(ranges, [0.25, 0.08], axis=0, method="higher")
        # A gripper or a finger, which switches or rests at a limit, may go unused in an episode.
        rests = (usual["jolt"] > usual["range"] / 2) | (usual["pinned"] > _RESTING * frames)
        least = np.where(rests, rarely, least)
        spreads += _LEAST_SPREAD
        spreads *= _allowance(offset_scores((levels - middle) / spreads))
        return cls(scale, episodes, usual, limits, least, middle, spreads)


def offset_scores(shifts: Floats) -> Floats:
    """Scores how far the (..., 5, columns) levels, in standard deviations, are shifted together.

    Two levels that are usually exact, such as the first and the last, show it if a third agrees.
    """
    ranked = np.sort(shifts * np.sign(np.median(shifts, axis=-2, keepdims=True)), axis=-2)
    middle, second = ranked[..., 2, :], ranked[..., 3, :]
    scores: Floats = np.minimum(second, 2 * middle) / _OFFSET
    return scores


def _allowance(scores: Floats) -> float:
    """Returns how much to raise a limit that many episodes come close to, in any of its columns."""
    common = np.quantile(scores.max(axis=1), _COMMON, method="lower")
    return float(np.clip(_HEADROOM * common, 1, _MOST_ALLOWANCE))
