"""A bounded look at a dataset's values, before a job reads them all."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from motionpiece.datasets.dataset import Dataset
from motionpiece.quantize.arrays import Floats, Indices

_PLACES, _FRAMES_PER_PLACE = 16, 4096


class Sample(NamedTuple):
    """Episode `e` has rows `starts[e]` to `starts[e + 1]`. There may be none."""

    actions: Floats
    starts: Indices


def read_sample(dataset: Dataset) -> Sample:
    """Episodes from evenly spread places. They depend on the dataset alone, and not on sharding.

    Bad episodes are passed over: the job that follows reports them.
    """
    whole = dataset.frame_count <= _PLACES * _FRAMES_PER_PLACE
    lenient = replace(dataset, recipe=replace(dataset.recipe, skip_bad=True))
    most = _PLACES * _FRAMES_PER_PLACE
    segments = lenient.segments(most if whole else _FRAMES_PER_PLACE, _PLACES)
    episodes = [np.empty((0, len(dataset.columns)), dataset.recipe.dtype)]
    for segment in segments:
        read = segment.read()
        for episode in np.split(read.actions, read.starts[1:])[:-1]:
            episodes.append(episode[: most // len(segments)].copy())
    return Sample(np.concatenate(episodes), np.cumsum([len(episode) for episode in episodes]))
