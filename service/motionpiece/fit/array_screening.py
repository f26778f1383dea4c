"""What `screening` does for datasets, for the episodes given to `Tokenizer.fit`. It only warns."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from motionpiece.errors import MotionPieceWarning
from motionpiece.fit.options import FitPlan
from motionpiece.fit.pooling import OTHER_UNIT, Pair, other_units, profiles_of
from motionpiece.quantize.arrays import Floats
from motionpiece.quantize.recognition import find_rotations
from motionpiece.quantize.rotations import in_use
from motionpiece.tokenizer.robots import Robot

_MOST_EPISODES, _MOST_FRAMES = 128, 512  # of each robot, and of each episode


def warn_of_episodes(episodes: Sequence[Floats], robots: Sequence[Robot], plan: FitPlan) -> None:
    """Warns of undeclared rotations, and of a robot's episodes that are in two different units."""
    numbers_of: dict[Robot, list[int]] = {}
    for number, (episode, robot) in enumerate(zip(episodes, robots, strict=True)):
        if len(episode):
            numbers_of.setdefault(robot, []).append(number)
    for robot, numbers in numbers_of.items():
        chosen = numbers[:: -(-len(numbers) // _MOST_EPISODES)]
        sample = {n: episodes[n][:: -(-len(episodes[n]) // _MOST_FRAMES)] for n in chosen}
        for message in _doubts(sample, robot, plan):
            warnings.warn(message, MotionPieceWarning, stacklevel=4)


def _doubts(sample: Mapping[int, Floats], robot: Robot, plan: FitPlan) -> Iterator[str]:
    declared = [places for _, places in in_use(plan.windowing.rotations, plan.names.match(robot))]
    unitless = {place for places in declared if len(places) > 3 for place in places}
    taken = [place for places in declared for place in places]
    for group in find_rotations(np.concatenate(list(sample.values())), robot.names, taken):
        if group.constrained:
            unitless.update(group.columns)
            own = [plan.names.names[plan.names.match(robot)[place]] for place in group.columns]
            yield (
                f"{own[0]} to {own[-1]} hold a {group.noun}, fitted as separate numbers; to bound "
                f"its angle and compose it, pass rotations=[Rotation({group.kind!r}, {own})]"
                + (f" ({group.guess})" if group.guess else "")
            )
    places = [place for place in range(len(robot.names)) if place not in unitless]
    scaled = {number: episode[:, places] for number, episode in sample.items() if len(episode) > 1}
    if scaled and (found := _two_scales(scaled, [robot.names[place] for place in places])):
        yield (
            f"the episodes seem to be in two units: {found}. They share one tolerance for each "
            "column; convert them, or give each group names of its own with columns="
        )


def _two_scales(sample: Mapping[int, Floats], names: Sequence[str]) -> str | None:
    """Divides the episodes at each column's widest gap in size, and compares the two groups."""
    numbers = np.array(list(sample))
    # Not the largest value, since one outlier is no other unit.
    peaks = np.array(
        [np.sort(np.abs(e), axis=0)[(len(e) - 1) * 9 // 10] for e in sample.values()], float
    )
    divisions: dict[tuple[int, ...], tuple[int, ...]] = {}
    for sizes in peaks.T:
        order = np.argsort(sizes, kind="stable")[np.count_nonzero(sizes == 0) :]
        gaps = np.diff(np.log(sizes[order]))
        if len(gaps) and gaps.max() >= math.log(OTHER_UNIT):
            small, large = np.split(numbers[order], [gaps.argmax() + 1])
            divisions[tuple(sorted(small))] = tuple(sorted(large))
    for groups in divisions.items():
        first, second = (profiles_of([sample[n] for n in group]) for group in groups)
        difference = other_units(list(map(Pair, names, first, second)))
        if difference and difference.certain:
            return difference.described(*map(_called, groups))
    return None


def _called(numbers: Sequence[int]) -> str:
    listed = ", ".join(map(str, numbers[:3])) + ", ..." * (len(numbers) > 3)
    return f"episode{'s' * (len(numbers) > 1)} {listed}"
