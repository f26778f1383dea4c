"""The Adroit hand in closed loop: undo a latch and open a door (Rajeswaran et al., 2018)."""

from __future__ import annotations

import copy
import pickle
from pathlib import Path
from typing import Any

import numpy as np
from benchlib.corpus import Array

from policybench.cache import cached
from policybench.task import Policy, padded_chunks

HORIZON, EXECUTED = 6, 3
ROLLOUTS, FRAMES = 50, 66
_HELD = 5  # steps of the simulator in a frame; the demonstrations have 100 noisy ones a second
_OPEN = 1.0  # radians; the simulator flags the door as open there, and every demonstration is
_HINGE = 28  # its place in an observation


class _ArraysOnly(pickle.Unpickler):
    """The demonstrations are someone else's pickle, which must not run code."""

    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] != "numpy" or name not in ("_reconstruct", "ndarray", "dtype"):
            raise pickle.UnpicklingError(f"the demonstrations hold {module}.{name}, not arrays")
        return super().find_class(module, name)


class AdroitDoor:
    """Learns from the 25 human demonstrations in `door-v0_demos.pickle` of hand_dapg."""

    def __init__(self, demonstrations: Path, cache: Path | None = None) -> None:
        from gymnasium_robotics.envs.adroit_hand.adroit_door import AdroitHandDoorEnv

        with demonstrations.open("rb") as stream:
            shown = _ArraysOnly(stream).load()
        self._simulator: Any = AdroitHandDoorEnv()
        self.observations = cached(cache, "adroit-door", lambda: self._replay(shown))
        steps = padded_chunks([np.clip(e["actions"], -1, 1) for e in shown], HORIZON * _HELD)
        self.chunks = steps.reshape(len(steps), HORIZON, _HELD, -1).mean(axis=2)

    def _replay(self, shown: list[Any]) -> Array:
        """What this simulator shows before each action. The recorded one started elsewhere."""
        states = []
        for episode in shown:
            start = {"initial_state_dict": episode["init_state_dict"]}
            states.append(self._simulator.reset(options=start)[0])
            states += [self._simulator.step(action)[0] for action in episode["actions"][:-1]]
        return np.array(states)

    def score(self, policy: Policy, seed: int) -> dict[str, float]:
        """The rate of success. The rollouts take turns in one simulator, each with its own door."""
        simulator, playing = self._simulator, []
        for number in range(ROLLOUTS):
            state = simulator.reset(seed=seed * ROLLOUTS + number)[0]
            playing.append((state, copy.copy(simulator.data), simulator.model.body_pos.copy()))
        for _ in range(FRAMES // EXECUTED):
            chunks = policy(np.array([state for state, *_ in playing]))
            moved = [
                (self._advance(data, layout, chunk[:EXECUTED]), data, layout)
                for (_, data, layout), chunk in zip(playing, chunks, strict=True)
            ]
            if not (playing := [rollout for rollout in moved if rollout[0][_HINGE] < _OPEN]):
                break
        return {"": 1 - len(playing) / ROLLOUTS}

    def _advance(self, data: Any, layout: Array, actions: Array) -> Array:
        import mujoco

        simulator = self._simulator
        simulator.data, simulator.model.body_pos = data, layout
        for controls in simulator.act_mean + np.clip(actions, -1, 1) * simulator.act_rng:
            data.ctrl = controls
            mujoco.mj_step(simulator.model, data, _HELD * simulator.frame_skip)
        return np.asarray(simulator._get_obs())
