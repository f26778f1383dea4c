"""The normalization that a host applies to actions before it calls the tokenizer."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from motionpiece import documents
from motionpiece.errors import MotionPieceError
from motionpiece.storage import Location
from motionpiece.tokenizer.tokenizer import Actions, Where

MODES = {
    "mean-std": ("mean", "std"),
    "quantiles": ("q01", "q99"),
    "quantile10": ("q10", "q90"),
    "min-max": ("min", "max"),
}
_LEROBOT_EPSILON, _OPENPI_EPSILON = np.float32(1e-8), 1e-6


@dataclass(frozen=True)
class Normalization:
    """`normalized = (action - centre) / spread`, by column."""

    centre: tuple[float, ...]
    spread: tuple[float, ...]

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

    @classmethod
    def identity(cls, width: int) -> Normalization:
        return cls((0.0,) * width, (1.0,) * width)

    @classmethod
    def read(cls, path: Where, mode: str | None = None, key: str | None = None) -> Normalization:
        """From LeRobot's `meta/stats.json` or openpi's `norm_stats.json`, with its host's epsilon.

        Args:
            mode: one of `MODES`. The default is that of the host's FAST policy: "mean-std" for
                LeRobot, "quantiles" for openpi.
            key: the feature; by default "action" for LeRobot and "actions" for openpi.
        """
        location = Location.of(path)
        features = _read_object(location)
        if openpi := "norm_stats" in features:
            features = features["norm_stats"]
        modes = ("quantiles", "mean-std") if openpi else tuple(MODES)
        mode, key = mode or modes[0], key or ("actions" if openpi else "action")
        if mode not in modes:
            host = "openpi" if openpi else "LeRobot"
            raise MotionPieceError(f"{host} normalizes by {', '.join(modes)}, not by {mode!r}")

        feature = _field(features, key, f"{location}")
        stored = [_field(feature, name, f"{key!r} in {location}") for name in MODES[mode]]
        try:
            first, second = np.array(stored, float).reshape(2, -1)
            centre, spread = (_openpi if openpi else _lerobot)(mode, first, second)
            return cls(tuple(centre), tuple(spread))
        except (TypeError, ValueError, OverflowError) as error:
            names = " and ".join(MODES[mode])
            raise MotionPieceError(f"{location} has unusable {names}: {error}") from None

    @property
    def width(self) -> int:
        return len(self.centre)

    def resized(self, width: int) -> Normalization:
        """The first `width` columns. Any that are added pass their values unchanged."""
        more = max(0, width - self.width)
        return Normalization(
            self.centre[:width] + (0.0,) * more, self.spread[:width] + (1.0,) * more
        )

    def normalize(self, actions: NDArray[Any]) -> Actions:
        normalized: Actions = (actions - np.array(self.centre)) / self.spread
        return normalized

    def restore(self, normalized: NDArray[Any]) -> Actions:
        actions: Actions = normalized * np.array(self.spread) + self.centre
        return actions


def _lerobot(mode: str, first: Actions, second: Actions) -> tuple[Actions, Actions]:
    # LeRobot works in float32, which decides whether a range counts as empty. Where it does, the
    # epsilon is the whole divisor, and another epsilon would scale the column many times over.
    low, high = first.astype(np.float32), second.astype(np.float32)
    if mode == "mean-std":
        return low.astype(float), (high + _LEROBOT_EPSILON).astype(float)
    half = np.where(high == low, _LEROBOT_EPSILON, high - low).astype(float) / 2
    return low + half, half


def _openpi(mode: str, first: Actions, second: Actions) -> tuple[Actions, Actions]:
    if mode == "mean-std":
        return first, second + _OPENPI_EPSILON
    half = (second - first + _OPENPI_EPSILON) / 2
    return first + half, half


def _read_object(location: Location) -> dict[str, Any]:
    data = location.read_bytes(documents.MAX_BYTES)
    try:
        stored = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise MotionPieceError(f"{location} is not JSON: {error}") from None
    if not isinstance(stored, dict):
        raise MotionPieceError(f"{location} is not a stats.json or a norm_stats.json")
    return stored


def _field(stored: Any, name: str, where: str) -> Any:
    present = {k: v for k, v in stored.items() if v is not None} if isinstance(stored, dict) else {}
    if name not in present:
        raise MotionPieceError(f"{where} has no {name!r}; it has {list(present)!r:.200}")
    return present[name]
