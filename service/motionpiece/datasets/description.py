"""What `motionpiece inspect` reports: measured from the rows, in one pass and bounded memory."""

from __future__ import annotations

import math
import re
import shlex
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from motionpiece.datasets import arrays
from motionpiece.datasets.dataset import Dataset
from motionpiece.datasets.lerobot.audit import audit_statistics
from motionpiece.datasets.lerobot.metadata import read_statistics
from motionpiece.datasets.readers.protocol import BadFileError
from motionpiece.datasets.scanning import FRAME, TIMESTAMP
from motionpiece.datasets.segments import DataFile, Episodes, Skipped
from motionpiece.datasets.selection import Selection
from motionpiece.datasets.tables import BATCH_ROWS, TableFile
from motionpiece.errors import DatasetError

_SEGMENT_FRAMES = 100_000
_SAMPLE_FRAMES = 250_000  # Percentiles are exact up to this many frames, and sampled beyond.
_TIMED_FILES = 8
_MAX_LEVELS = 8
_PERIODS = (math.tau, 360.0)
_DELTA_NAME = re.compile(r"(?<![a-z])(delta|vel|velocity|d[xyz]|droll|dpitch|dyaw)(?![a-z])")
_HORIZON_WITHOUT_RATE = 30


@dataclass(frozen=True)
class ColumnSummary:
    name: str
    kind: str  # A guess: "position", "delta", "angle", "discrete" or "constant".
    minimum: float
    maximum: float
    q01: float
    q99: float
    levels: tuple[float, ...]  # Of a discrete column.
    period: float | None  # Of an angle: 2 pi or 360.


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
    measured, rate = tally.statistics(), _estimate_rate(dataset)

    disagreements = list(dataset.disagreements)
    if dataset.fps and rate and abs(rate / dataset.fps - 1) > 0.05:
        disagreements.append(f"meta/info.json says {dataset.fps:g} Hz; timestamps give {rate:g}")
    listing = dataset.listing
    if listing.is_lerobot and listing.is_whole and not dataset.selection.episodes and not skipped:
        stored = read_statistics(listing.base, disagreements)
        disagreements += audit_statistics(stored, measured, dataset.recipe.actions, dataset.columns)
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
            _summarize(name, place, tally, measured) for place, name in enumerate(dataset.columns)
        ),
        disagreements=tuple(disagreements),
        warnings=tuple(text for text in dataset.warnings if text not in dataset.disagreements),
        skipped=tuple(skipped),
        selection=dataset.selection,
    )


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
    options += [("--delta", one.name) for one in description.columns if one.kind == "delta"]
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
    name: str, place: int, tally: _Tally, measured: dict[str, NDArray[Any]]
) -> ColumnSummary:
    own = {statistic: float(values[place]) for statistic, values in measured.items()}
    levels, period = tally.levels[place], None
    if own["min"] == own["max"]:
        kind = "constant"
    elif levels is not None and sum(tally.lengths) >= 4 * len(levels):
        kind = "discrete"
    elif period := _period(own, tally, place):
        kind = "angle"
    elif _DELTA_NAME.search(name.lower()) or _moves_like_a_delta(own, tally, place):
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


def _estimate_rate(dataset: Dataset) -> float | None:
    """Frames per second, from the median time between frames at the start of a few files."""
    files = dataset.data_files[:: -(-len(dataset.data_files) // _TIMED_FILES)]
    intervals = np.concatenate([_intervals(file) for file in files])
    rate = 1 / float(np.median(intervals)) if len(intervals) else 0
    # Outside this range the timestamps are not in seconds, and their unit cannot be known.
    return float(f"{rate:.4g}") if 1.5 <= rate <= 1024 else None


def _intervals(file: DataFile) -> NDArray[np.float64]:
    framed = file.sort_column == FRAME
    columns = [file.episode_column, TIMESTAMP, *([FRAME] if framed else [])]
    try:
        with TableFile(file.location) as table:
            if TIMESTAMP not in table.schema.names:
                return np.empty(0)
            _, batch = next(table.rows(columns, 0, BATCH_ROWS))
            ids = arrays.to_integers(batch[file.episode_column])
            seconds = arrays.to_seconds(batch[TIMESTAMP])
            frames = arrays.to_integers(batch[FRAME]) if framed else np.arange(len(ids))
    except BadFileError:  # Damaged timestamps do not stop a job, so they do not stop this.
        return np.empty(0)
    order = np.lexsort((frames, ids))
    elapsed, advanced = np.diff(seconds[order]), np.diff(frames[order])
    usable = (np.diff(ids[order]) == 0) & (advanced > 0) & (elapsed > 0)
    return np.asarray(elapsed[usable] / advanced[usable])
