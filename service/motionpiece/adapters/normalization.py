"""The normalization that a host applies to actions before it calls the tokenizer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from motionpiece.adapters.statistics import Statistics, field_of, read_features, read_names
from motionpiece.cells.arguments import whole
from motionpiece.errors import MotionPieceError
from motionpiece.storage import Location
from motionpiece.tokenizer.facts import Actions
from motionpiece.tokenizer.tokenizer import Where

MODES = {
    "mean-std": ("mean", "std"),
    "quantiles": ("q01", "q99"),
    "quantile10": ("q10", "q90"),
    "min-max": ("min", "max"),
}
_LEROBOT_EPSILON, _OPENPI_EPSILON = np.float32(1e-8), 1e-6


@dataclass(frozen=True)
class Normalization:
    """`normalized = (action - centre) / spread`, by column.

    Args:
        flipped: the columns whose normalized value has the other sign.
        inverse_spread: what the host multiplies by to restore actions, if that is not `spread`.
            LeRobot's mean-std adds its epsilon on the way in only.
        statistics: what `read` found, for `export` to check the tokenizer against.
    """

    centre: tuple[float, ...]
    spread: tuple[float, ...]
    flipped: tuple[int, ...] = ()
    inverse_spread: tuple[float, ...] = field(default=(), compare=False, repr=False)
    statistics: Statistics | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        centre, spread = np.array(self.centre, float), np.array(self.spread, float)
        if centre.ndim != 1 or centre.shape != spread.shape or not centre.size:
            raise MotionPieceError("a normalization needs one centre and one spread per column")
        if (bad := ~(np.isfinite(centre) & np.isfinite(spread) & (spread > 0))).any():
            raise MotionPieceError(
                f"column {bad.argmax()} needs a finite centre and a finite spread above 0"
            )
        object.__setattr__(self, "centre", tuple(centre.tolist()))
        object.__setattr__(self, "spread", tuple(spread.tolist()))
        flipped = {whole("a flipped column", place, 0, self.width - 1) for place in self.flipped}
        object.__setattr__(self, "flipped", tuple(sorted(flipped)))
        inverse = np.array(self.inverse_spread, float)
        if (
            inverse.shape not in ((0,), spread.shape)
            or not ((inverse > 0) & (inverse < np.inf)).all()
        ):
            raise MotionPieceError("inverse_spread needs a finite number above 0 for each column")
        object.__setattr__(self, "inverse_spread", tuple(inverse.tolist()))

    @classmethod
    def identity(cls, width: int) -> Normalization:
        return cls((0.0,) * width, (1.0,) * width)

    @classmethod
    def read(cls, path: Where, mode: str | None = None, key: str | None = None) -> Normalization:
        """From a host's statistics, with its epsilon.

        That is openpi's `norm_stats.json`, or LeRobot's `meta/stats.json` or, in v2.1,
        `meta/episodes_stats.jsonl`. The `info.json` beside those names the columns.

        Args:
            mode: one of `MODES`. The default is that of the host's FAST policy: "mean-std" for
                LeRobot, "quantiles" for openpi.
            key: the feature; by default "action" for LeRobot and "actions" for openpi.
        """
        location = Location.of(path)
        host, features = read_features(location, key)
        openpi = host == "openpi"
        modes = ("quantiles", "mean-std") if openpi else tuple(MODES)
        mode, key = mode or modes[0], key or ("actions" if openpi else "action")
        if mode not in modes:
            raise MotionPieceError(f"{host} normalizes by {', '.join(modes)}, not by {mode!r}")

        feature = field_of(features, key, f"{location}")
        for name in MODES[mode]:
            field_of(feature, name, f"{key!r} in {location}")
        try:
            found = _openpi(mode, feature) if openpi else lerobot_normalization(mode, feature)
        except (TypeError, ValueError, OverflowError) as error:
            both = " and ".join(MODES[mode])
            raise MotionPieceError(f"{location} has unusable {both}: {error}") from None
        names = () if openpi else read_names(location, key, found.width)
        statistics = Statistics(host, feature, names)
        return cls(found.centre, found.spread, (), found.inverse_spread, statistics)

    @property
    def width(self) -> int:
        return len(self.centre)

    def resized(self, width: int) -> Normalization:
        """The first `width` columns. Any that are added pass their values unchanged."""
        more = max(0, width - self.width)
        return Normalization(
            self.centre[:width] + (0.0,) * more,
            self.spread[:width] + (1.0,) * more,
            tuple(place for place in self.flipped if place < width),
            self.inverse_spread and self.inverse_spread[:width] + (1.0,) * more,
        )

    def normalize(self, actions: NDArray[Any]) -> Actions:
        normalized: Actions = (actions - self._arrays[0]) / self._arrays[1]
        return normalized

    def restore(self, normalized: NDArray[Any]) -> Actions:
        actions: Actions = normalized * self._arrays[1] + self._arrays[0]
        return actions

    @cached_property
    def _arrays(self) -> tuple[Actions, Actions]:
        """The centre and the signed spread."""
        spread = np.array(self.spread)
        spread[list(self.flipped)] *= -1
        return np.array(self.centre), spread


def lerobot_normalization(mode: str, feature: Mapping[str, Any]) -> Normalization:
    """What LeRobot makes of a feature's statistics."""
    # LeRobot works in float32, which decides whether a range counts as empty. Where it does, the
    # epsilon is the whole divisor, and another epsilon would scale the column many times over.
    low, high = _pair(mode, feature).astype(np.float32)
    if mode == "mean-std":
        spread = high + _LEROBOT_EPSILON
        # With a deviation of 0 it restores the mean, whatever it is handed.
        inverse = np.where(high > 0, high, spread)
        return Normalization(tuple(low), tuple(spread), inverse_spread=tuple(inverse))
    half = np.where(high == low, _LEROBOT_EPSILON, high - low).astype(float) / 2
    return Normalization(tuple(low + half), tuple(half))


def _openpi(mode: str, feature: Mapping[str, Any]) -> Normalization:
    first, second = _pair(mode, feature)
    if mode == "mean-std":
        return Normalization(tuple(first), tuple(second + _OPENPI_EPSILON))
    half = (second - first + _OPENPI_EPSILON) / 2
    return Normalization(tuple(first + half), tuple(half))


def _pair(mode: str, feature: Mapping[str, Any]) -> Actions:
    return np.array([feature[name] for name in MODES[mode]], float).reshape(2, -1)
