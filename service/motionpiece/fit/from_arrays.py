"""Fitting on episodes that are already in memory."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from motionpiece.cells.shards import balanced_ranges, local_shards
from motionpiece.errors import MotionPieceError
from motionpiece.fit.array_screening import warn_of_episodes
from motionpiece.fit.driver import fit_model
from motionpiece.fit.episode_shard import EpisodeShard
from motionpiece.fit.fitted import FitState, Fitted
from motionpiece.fit.options import FitPlan, FitRequest
from motionpiece.progress import Observer, ignore
from motionpiece.quantize.arrays import Indices, float_array
from motionpiece.quantize.chunks import Recording
from motionpiece.tokenizer.robots import Robot

_EPISODES_PER_RECORDING = 256


class EpisodeList:
    """The episodes given to `Tokenizer.fit`, checked."""

    def __init__(
        self,
        episodes: Iterable[ArrayLike],
        columns: Sequence[str] | Sequence[Sequence[str]] | None,
        states: Iterable[ArrayLike] | None,
        weights: Iterable[float] | None = None,
    ) -> None:
        self.actions = [float_array(e, f"episode {n}") for n, e in enumerate(episodes)]
        for number, episode in enumerate(self.actions):
            if episode.ndim != 2:
                raise MotionPieceError(
                    f"episodes must be a sequence of (frames, columns) arrays; "
                    f"episode {number} has shape {episode.shape}"
                )
        if not any(map(len, self.actions)):
            raise MotionPieceError("there are no frames to fit on")
        self.robots = self._robots(columns)
        shares = (
            np.ones(len(self.actions)) if weights is None else float_array(list(weights), "weights")
        )
        if shares.shape != (len(self.actions),) or not ((shares > 0) & (shares < 1e100)).all():
            raise MotionPieceError("weights must have one number above 0 for each episode")
        self.weights: list[float] = shares.tolist()
        self.states = None if states is None else [float_array(s, "states") for s in states]
        if self.states is not None and [s.shape for s in self.states] != [
            episode.shape for episode in self.actions
        ]:
            raise MotionPieceError("states must have the same shapes as episodes")
        for kind, arrays in (
            ("episode", self.actions),
            ("the state of episode", self.states or []),
        ):
            for number, array in enumerate(arrays):
                if not np.isfinite(array).all():
                    frame, place = np.argwhere(~np.isfinite(array))[0]
                    name = self.robots[number].names[place]
                    raise MotionPieceError(
                        f"{kind} {number}, frame {frame}: column {name} is {array[frame, place]}"
                    )

    def _robots(self, columns: Any) -> list[Robot]:
        widths = [episode.shape[1] for episode in self.actions]
        if columns is None:
            if len(set(widths)) > 1:
                raise MotionPieceError(
                    f"the episodes have {sorted(set(widths))} columns; for several robots, pass "
                    "columns= with a list of names for each episode"
                )
            return [Robot.unnamed(widths[0])] * len(widths)
        if all(isinstance(name, str) for name in columns):
            columns = [columns] * len(widths)
        if [len(names) for names in columns] != widths:
            raise MotionPieceError("columns must have one name for each column of each episode")
        return [Robot(tuple(map(str, names))) for names in columns]

    def plan(self, request: FitRequest) -> FitPlan:
        plan = FitPlan.of(request.inheriting(), self.robots, has_state=self.states is not None)
        warn_of_episodes(self.actions, self.robots, plan)
        return plan

    def fit(self, plan: FitPlan, shards: int, threads: int, observe: Observer = ignore) -> Fitted:
        ranges = balanced_ranges([len(episode) for episode in self.actions], max(shards, threads))
        sources = [partial(self._read, episodes, plan) for episodes in ranges]
        makers = [partial(EpisodeShard, source, plan.windowing) for source in sources]
        with local_shards(makers, threads) as group:
            return fit_model(group, plan, FitState(), observe)

    def _read(self, episodes: range, plan: FitPlan) -> tuple[list[Recording], list[Any]]:
        recordings = []
        groups = itertools.groupby(
            episodes, lambda n: (self.robots[n], self.weights[n], n // _EPISODES_PER_RECORDING)
        )
        for (robot, weight, _), members in groups:
            numbers = list(members)
            starts = np.cumsum([0, *(len(self.actions[n]) for n in numbers)])
            recordings.append(
                Recording(
                    np.concatenate([self.actions[n] for n in numbers]),
                    starts,
                    plan.names.match(robot),
                    np.concatenate([self.states[n] for n in numbers]) if self.states else None,
                    weight,
                    partial(_locate, numbers, starts),
                )
            )
        return recordings, []


def _locate(numbers: Sequence[int], starts: Indices, row: int) -> str:
    episode = int(np.searchsorted(starts, row, side="right")) - 1
    return f"episode {numbers[episode]}, frame {row - starts[episode]}"
