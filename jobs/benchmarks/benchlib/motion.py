"""Seeded, simulated motion of any length and width."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from motionpiece.datasets.simulate import minimum_jerk


def varied_motion(frames: int, columns: int) -> list[NDArray[np.float32]]:
    """(T, D) episodes of reaches, pauses, oscillation and noise. The last column is a gripper."""
    for_lengths, for_actions = (np.random.default_rng([0, 0, stream]) for stream in (0, 1))
    ends = np.cumsum(for_lengths.integers(100, 601, frames // 100))
    return np.split(_varied_actions(for_actions, frames, columns), ends[ends < frames])


def _varied_actions(random: np.random.Generator, frames: int, columns: int) -> NDArray[np.float32]:
    """Motion is a chain of moves. All is drawn per move and then spread over its frames."""
    durations = random.integers(6, 50, frames // 6 + 1)
    durations = durations[: np.searchsorted(np.cumsum(durations), frames) + 1]
    count = len(durations)

    def per_frame(values: NDArray[Any]) -> NDArray[np.float32]:
        return np.repeat(values.astype(np.float32), durations, axis=0)[:frames]

    elapsed = np.arange(frames) - np.repeat(np.cumsum(durations) - durations, durations)[:frames]
    time = (elapsed.astype(np.float32) / per_frame(durations))[:, None]
    moving = random.random((count, 1)) > 0.2
    involved = moving & (random.random((count, columns)) < 0.75)

    # A walk folded by a sine stays inside the joint limits, with both long and fine reaches.
    strides = random.normal(size=(count, columns)) * random.lognormal(-1.6, 0.8, (count, 1))
    walk = np.vstack([random.uniform(-3, 3, (1, columns)), strides * involved]).cumsum(axis=0)
    targets = np.sin(walk) * np.linspace(2.0, 0.8, columns)
    actions = per_frame(targets[:-1])
    actions += per_frame(np.diff(targets, axis=0)) * minimum_jerk(time)

    wiping = involved & (random.random((count, 1)) < 0.15)
    swing = per_frame(wiping * random.normal(0, 0.12, (count, columns)))
    cycles = per_frame(random.uniform(0.04, 0.16, (count, 1)) * durations[:, None])
    actions += swing * (np.sin(np.float32(2 * np.pi) * cycles * time) * 4 * time * (1 - time))
    tremor = per_frame(moving * random.lognormal(-6, 0.6, (count, 1)))
    actions += random.standard_normal((frames, columns), np.float32) * tremor
    if columns > 1:
        actions[:, -1] = per_frame(np.cumsum(random.random(count) < 0.2) % 2)
    return actions
