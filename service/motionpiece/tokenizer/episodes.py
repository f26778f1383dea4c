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
from motionpiece.quantize.chunks import Floats, Recording
from motionpiece.tokenizer.fitting import FitOptions, Fitted, fit_model
from motionpiece.tokenizer.robots import Robot
from motionpiece.tokenizer.shard import FitShard

_EPISODES_PER_RECORDING = 256


def float_array(values: Any, what: str) -> Floats:
    """Contiguous float32 or float64, copied only if it is neither."""
    if hasattr(values, "detach"):  # a torch tensor, on any device and perhaps in bfloat16
        values = values.detach().cpu()
        values = values.numpy() if values.element_size() >= 4 else values.float().numpy()
    try:
        array = np.asarray(values)
    except ValueError:
        raise MotionPieceError(f"{what} must be an array whose rows have one length") from None
    if array.dtype.kind not in "fiub":
        raise MotionPieceError(f"{what} must be real numbers, not {array.dtype}")
    return np.asarray(array, np.float32 if array.dtype == np.float32 else np.float64, order="C")


class EpisodeList:
    """The episodes given to `Tokenizer.fit`, checked."""

    def __init__(
        self,
        episodes: Iterable[ArrayLike],
        columns: Sequence[str] | Sequence[Sequence[str]] | None,
        states: Iterable[ArrayLike] | None,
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

    def fit(self, options: FitOptions, shards: int, threads: int) -> Fitted:
        runs = balanced_ranges([len(episode) for episode in self.actions], max(shards, threads))
        sources = [partial(self._read, run, options) for run in runs]
        makers = [partial(FitShard, source, options.windowing()) for source in sources]
        with local_shards(makers, threads) as group:
            return fit_model(group, options)

    def _read(self, run: range, options: FitOptions) -> tuple[list[Recording], list[Any]]:
        recordings = []
        groups = itertools.groupby(run, lambda n: (self.robots[n], n // _EPISODES_PER_RECORDING))
        for (robot, _), members in groups:
            numbers = list(members)
            recordings.append(
                Recording(
                    np.concatenate([self.actions[n] for n in numbers]),
                    np.cumsum([0, *(len(self.actions[n]) for n in numbers)]),
                    options.roster.match(robot),
                    np.concatenate([self.states[n] for n in numbers]) if self.states else None,
                )
            )
        return recordings, []
