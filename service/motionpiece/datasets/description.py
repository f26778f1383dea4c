"""What `motionpiece inspect` reports: measured from the rows, in one pass and bounded memory."""

from __future__ import annotations

import math
import re
import shlex
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from motionpiece.datasets.dataset import Dataset
from motionpiece.datasets.lerobot.audit import audit_statistics
from motionpiece.datasets.lerobot.metadata import read_statistics
from motionpiece.datasets.sampling import read_sample
from motionpiece.datasets.segments import Episodes, Skipped
from motionpiece.datasets.selection import Selection
from motionpiece.datasets.timestamps import estimate_rate
from motionpiece.errors import DatasetError
from motionpiece.quantize.recognition import find_rotations

_SEGMENT_FRAMES = 100_000
_SAMPLE_FRAMES = 250_000  # Percentiles are exact up to this many frames, and sampled beyond.
_MAX_LEVELS = 8
_PERIODS = (math.tau, 360.0)
_DELTA_NAME = re.compile(r"(?<![a-z])(delta|vel|velocity|d[xyz]|droll|dpitch|dyaw)(?![a-z])")
_HORIZON_WITHOUT_RATE = 30


@dataclass(frozen=True)
class ColumnSummary:
    name: str
    kind: str  # A guess: "position", "delta", "angle", "rotation", "discrete" or "constant".
    minimum: float
    maximum: float
    q01: float
    q99: float
    levels: tuple[float, ...]  # Of a discrete column.
    period: float | None  # Of an angle: 2 pi or 360.


@dataclass(frozen=True)
class RotationSummary:
    """A group of columns that looks like one rotation."""

    kind: str  # As `Rotation` takes it.
    columns: tuple[str, ...]
    delta: bool
    guess: str | None  # What neither the values nor the names settle.
    options: tuple[tuple[str, str], ...]  # The flags that declare it, with their values.


@dataclass(frozen=True)
class Description:
    """What `inspect` reports about one dataset. `dataclasses.asdict` makes it ready for JSON."""

    name: str
    location: str
    layout: str
    episodes: int
    frames: int
    shortest_episode: int
    longest_episode: int
    fps: float | None
    estimated_fps: float | None
    columns: tuple[ColumnSummary, ...]
    disagreements: tuple[str, ...]  # Between metadata and rows.
    warnings: tuple[str, ...]  # All others.
    skipped: tuple[Skipped, ...]
    selection: Selection
    robot: str | None = None
    source_fps: float | None = None  # The rate, if the user stated it.
    rotations: tuple[RotationSummary, ...] = ()


def describe(dataset: Dataset) -> Description:
    tally = _Tally(len(dataset.columns), min(1.0, _SAMPLE_FRAMES / dataset.frame_count))
    skipped = list(dataset.skipped)
    for segment in dataset.segments(_SEGMENT_FRAMES):
        episodes = segment.read()
        skipped += episodes.skipped
        if len(episodes.actions):
            tally.add(episodes)
    if not tally.lengths:
        first = skipped[0]
        raise DatasetError(f"{dataset.location} has no good episode; {first.file}: {first.reason}")
    measured, rate = tally.statistics(), estimate_rate(dataset.data_files)

    disagreements = list(dataset.disagreements)
    if dataset.fps and rate and abs(rate / dataset.fps - 1) > 0.05:
        source = "--source-fps" if dataset.member.source_fps else "meta/info.json"
        disagreements.append(f"{source} says {dataset.fps:g} Hz; timestamps give {rate:g}")
    listing = dataset.listing
    if listing.is_lerobot and listing.is_whole and not dataset.selection.episodes and not skipped:
        stored = read_statistics(listing.base, disagreements)
        disagreements += audit_statistics(stored, measured, dataset.recipe.actions, dataset.columns)
    columns = [_summarize(dataset, place, tally, measured) for place in range(len(dataset.columns))]
    rotations = _rotations(dataset, columns)
    grouped = {name for rotation in rotations for name in rotation.columns}
    return Description(
        name=dataset.name,
        location=listing.location.shareable(),
        layout=dataset.layout,
        episodes=len(tally.lengths),
        frames=sum(tally.lengths),
        shortest_episode=min(tally.lengths),
        longest_episode=max(tally.lengths),
        fps=dataset.fps,
        estimated_fps=rate,
        columns=tuple(
            replace(one, kind="rotation", levels=(), period=None) if one.name in grouped else one
            for one in columns
        ),
        disagreements=tuple(disagreements),
        warnings=tuple(text for text in dataset.warnings if text not in dataset.disagreements),
        skipped=tuple(skipped),
        selection=dataset.selection,
        robot=dataset.robot,
        source_fps=dataset.member.source_fps,
        rotations=rotations,
    )


def _rotations(dataset: Dataset, columns: list[ColumnSummary]) -> tuple[RotationSummary, ...]:
    found = []
    for group in find_rotations(read_sample(dataset).actions, dataset.own_columns):
        own = [columns[place] for place in group.columns]
        # Three numbers that each look like a delta are one. A quaternion's may just flip sign.
        delta = group.delta or (not group.constrained and sum(c.kind == "delta" for c in own) > 1)
        names = tuple(column.name for column in own)
        deltas = [("--delta", pattern) for pattern in group.patterns(dataset.columns) if delta]
        options = (*deltas, ("--rotation", group.text(dataset.columns)))
        guesses = [group.guess, "taken to turn about the world's axes" if delta else None]
        guess = "; ".join(filter(None, guesses)) or None
        found.append(RotationSummary(group.kind, names, delta, guess, options))
    return tuple(found)


def suggest_fit(description: Description) -> str:
    """A `fit` command to start from, quoted for the shell."""
    words = ["motionpiece", "fit", description.location, "-o", "tokenizer.json"]
    if description.fps is None:
        words += ["--horizon", str(round(description.estimated_fps or _HORIZON_WITHOUT_RATE))]
    selection = description.selection
    options = [("--column", column) for column in selection.columns]
    options += [("--relative-to", column) for column in selection.state]
    options += [("--episode-column", selection.episode_column or "")]
    options += [("--episodes", selection.episodes or "")]
    options += [("--robot", description.robot or "")]
    options += [
        ("--source-fps", f"{description.source_fps:.10g}" if description.source_fps else "")
    ]
    options += [("--delta", one.name) for one in description.columns if one.kind == "delta"]
    options += [option for rotation in description.rotations for option in rotation.options]
    # --angle wraps at 2 pi, so it would be wrong for degrees.
    options += [("--angle", one.name) for one in description.columns if one.period == math.tau]
    words += [word for option in options if option[1] for word in option]
    if description.skipped:
        words.append("--skip-bad")
    return shlex.join(words)


class _Tally:
    """Running statistics of each column."""

    def __init__(self, width: int, sampled_share: float) -> None:
        self.lengths: list[int] = []
        self.minimum, self.maximum = np.full(width, np.inf), np.full(width, -np.inf)
        self.levels: list[set[float] | None] = [set() for _ in range(width)]
        self.largest_step, self.squared_steps = np.zeros(width), np.zeros(width)
        self._moments: list[tuple[int, NDArray[Any], NDArray[Any]]] = []
        self._samples: list[NDArray[Any]] = []
        self._share, self._random = sampled_share, np.random.default_rng(0)

    def add(self, episodes: Episodes) -> None:
        values = np.array(episodes.actions.T, np.float64, order="C")
        starts, frames = episodes.starts, len(episodes.actions)
        self.lengths += np.diff(starts).tolist()
        self.minimum = np.minimum(self.minimum, values.min(axis=1))
        self.maximum = np.maximum(self.maximum, values.max(axis=1))
        self._moments.append((frames, values.mean(axis=1), values.var(axis=1)))
        self._samples.append(values[:, self._random.random(frames) < self._share])
        steps = np.abs(np.diff(values, axis=1))
        steps[:, starts[1:-1] - 1] = 0  # From one episode to the next is no motion.
        self.largest_step = np.maximum(self.largest_step, steps.max(axis=1, initial=0))
        self.squared_steps += (steps**2).sum(axis=1)
        for place, levels in enumerate(self.levels):
            if levels is not None:
                levels.update(np.unique(values[place] + 0.0)[: _MAX_LEVELS + 1].tolist())
                self.levels[place] = levels if len(levels) <= _MAX_LEVELS else None

    def statistics(self) -> dict[str, NDArray[Any]]:
        counts, means, variances = map(np.array, zip(*self._moments, strict=True))
        mean = np.average(means, axis=0, weights=counts)
        variance = np.average(variances + (means - mean) ** 2, axis=0, weights=counts)
        low, median, high = np.percentile(np.concatenate(self._samples, 1), [1, 50, 99], axis=1)
        extremes = {"min": self.minimum, "max": self.maximum}
        return {
            **extremes,
            "mean": mean,
            "std": variance**0.5,
            "q01": low,
            "q50": median,
            "q99": high,
        }


def _summarize(
    dataset: Dataset, place: int, tally: _Tally, measured: dict[str, NDArray[Any]]
) -> ColumnSummary:
    own = {statistic: float(values[place]) for statistic, values in measured.items()}
    name, levels, period = dataset.columns[place], tally.levels[place], None
    named_a_delta = _DELTA_NAME.search(dataset.own_columns[place].lower())
    if own["min"] == own["max"]:
        kind = "constant"
    elif levels is not None and sum(tally.lengths) >= 4 * len(levels):
        kind = "discrete"
    elif period := _period(own, tally, place):
        kind = "angle"
    elif named_a_delta or _moves_like_a_delta(own, tally, place):
        kind = "delta"
    else:
        kind = "position"
    shown = tuple(sorted(levels)) if levels and kind == "discrete" else ()
    return ColumnSummary(name, kind, own["min"], own["max"], own["q01"], own["q99"], shown, period)


def _period(own: dict[str, float], tally: _Tally, place: int) -> float | None:
    """2 pi or 360 if the column is an angle that wraps, else None.

    Such a column stays within one turn, and somewhere jumps by nearly a whole turn in one frame.
    """
    for period in _PERIODS:
        slack = period / 1000
        within = any(
            low - slack <= own["min"] and own["max"] <= low + period + slack
            for low in (-period / 2, 0)
        )
        if within and tally.largest_step[place] > 0.9 * period:
            return period
    return None


def _moves_like_a_delta(own: dict[str, float], tally: _Tally, place: int) -> bool:
    """Whether the values centre on zero and change much between frames, as deltas do.

    A smooth delta fails this test and is called a position. That is the safer mistake: a wrong
    --delta does more harm than a missing one.
    """
    if not own["min"] < 0 < own["max"] or max(abs(own["mean"]), abs(own["q50"])) > own["std"] / 2:
        return False
    steps = max(sum(tally.lengths) - len(tally.lengths), 1)
    return math.sqrt(tally.squared_steps[place] / steps) > own["std"] / 3
