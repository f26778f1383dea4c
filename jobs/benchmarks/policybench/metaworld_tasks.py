"""MetaWorld in closed loop (Yu et al., 2019): one policy for four scenes, told which it is in."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from benchlib.corpus import Array

from policybench.task import Policy, padded_chunks

SCENES = ("box-close", "coffee-pull", "disassemble", "stick-pull")
HORIZON, EXECUTED = 16, 8
DEMONSTRATIONS, ROLLOUTS, FRAMES = 50, 40, 200
_NOISE, _NOISE_MEMORY = 0.1, 0.8  # a demonstrator's hand wanders; it does not jump every frame


def _observe(scene: str, states: Array) -> Array:
    """The simulator's state, the gaps between hand, objects and goal, and the scene."""
    hand, first, second, goal = (states[:, start : start + 3] for start in (0, 4, 11, 36))
    which = np.tile(np.array(SCENES) == scene, (len(states), 1))
    velocity = states[:, :4] - states[:, 18:22]
    gaps = [first - hand, second - hand, goal - first]
    return np.column_stack([states[:, :18], goal, velocity, *gaps, which])


def _simulator(scene: str) -> Any:
    from metaworld.env_dict import ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE

    simulator = ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE[f"{scene}-v3-goal-observable"](seed=0)
    simulator._freeze_rand_vec, simulator.seeded_rand_vec = False, True  # a new layout each reset
    return simulator


def _demonstrate(scene: str, count: int) -> list[tuple[Array, Array]]:
    """The (states, actions) of successful runs of the scripted expert, under noise."""
    from metaworld.policies import ENV_POLICY_MAP

    simulator, expert = _simulator(scene), ENV_POLICY_MAP[f"{scene}-v3"]()
    simulator.seed(0)
    rng, episodes = np.random.default_rng(0), list[tuple[Array, Array]]()
    while len(episodes) < count:
        states, actions, noise = [simulator.reset()[0]], [], np.zeros(4)
        for _ in range(FRAMES):
            fresh = rng.normal(size=3) * _NOISE * (1 - _NOISE_MEMORY**2) ** 0.5
            noise[:3] = _NOISE_MEMORY * noise[:3] + fresh
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # the experts warn that their actions are clipped
                actions.append(np.clip(expert.get_action(states[-1].copy()) + noise, -1, 1))
            state, *_, info = simulator.step(actions[-1])
            if info["success"]:
                episodes.append((np.array(states), np.array(actions)))
                break
            states.append(state)
    return episodes


class MetaWorld:
    steps, batch = 2000, 128

    def __init__(self, demonstrations: int = DEMONSTRATIONS, rollouts: int = ROLLOUTS) -> None:
        shown = [(s, *episode) for s in SCENES for episode in _demonstrate(s, demonstrations)]
        self._rollouts = rollouts
        self.observations = np.concatenate([_observe(scene, states) for scene, states, _ in shown])
        self.chunks = padded_chunks([actions for *_, actions in shown], HORIZON)

    def score(self, policy: Policy, seed: int) -> dict[str, float]:
        """Each scene's rate of success."""
        return {scene: self._play(scene, policy, seed) for scene in SCENES}

    def _play(self, scene: str, policy: Policy, seed: int) -> float:
        simulator, successes = _simulator(scene), 0
        simulator.seed(1 + seed)
        for _ in range(self._rollouts):
            state = simulator.reset()[0]
            for frame in range(FRAMES):
                if frame % EXECUTED == 0:
                    chunk = policy(_observe(scene, state[None]))[0]
                state, *_, info = simulator.step(np.clip(chunk[frame % EXECUTED], -1, 1))
                if info["success"]:
                    successes += 1
                    break
        return successes / self._rollouts
