"""A bounded sample of datasets, split into episodes to fit on and episodes to measure on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from motionpiece.datasets import Dataset, Segment, Skipped
from motionpiece.errors import DatasetError
from motionpiece.execution import InProcess
from motionpiece.fit.job import run_fit
from motionpiece.fit.options import FitPlan
from motionpiece.fit.planning import Planned
from motionpiece.quantize.arrays import Floats, Used
from motionpiece.quantize.chunks import Recording
from motionpiece.sources.arrays import scan_arrays
from motionpiece.sources.robots import layouts_of
from motionpiece.tokenizer.tokenizer import Tokenizer

_PLACES, _FRAMES_PER_PLACE = 16, 4096  # of each dataset
_MOST_CHUNKS, _MOST_VALUES = 8000, 1_500_000  # to fit on
_HELD_ONE_IN = 5

Chunks = dict[Used, Floats]
"""(B, H, D) for each robot."""


class Episode(NamedTuple):
    actions: Floats
    state: Floats | None
    used: Used
    weight: float

    def part(self, frames: slice) -> Episode:
        state = None if self.state is None else self.state[frames]
        return self._replace(actions=self.actions[frames], state=state)


class Drawn(NamedTuple):
    """Where the sample of one dataset lies. Workers read it."""

    segments: list[Segment]
    used: Used
    weight: float

    @classmethod
    def of(cls, dataset: Dataset, used: Used, weight: float) -> Drawn:
        whole = dataset.frame_count <= _PLACES * _FRAMES_PER_PLACE
        return cls(dataset.segments(_FRAMES_PER_PLACE, None if whole else _PLACES), used, weight)


@dataclass(frozen=True)
class Sample:
    plan: FitPlan  # with the stride that keeps the work bounded
    training: list[Episode]
    held_out: list[Episode]
    skipped: list[Skipped]

    @classmethod
    def read(cls, plan: FitPlan, drawn: Sequence[Drawn]) -> Sample:
        training: list[Episode] = []
        held_out: list[Episode] = []
        skipped: list[Skipped] = []
        for segments, used, weight in drawn:
            episodes = []
            for read in map(Segment.read, segments):
                skipped += read.skipped
                together = Episode(read.actions, read.state, used, weight)
                episodes += [together.part(slice(*ends)) for ends in pairwise(read.starts.tolist())]
            own, held = _split(episodes, segments[0])
            training += own
            held_out += held
        frames = sum(len(one.actions) for one in training)
        values = sum(one.actions.size for one in training) * plan.horizon
        stride = max(plan.request.stride, -(-frames // _MOST_CHUNKS), -(-values // _MOST_VALUES))
        return cls(plan.at_stride(stride), training, held_out, skipped)

    def fit(self, scale: float) -> Tokenizer:
        """Fits the training episodes, with every tolerance multiplied by `scale`."""
        names, episodes = self.plan.names.names, self.training
        states = [np.zeros_like(e.actions) if e.state is None else e.state for e in episodes]
        given = scan_arrays(
            [episode.actions for episode in episodes],
            [[names[index] for index in episode.used] for episode in episodes],
            states if any(self.plan.windowing.relative) else None,
            [episode.weight for episode in episodes],
        )
        rules = [
            replace(rule, tolerance=rule.tolerance * scale, travel=rule.travel * scale)
            for rule in self.plan.rules
        ]
        used = list(map(self.plan.names.match, layouts_of(given)))
        planned = Planned(replace(self.plan, rules=rules), given, used, [1.0] * len(given))
        return Tokenizer(run_fit(planned, InProcess()).fitted.model)

    def chunks(self, episodes: Sequence[Episode]) -> Chunks:
        windowing, parts = self.plan.windowing, dict[Used, list[Floats]]()
        for actions, state, used, _ in episodes:
            recording = Recording(actions, np.array([0, len(actions)]), used, state)
            parts.setdefault(used, []).append(windowing.cut(recording, *windowing.find(recording)))
        return {used: np.concatenate(own) for used, own in parts.items()}


def _split(episodes: list[Episode], segment: Segment) -> tuple[list[Episode], list[Episode]]:
    """Every fifth episode is held out, or the last of a few, or the end of the only one.

    Neighbours among stored chunks overlap, so of those it is the last fifth.
    """
    if sum(len(episode.actions) for episode in episodes) < 2:
        raise DatasetError(f"{segment.dataset} has too few good frames to hold some out")
    if len(episodes) == 1:
        cut = -max(1, len(episodes[0].actions) // _HELD_ONE_IN)
        return [episodes[0].part(slice(cut))], [episodes[0].part(slice(cut, None))]
    if segment.recipe.frames > 1 or len(episodes) < _HELD_ONE_IN:
        cut = -max(1, len(episodes) // _HELD_ONE_IN)
        return episodes[:cut], episodes[cut:]
    training = [episode for number, episode in enumerate(episodes, 1) if number % _HELD_ONE_IN]
    return training, episodes[_HELD_ONE_IN - 1 :: _HELD_ONE_IN]
