"""Episodes that are already in memory, as one scanned dataset for each robot."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from motionpiece.errors import MotionPieceError
from motionpiece.quantize.arrays import Floats, Indices, Used, float_array
from motionpiece.quantize.chunks import Recording, Windowing
from motionpiece.quantize.rules import MAX_COLUMNS
from motionpiece.sources.profile import Profile, require_few_columns
from motionpiece.sources.scanned import balanced_ranges
from motionpiece.sources.source import Source
from motionpiece.tokenizer.robots import Robot

_PROFILED_FRAMES = 100_000  # at once
_Arrays = list[Floats] | Floats  # Episodes of one length stay in their one array.


@dataclass(frozen=True, eq=False)
class ArraySegment:
    """Each field has an entry for each of its episodes."""

    numbers: Indices
    lengths: Indices
    weights: Floats
    actions: _Arrays
    states: _Arrays | None

    @property
    def files(self) -> tuple[str, ...]:
        return (f"episode {self.numbers[0]}",)

    def take(self, places: Indices | slice) -> ArraySegment:
        def of(values: Any) -> Any:
            if isinstance(values, list) and not isinstance(places, slice):
                return [values[place] for place in places.tolist()]
            return None if values is None else values[places]

        return ArraySegment(*map(of, vars(self).values()))

    def recording(self, used: Used, weight: float) -> Recording:
        """Its episodes must have one weight."""
        starts, own = np.append(0, np.cumsum(self.lengths)), float(self.weights[0])
        state = None if self.states is None else _joined(self.states)
        locate = partial(_locate, self.numbers, starts)
        return Recording(_joined(self.actions), starts, used, state, weight * own, locate)


@dataclass(frozen=True, eq=False)
class ArrayDataset:
    """One robot's episodes. It has the members of `Scanned`."""

    name: str
    columns: tuple[str, ...]
    named: bool
    episodes: ArraySegment

    robot = fps = estimated_fps = chunk_frames = None
    stated_rotations = data_files = ()

    @property
    def source(self) -> Source:
        return Source(self.name, relative_to=None if self.episodes.states is None else "states")

    @property
    def own_columns(self) -> tuple[str, ...]:
        return self.columns

    @property
    def stated_deltas(self) -> tuple[None, ...]:
        return (None,) * len(self.columns)

    @property
    def lengths(self) -> Indices:
        return self.episodes.lengths

    @cached_property
    def profile(self) -> Profile:
        """Raises for a value that is not finite."""
        total, profiles = int(self.lengths.sum()), []
        for first, end in balanced_ranges(self.lengths, 1, _PROFILED_FRAMES):
            part = self.episodes.take(slice(first, end))
            read = part.recording((), 1)
            for kind, values in (("", read.actions), ("the state of ", read.state)):
                if values is not None and not np.isfinite(values).all():
                    row, place = np.argwhere(~np.isfinite(values))[0]
                    problem = f"column {self.columns[place]} is {values[row, place]}"
                    raise MotionPieceError(f"{kind}{read.locate(row)}: {problem}")
            profiles.append(Profile.of(read.actions, read.starts, part.numbers, total))
        return Profile.merged(profiles)

    def identity(self) -> dict[str, Any]:
        """Leaves the values to the checksum that a fit takes of them."""
        return {"columns": self.columns, "weights": self.episodes.weights.tolist()}

    def as_robot(self, robot: str) -> ArrayDataset:
        """Arrays have the names that their caller gave, and take no robot's."""
        return self

    def at_rate(self, fps: float, windowing: Windowing, used: Used) -> NoReturn:
        raise MotionPieceError("fps resamples datasets, and arrays have no rate")

    def pieces(self, count: int, frames: int) -> list[ArraySegment]:
        """They are cut where the weight changes, too."""
        edges = {end for _, end in balanced_ranges(self.lengths, count, frames)}
        edges.update((1 + np.flatnonzero(np.diff(self.episodes.weights))).tolist())
        return [self.episodes.take(slice(*ends)) for ends in pairwise([0, *sorted(edges)])]


def scan_arrays(
    episodes: Iterable[ArrayLike],
    columns: Sequence[str] | Sequence[Sequence[str]] | None = None,
    states: Iterable[ArrayLike] | None = None,
    weights: Iterable[float] | None = None,
) -> list[ArrayDataset]:
    """Checks what `Tokenizer.fit` was given, and sorts the episodes by their robot."""
    actions = _checked(episodes, "episode {}")
    shapes = _shapes(actions)
    for shape in dict.fromkeys(shapes):
        if len(shape) != 2:
            raise MotionPieceError(
                f"episodes must be a sequence of (frames, columns) arrays; "
                f"episode {shapes.index(shape)} has shape {shape}"
            )
        if not 1 <= shape[1] <= MAX_COLUMNS:
            require_few_columns(f"episode {shapes.index(shape)}", shape[1])
    lengths = np.array([shape[0] for shape in shapes], np.int64)
    if not lengths.any():
        raise MotionPieceError("there are no frames to fit on")
    robots = _robots([shape[1] for shape in shapes], columns)
    shares = np.ones(len(actions)) if weights is None else float_array(list(weights), "weights")
    if shares.shape != (len(actions),) or not ((shares > 0) & (shares < 1e100)).all():
        raise MotionPieceError("weights must have one number above 0 for each episode")
    poses = None if states is None else _checked(states, "states")
    if poses is not None and _shapes(poses) != shapes:
        raise MotionPieceError("states must have the same shapes as episodes")

    whole, datasets = ArraySegment(np.arange(len(actions)), lengths, shares, actions, poses), []
    for robot, numbers in robots.items():
        if not len(own := numbers[lengths[numbers] > 0]):
            raise MotionPieceError(f"there are no frames to fit column {robot.names[0]} on")
        name = f"the robot of episode {own[0]}" if len(robots) > 1 else "the data"
        segment = whole if len(own) == len(lengths) else whole.take(own)
        datasets.append(ArrayDataset(name, robot.names, robot.named, segment))
    return datasets


def _checked(episodes: Iterable[ArrayLike], what: str) -> _Arrays:
    if isinstance(episodes, np.ndarray) and episodes.ndim == 3 and episodes.dtype != object:
        return float_array(episodes, what.format(0))
    return [float_array(episode, what.format(n)) for n, episode in enumerate(episodes)]


def _shapes(episodes: _Arrays) -> list[tuple[int, ...]]:
    if isinstance(episodes, list):
        return [episode.shape for episode in episodes]
    return [episodes.shape[1:]] * len(episodes)


def _joined(episodes: _Arrays) -> Floats:
    if isinstance(episodes, list):
        return np.concatenate(episodes)
    return episodes.reshape(-1, episodes.shape[2])


def _robots(widths: list[int], columns: Any) -> dict[Robot, Indices]:
    """Returns the numbers of each robot's episodes."""
    if columns is None:
        if len(set(widths)) > 1:
            raise MotionPieceError(
                f"the episodes have {sorted(set(widths))} columns; for several robots, pass "
                "columns= with a list of names for each episode"
            )
        return {Robot.unnamed(widths[0]): np.arange(len(widths))}
    if all(isinstance(name, str) for name in columns):
        columns = [columns] * len(widths)
    if [len(names) for names in columns] != widths:
        raise MotionPieceError("columns must have one name for each column of each episode")
    numbers = defaultdict(list)
    for number, names in enumerate(columns):
        numbers[tuple(map(str, names))].append(number)
    return {Robot(names): np.array(own) for names, own in numbers.items()}


def _locate(numbers: Indices, starts: Indices, row: int) -> str:
    episode = int(np.searchsorted(starts, row, side="right")) - 1
    return f"episode {numbers[episode]}, frame {row - starts[episode]}"
