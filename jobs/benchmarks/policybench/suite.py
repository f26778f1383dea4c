"""The tasks, what a policy may spend on each, and which of them designs may be chosen on."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from policybench.adroit import AdroitDoor
from policybench.metaworld_tasks import SCENES, MetaWorld
from policybench.open_loop import OpenLoop
from policybench.pusht import PushT
from policybench.task import Task
from policybench.training import Budget

WIDTH = 128
MIXTURE = "franka-lila+cr5-banana+aloha-sim-insertion:10"
_OPEN_LOOP = Budget(800, 48, WIDTH)
WITH_LANGUAGE_MODEL = Budget(200, 16, 768, pretrained=True)

CHOOSING = {
    "pusht": Budget(3000, 128, WIDTH),
    "metaworld-choosing": Budget(1500, 64, WIDTH),
    "so101-oc:30": _OPEN_LOOP,
    "reachy2-emotions:16": _OPEN_LOOP,
}
"""Designs and aids are tuned on these, with seeds from 100."""

REPORTED = {
    "pusht-relative": Budget(2000, 64, WIDTH),
    "metaworld": Budget(1500, 64, WIDTH),
    "adroit-door": Budget(800, 32, WIDTH),
    "franka-lila:16": _OPEN_LOOP,
    "cr5-banana:10": _OPEN_LOOP,
    "g1-inspire:16": Budget(800, 32, WIDTH),
    MIXTURE: _OPEN_LOOP,
}
"""Nothing is tuned on these. Their seeds are 0, 1 and 2."""


@dataclass(frozen=True)
class Places:
    """Folders and files that every node can reach."""

    datasets: Path
    pusht: Path | None = None
    adroit: Path | None = None
    fast_plus: Path | None = None
    vocabulary: Path | None = None
    cache: Path | None = None


def budget_of(task: str) -> Budget:
    return (CHOOSING | REPORTED).get(task, _OPEN_LOOP)


@functools.lru_cache(maxsize=1)
def load_robots(task: str, places: Places) -> list[Task]:
    """A task for each robot that the policy serves. Only a mixture has more than one."""
    if task in SCENES:
        return [MetaWorld(SCENES[task], places.cache)]
    if task in ("pusht", "pusht-relative"):
        return [PushT(str(places.pusht), relative=task != "pusht")]
    if task == "adroit-door":
        assert places.adroit is not None
        return [AdroitDoor(places.adroit, places.cache)]
    names, _, horizon = task.rpartition(":")
    datasets = [str(places.datasets / name) for name in names.split("+")]
    robots = [OpenLoop(where, int(horizon), len(datasets)) for where in datasets]
    # Each robot's observation has places of its own, which are zero for the others.
    ends = np.cumsum([robot.observations.shape[1] for robot in robots])
    for robot, end in zip(robots, ends, strict=True):
        margins = (0, 0), (end - robot.observations.shape[1], ends[-1] - end)
        robot.observations = np.pad(robot.observations, margins)
        robot.held_observations = np.pad(robot.held_observations, margins)
    return list(robots)
