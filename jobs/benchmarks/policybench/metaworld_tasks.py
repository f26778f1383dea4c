"""MetaWorld in closed loop (Yu et al., 2019): one policy for four scenes, told which it is in."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from benchlib.corpus import Array

from policybench.cache import cached
from policybench.task import Policy, padded_chunks

SCENES = {
    "metaworld": ("box-close", "coffee-pull", "disassemble", "stick-pull"),
    "metaworld-choosing": ("assembly", "hammer", "peg-insert-side", "shelf-place"),
}
HORIZON, EXECUTED = 16, 8
DEMONSTRATIONS, ROLLOUTS, FRAMES = 50, 40, 200
_JUDGED_EVERY = 4  # frames; judging success costs more than the physics
_NOISE, _NOISE_MEMORY = 0.1, 0.8  # a demonstrator's hand wanders; it does not jump every frame


def _observe(scenes: Sequence[str], scene: str, states: Array) -> Array:
    """The simulator's state, the gaps between hand, objects and goal, and the scene."""
    hand, first, second, goal = (states[:, start : start + 3] for start in (0, 4, 11, 36))
    which = np.tile(np.array(scenes) == scene, (len(states), 1))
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


class _Rollout:
    """A freshly reset simulator's own state. Building a model is slow, so rollouts share one."""

    def __init__(self, simulator: Any) -> None:
        self.state, self.succeeded = simulator.reset()[0], False
        self._layout = simulator.model.body_pos.copy(), simulator.model.site_pos.copy()
        self._simulator = object.__new__(type(simulator))
        for name, value in vars(simulator).items():
            own = name == "data" or isinstance(value, np.ndarray)
            vars(self._simulator)[name] = copy.copy(value) if own else value

    def advance(self, actions: Array) -> None:
        import mujoco

        simulator = self._simulator
        model, data = simulator.model, simulator.data
        model.body_pos, model.site_pos = self._layout
        for frame, action in enumerate(np.clip(actions, -1, 1), 1):
            if frame % _JUDGED_EVERY == 0:
                self.state, *_, info = simulator.step(action)
                self.succeeded = self.succeeded or bool(info["success"])
                continue
            simulator.set_xyz_action(action[:3])
            data.ctrl = action[3], -action[3]
            mujoco.mj_step(model, data, simulator.frame_skip)
            if frame == len(actions) - 1:  # the next state holds this frame's too
                mujoco.mj_kinematics(model, data)
                simulator._get_obs()


class MetaWorld:
    def __init__(self, scenes: Sequence[str], cache: Path | None = None) -> None:
        self._scenes, shown = scenes, []
        for scene in scenes:
            make = partial(_demonstrate, scene, DEMONSTRATIONS)
            episodes = cached(cache, f"{scene}-{DEMONSTRATIONS}", make)
            shown += [(scene, *episode) for episode in episodes]
        self.observations = np.concatenate([_observe(scenes, s, states) for s, states, _ in shown])
        self.chunks = padded_chunks([actions for *_, actions in shown], HORIZON)
        self._simulators = {scene: _simulator(scene) for scene in scenes}

    def score(self, policy: Policy, seed: int) -> dict[str, float]:
        """Each scene's rate of success. All rollouts go through the policy as one batch."""
        rollouts = []
        for scene, simulator in self._simulators.items():
            simulator.seed(1 + seed)
            rollouts += [(scene, _Rollout(simulator)) for _ in range(ROLLOUTS)]
        for _ in range(FRAMES // EXECUTED):
            if not (playing := [(s, rollout) for s, rollout in rollouts if not rollout.succeeded]):
                break
            seen = [_observe(self._scenes, s, rollout.state[None]) for s, rollout in playing]
            for (_, rollout), chunk in zip(playing, policy(np.concatenate(seen)), strict=True):
                rollout.advance(chunk[:EXECUTED])
        return {
            scene: sum(rollout.succeeded for s, rollout in rollouts if s == scene) / ROLLOUTS
            for scene in self._scenes
        }
