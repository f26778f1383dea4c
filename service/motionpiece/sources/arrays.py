"""Episodes that are already in memory, as one scanned dataset for each robot."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from motionpiece.errors import MotionPieceError
from motionpiece.quantize.arrays import Floats, Indices, Used, float_array
from motionpiece.quantize.chunks import Recording, Windowing
from motionpiece.sources.profile import Profile, require_few_columns
from motionpiece.sources.source import Source
from motionpiece.tokenizer.robots import Robot

_PROFILED_FRAMES = 100_000  # at once


class _Episode(NamedTuple):
    number: int
    actions: Floats
    state: Floats | None
    weight: float


@dataclass(frozen=True, eq=False)
class ArraySegment:
    """Episodes of one weight."""

    episodes: Sequence[_Episode]

    @property
    def lengths(self) -> Indices:
        return np.array([len(episode.actions) for episode in self.episodes])

    @property
    def files(self) -> tuple[str, ...]:
        return (f"episode {self.episodes[0].number}",)

    def recording(self, used: Used, weight: float) -> Recording:
        numbers, actions, states, weights = zip(*self.episodes, strict=True)
        starts = np.append(0, np.cumsum(self.lengths))
        state = None if states[0] is None else np.concatenate(states)
        locate = partial(_locate, numbers, starts)
        return Recording(np.concatenate(actions), starts, used, state, weight * weights[0], locate)


@dataclass(frozen=True, eq=False)
class ArrayDataset:
    """One robot's episodes. It has the members of `Scanned`."""

    name: str
    columns: tuple[str, ...]
    named: bool
    episodes: Sequence[_Episode]

    robot = fps = estimated_fps = chunk_frames = None
    stated_rotations = data_files = ()

    @property
    def source(self) -> Source:
        return Source(self.name, relative_to=None if self.episodes[0].state is None else "states")

    @property
    def own_columns(self) -> tuple[str, ...]:
        return self.columns

    @property
    def stated_deltas(self) -> tuple[None, ...]:
        return (None,) * len(self.columns)

    @cached_property
    def lengths(self) -> Indices:
        return ArraySegment(self.episodes).lengths

    @cached_property
    def profile(self) -> Profile:
        def of(episodes: Sequence[_Episode]) -> Profile:
            read = ArraySegment(episodes).recording((), 1)
            numbers = [episode.number for episode in episodes]
            return Profile.of(read.actions, read.starts, numbers, int(self.lengths.sum()))

        parts = map(of, self._groups(_PROFILED_FRAMES, by_weight=False))
        return reduce(lambda first, second: Profile.merged([first, second]), parts)

    def identity(self) -> dict[str, Any]:
        """Leaves the values to the checksum that a fit takes of them."""
        return {"columns": self.columns, "weights": [episode.weight for episode in self.episodes]}

    def as_robot(self, robot: str) -> ArrayDataset:
        """Arrays have the names that their caller gave, and take no robot's."""
        return self

    def at_rate(self, fps: float, windowing: Windowing, used: Used) -> NoReturn:
        raise MotionPieceError("fps resamples datasets, and arrays have no rate")

    def segments(self, max_frames: int) -> list[ArraySegment]:
        return list(map(ArraySegment, self._groups(max_frames, by_weight=True)))

    def _groups(self, frames: int, by_weight: bool) -> list[list[_Episode]]:
        places = (np.cumsum(self.lengths) - self.lengths) // frames
        keys = zip(places.tolist(), (e.weight * by_weight for e in self.episodes), strict=True)
        groups = itertools.groupby(zip(keys, self.episodes, strict=True), lambda pair: pair[0])
        return [[episode for _, episode in group] for _, group in groups]


def scan_arrays(
    episodes: Iterable[ArrayLike],
    columns: Sequence[str] | Sequence[Sequence[str]] | None = None,
    states: Iterable[ArrayLike] | None = None,
    weights: Iterable[float] | None = None,
) -> list[ArrayDataset]:
    """Checks what `Tokenizer.fit` was given, and sorts the episodes by their robot."""
    actions = [float_array(episode, f"episode {n}") for n, episode in enumerate(episodes)]
    for number, episode in enumerate(actions):
        if episode.ndim != 2:
            raise MotionPieceError(
                f"episodes must be a sequence of (frames, columns) arrays; "
                f"episode {number} has shape {episode.shape}"
            )
        require_few_columns(f"episode {number}", episode.shape[1])
    if not any(map(len, actions)):
        raise MotionPieceError("there are no frames to fit on")
    robots = _robots([episode.shape[1] for episode in actions], columns)
    shares = np.ones(len(actions)) if weights is None else float_array(list(weights), "weights")
    if shares.shape != (len(actions),) or not ((shares > 0) & (shares < 1e100)).all():
        raise MotionPieceError("weights must have one number above 0 for each episode")
    poses = None if states is None else [float_array(state, "states") for state in states]
    if poses is not None and [pose.shape for pose in poses] != [one.shape for one in actions]:
        raise MotionPieceError("states must have the same shapes as episodes")
    for kind, arrays in (("episode", actions), ("the state of episode", poses or [])):
        for number, array in enumerate(arrays):
            if not np.isfinite(array).all():
                frame, place = np.argwhere(~np.isfinite(array))[0]
                name = robots[number].names[place]
                raise MotionPieceError(
                    f"{kind} {number}, frame {frame}: column {name} is {array[frame, place]}"
                )

    by_robot: dict[Robot, list[_Episode]] = {robot: [] for robot in robots}
    for number, (episode, share) in enumerate(zip(actions, shares.tolist(), strict=True)):
        if len(episode):
            state = poses[number] if poses else None
            by_robot[robots[number]].append(_Episode(number, episode, state, share))
    for robot in (robot for robot, own in by_robot.items() if not own):
        raise MotionPieceError(f"there are no frames to fit column {robot.names[0]} on")
    return [
        ArrayDataset(name, robot.names, robot.named, own)
        for robot, own in by_robot.items()
        for name in [f"the robot of episode {own[0].number}" if len(by_robot) > 1 else "the data"]
    ]


def _robots(widths: list[int], columns: Any) -> list[Robot]:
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


def _locate(numbers: Sequence[int], starts: Indices, row: int) -> str:
    episode = int(np.searchsorted(starts, row, side="right")) - 1
    return f"episode {numbers[episode]}, frame {row - starts[episode]}"
