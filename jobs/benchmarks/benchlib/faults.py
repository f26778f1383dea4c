"""Simulated faults, to plant in the episodes of a real dataset."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq

from benchlib.corpus import Array


class Recording(NamedTuple):
    actions: Array
    frames: Array
    seconds: Array

    @classmethod
    def regular(cls, actions: Array, interval: float) -> Recording:
        return cls(actions, np.arange(len(actions)), np.arange(len(actions)) * interval)


class _Spoiler:
    """Each method returns the episode with one fault, in a column that moves in it.

    A size is a share of the column's range in the dataset, or of the episode's length.
    """

    def __init__(
        self, episode: Recording, other: Recording, ranges: Array, random: np.random.Generator
    ) -> None:
        self.episode, self.other, self.ranges, self.random = episode, other, ranges, random
        self.values, self.length = episode.actions.copy(), len(episode.actions)
        self.changed = episode._replace(actions=self.values)
        motion = np.ptp(self.values, axis=0) / np.where(ranges > 0, ranges, np.inf)
        moving = np.argsort(-motion)[: max(2, int((motion > 0.1).sum()))]
        self.column, self.second = random.choice(moving, 2, replace=False)
        self.sign = random.choice([-1, 1])

    def _stretch(self, frames: float) -> slice:
        count = min(max(1, round(frames)), self.length - 2)
        start = self.random.integers(1, self.length - count)
        return slice(start, start + count)

    def _retimed(self, actions: Array) -> Recording:
        return Recording.regular(actions, float(np.median(np.diff(self.episode.seconds))))

    def _shift(self, rows: slice, size: float) -> Recording:
        self.values[rows, self.column] += self.sign * size * self.ranges[self.column]
        return self.changed

    def spike(self, size: float) -> Recording:
        return self._shift(self._stretch(1), size)

    def lasting_jump(self, size: float) -> Recording:
        return self._shift(slice(self._stretch(1).start, None), size)

    def offset(self, size: float) -> Recording:
        return self._shift(slice(None), size)

    def frozen(self, size: float) -> Recording:
        rows = self._stretch(size * self.length)
        self.values[rows, self.column] = self.values[rows.start - 1, self.column]
        return self.changed

    def clipped(self, size: float) -> Recording:
        """Cuts this share off one end of the column's range in the episode."""
        own = self.sign * self.values[:, self.column]
        self.values[:, self.column] = self.sign * np.minimum(own, own.max() - size * np.ptp(own))
        return self.changed

    def dead(self, size: float) -> Recording:
        self.values[:, self.column] = size * self.values[0, self.column]
        return self.changed

    def idle(self, size: float) -> Recording:
        padding = (round(size * self.length), 0)[:: self.sign]
        return self._retimed(np.pad(self.values, (padding, (0, 0)), "edge"))

    def gap_in_frame_numbers(self, size: float) -> Recording:
        rows = self._stretch(size)
        return Recording(*(np.delete(part, rows, axis=0) for part in self.episode))

    def gap_in_timestamps(self, size: float) -> Recording:
        cut = self.gap_in_frame_numbers(size)
        return cut._replace(frames=np.arange(len(cut.frames)))

    def unmarked_gap(self, size: float) -> Recording:
        return self._retimed(self.gap_in_frame_numbers(size * self.length).actions)

    def all_units(self, size: float) -> Recording:
        return self.episode._replace(actions=self.values * size)

    def one_unit(self, size: float) -> Recording:
        self.values[:, self.column] *= size
        return self.changed

    def swapped(self, size: float) -> Recording:
        pair = [self.column, self.second]
        self.values[:, pair] = self.values[:, pair[::-1]]
        return self.changed

    def noise(self, size: float) -> Recording:
        self.values += size * self.ranges * self.random.normal(size=self.values.shape)
        return self.changed

    def noisy_copy(self, size: float) -> Recording:
        return _Spoiler(self.other, self.other, self.ranges, self.random).noise(size)

    def trimmed_copy(self, size: float) -> Recording:
        return self._retimed(self.other.actions[round(size * len(self.other.actions)) :])


@dataclass(frozen=True)
class Fault:
    plant: Callable[[_Spoiler, float], Recording]
    size: float
    kinds: tuple[str, ...]  # the findings that name it rightly

    @property
    def name(self) -> str:
        return self.plant.__name__.replace("_", " ")


FAULTS = [
    Fault(plant, size, tuple(kinds.split()))
    for plant, sizes, kinds in (
        (_Spoiler.spike, (0.2, 0.5, 2), "glitch"),
        (_Spoiler.lasting_jump, (0.2, 0.5, 1), "jump"),
        (_Spoiler.frozen, (0.15, 0.3, 0.6), "frozen"),
        (_Spoiler.clipped, (0.25, 0.5), "saturated"),
        (_Spoiler.dead, (0, 1), "dead"),
        (_Spoiler.idle, (0.25, 0.5, 1), "idle"),
        (_Spoiler.gap_in_frame_numbers, (1, 10), "dropped"),
        (_Spoiler.gap_in_timestamps, (2, 10), "dropped"),
        (_Spoiler.unmarked_gap, (0.1, 0.25), "dropped jump"),
        (_Spoiler.all_units, (0.01, 57.3), "units"),
        (_Spoiler.one_unit, (0.1, 10), "units"),
        (_Spoiler.offset, (0.25, 0.5, 1), "calibration"),
        (_Spoiler.swapped, (2,), "swapped"),
        (_Spoiler.noisy_copy, (0, 0.002, 0.01), "duplicate"),
        (_Spoiler.trimmed_copy, (0.1, 0.3), "duplicate"),
        (_Spoiler.noise, (0.01, 0.03, 0.1), "irregular"),
    )
    for size in sizes
]


def spoil(
    clean: Sequence[Recording], faults: Sequence[Fault], random: np.random.Generator
) -> tuple[list[Recording], dict[int, Fault]]:
    """Plants each fault in an episode of its own. A copy is of an earlier, untouched episode."""
    values = np.concatenate([episode.actions for episode in clean])
    ranges = np.ptp(np.percentile(values, [1, 99], axis=0), axis=0)
    eligible = [
        number for number, episode in enumerate(clean) if number and len(episode.frames) > 3
    ]
    planted = dict(zip(random.permutation(eligible).tolist(), faults, strict=False))
    episodes = list(clean)
    for number, fault in planted.items():
        other = clean[random.choice([place for place in range(number) if place not in planted])]
        episodes[number] = fault.plant(_Spoiler(clean[number], other, ranges, random), fault.size)
    return episodes, planted


def read_recordings(folder: Path) -> list[Recording]:
    """Reads a folder whose Parquet files under data/ have their rows in order."""
    names = ["action", "episode_index", "frame_index", "timestamp"]
    table = pyarrow.dataset.dataset(folder / "data").to_table(names)
    actions = np.array(table["action"].to_pylist())
    ids, frames, seconds = (table[name].to_numpy() for name in names[1:])
    parts = (
        np.split(part, np.flatnonzero(np.diff(ids)) + 1) for part in (actions, frames, seconds)
    )
    return [Recording(*own) for own in zip(*parts, strict=True)]


def write_recordings(episodes: Sequence[Recording], folder: Path) -> Path:
    actions, frames, seconds = map(np.concatenate, zip(*episodes, strict=True))
    columns = {
        "action": pa.FixedSizeListArray.from_arrays(actions.ravel(), actions.shape[1]),
        "episode_index": np.repeat(range(len(episodes)), [len(one.frames) for one in episodes]),
        "frame_index": frames,
        "timestamp": seconds,
    }
    pq.write_table(pa.table(columns), folder / "frames.parquet")
    return folder / "frames.parquet"
