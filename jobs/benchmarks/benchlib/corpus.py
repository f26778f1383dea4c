"""The split and scale that every comparison uses."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from motionpiece import Tokenizer
from motionpiece.datasets import Selection, open_dataset
from motionpiece.errors import DatasetError
from motionpiece.tokenizer.vocabularies import check_model

Array = NDArray[Any]
TOLERANCE = 0.04  # 2% of the range from -1 to 1


@dataclass(frozen=True)
class Split:
    """Full windows. Every fifth episode is held out, and the training set's 1st and 99th
    percentiles are mapped to -1 and 1, without clipping."""

    name: str
    train: Array
    held: Array

    @property
    def horizon(self) -> int:
        return int(self.train.shape[1])

    def fit(self, basis: str, tolerance: float = TOLERANCE) -> Tokenizer:
        """Each window is an episode of one chunk, so we train on exactly what the peers do."""
        return Tokenizer.fit(self.train, self.horizon, tolerance, stride=self.horizon, basis=basis)


def pretrained(horizon: int, width: int, vocabulary: Path | None) -> Tokenizer:
    """`Tokenizer.pretrained`, or the same on a file that build_vocabulary.py wrote."""
    shipped = Tokenizer.pretrained(horizon, width, TOLERANCE)
    if vocabulary is None:
        return shipped
    codec = check_model(json.loads(vocabulary.read_text())["merges"]).codec
    return Tokenizer(replace(shipped._model, codec=codec))


def load_split(argument: str, stride: int, most_episodes: int | None = None) -> Split:
    """`argument` is DATASET:HORIZON. `most_episodes` thins the training set evenly."""
    where, _, horizon = argument.rpartition(":")
    if not horizon.isdecimal():
        raise DatasetError(f"write DATASET:HORIZON, not {argument}")
    name, episodes = read_episodes(where)
    train, held = [e for place, e in enumerate(episodes) if place % 5 != 4], episodes[4::5]
    if most_episodes:
        train = train[:: max(1, len(train) // most_episodes)][:most_episodes]
    normalized = normalizing(train)
    return Split(
        name, *(normalized(_windows(split, int(horizon), stride)) for split in (train, held))
    )


def read_episodes(where: str, columns: tuple[str, ...] = ()) -> tuple[str, list[Array]]:
    dataset = open_dataset(where, Selection(columns))
    return dataset.name, [
        episode.astype(float)
        for read in (segment.read() for segment in dataset.segments(250_000))
        for episode in np.split(read.actions, read.starts[1:-1])
    ]


def variants(episodes: Sequence[Array], times: int) -> Iterator[Array]:
    """Yields all frames as float32, and then again with each episode's motion varied.

    A column's motion is up to 20% more or less.
    """
    random, lengths = np.random.default_rng(0), list(map(len, episodes))
    frames = np.concatenate(episodes, dtype="f4")
    motion = np.concatenate([e - e.mean(axis=0) for e in episodes], dtype="f4")
    for turn in range(times):
        gains = random.uniform(-0.2, 0.2, (len(episodes), frames.shape[1])) * bool(turn)
        yield frames + motion * gains.astype("f4").repeat(lengths, axis=0)


def write_enlarged(folder: Path, episodes: Sequence[Array], times: int, per_file: int = 1) -> None:
    """Writes the `variants` as Parquet, so many times the episodes in each file."""
    folder.mkdir()
    turns, lengths = variants(episodes, times), list(map(len, episodes))
    for first in range(0, times, per_file):
        own = list(itertools.islice(turns, per_file))
        ids = first * len(episodes) + np.arange(len(own) * len(episodes))
        columns = {
            "action": pa.FixedSizeListArray.from_arrays(np.ravel(own), own[0].shape[1]),
            "episode_index": ids.repeat(lengths * len(own)),
        }
        pq.write_table(
            pa.table(columns),
            folder / f"{first:05}.parquet",
            row_group_size=4096 * per_file,
            use_dictionary=["episode_index"],
            write_statistics=False,
        )


def normalizing(episodes: Sequence[Array]) -> Callable[[Array], Array]:
    frames = np.concatenate(episodes)
    low, high = np.percentile(frames, [1, 99], axis=0)
    low, high = np.where(low == high, [frames.min(axis=0), frames.max(axis=0)], [low, high])
    middle, half = (low + high) / 2, np.where(high > low, (high - low) / 2, 1)
    return lambda values: (values - middle) / half


def _windows(episodes: Sequence[Array], horizon: int, stride: int) -> Array:
    found = [e[i : i + horizon] for e in episodes for i in range(0, len(e) - horizon + 1, stride)]
    if not found:
        raise DatasetError(f"the split needs five episodes or more, of {horizon} frames or more")
    return np.stack(found)
