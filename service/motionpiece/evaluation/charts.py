"""The geometry of the report's charts. The template draws them, so it escapes every label."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

_STEPS = (1, 2, 5, 10)


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]
    title: str = ""
    logarithmic: bool = False

    @classmethod
    def linear(
        cls,
        low: float,
        high: float,
        title: str = "",
        *,
        intervals: int = 6,
        finest: float = 0.0,
        suffix: str = "",
    ) -> Axis:
        """Round ticks, at least `finest` apart, that cut the range into at most `intervals`."""
        if high <= low:
            high = low + max(1.0, abs(low))
        least = max((high - low) / intervals, finest)
        power = 10.0 ** math.floor(math.log10(least))
        step = next(size * power for size in _STEPS if size * power >= least * (1 - 1e-9))
        values = [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
        return cls(low, high, [(value, f"{value:,.7g}{suffix}") for value in values], title)

    @classmethod
    def decades(cls, low: float, high: float, title: str = "") -> Axis:
        """Logarithmic, from the power of ten at or below `low`."""
        first = math.floor(math.log10(low))
        high = max(high, 10.0 ** (first + 1))
        values = [10.0**power for power in range(first, math.floor(math.log10(high)) + 1)]
        return cls(values[0], high, [(value, f"{value:,.7g}") for value in values], title, True)

    def place(self, values: ArrayLike, start: float, end: float) -> NDArray[np.float64]:
        clipped = np.clip(np.asarray(values, np.float64), self.low, self.high)
        low, high = self.low, self.high
        if self.logarithmic:
            clipped, low, high = np.log(clipped), math.log(low), math.log(high)
        return np.round(start + (clipped - low) / (high - low) * (end - start), 1)


@dataclass
class Chart:
    """One plot. Each mark is an SVG path, with the CSS classes that style it."""

    x: Axis
    y: Axis
    width: int = 520
    height: int = 250
    left: int = 54
    top: int = 22
    marks: list[tuple[str, str]] = field(default_factory=list)
    rules: list[tuple[float, str]] = field(default_factory=list)

    @property
    def right(self) -> int:
        return self.width - 14

    @property
    def bottom(self) -> int:
        return self.height - (40 if self.x.title else 20)

    @property
    def x_ticks(self) -> list[tuple[float, str]]:
        return [(float(self._across(value)), label) for value, label in self.x.ticks]

    @property
    def y_ticks(self) -> list[tuple[float, str]]:
        return [(float(self._up(value)), label) for value, label in self.y.ticks]

    def line(self, style: str, xs: ArrayLike, ys: ArrayLike) -> None:
        self.marks.append((f"line {style}", self._path(xs, ys)))

    def area(self, style: str, xs: ArrayLike, ys: ArrayLike) -> None:
        self.marks.append((f"area {style}", self._path(xs, ys) + "Z"))

    def rule(self, x: float, label: str) -> None:
        """A labelled vertical line."""
        self.rules.append((float(self._across(x)), label))

    def _across(self, values: ArrayLike) -> NDArray[np.float64]:
        return self.x.place(values, self.left, self.right)

    def _up(self, values: ArrayLike) -> NDArray[np.float64]:
        return self.y.place(values, self.bottom, self.top)

    def _path(self, xs: ArrayLike, ys: ArrayLike) -> str:
        points = [f"{x:g},{y:g}" for x, y in zip(self._across(xs), self._up(ys), strict=True)]
        # A line of no length still shows its round cap, so one point is drawn as a dot.
        return "M" + " ".join(points if len(points) > 1 else points * 2)
