"""PushT in closed loop: push a T-shaped block onto a target (Chi et al., 2023)."""

from __future__ import annotations

from typing import Any

import numpy as np
from benchlib.corpus import Array

from policybench.task import Policy, padded_chunks

HORIZON, EXECUTED = 16, 8
ROLLOUTS, FRAMES = 100, 304
_HALF_TABLE = 256  # pixels
_COVERAGE_EVERY = 4  # frames; working it out is most of the simulator's time


def _observe(states: Array, previous: Array) -> Array:
    """From rows of (agent x, y, block x, y, angle), now and one frame earlier."""
    agent, block = states[:, :2], states[:, 2:4]
    cos, sin, gap = np.cos(states[:, 4]), np.sin(states[:, 4]), agent - block
    turned = [cos * gap[:, 0] + sin * gap[:, 1], cos * gap[:, 1] - sin * gap[:, 0]]
    return np.column_stack([agent, block, cos, sin, gap, *turned, agent - previous[:, :2]])


class PushT:
    def __init__(self, replay_buffer: str, relative: bool, rollouts: int = ROLLOUTS) -> None:
        import zarr

        stored: Any = zarr.open(replay_buffer, mode="r")
        ends = stored["meta/episode_ends"][:-1]
        states, actions = (np.split(stored[f"data/{key}"][:], ends) for key in ("state", "action"))
        self._relative, self._rollouts = relative, rollouts
        self.observations = np.concatenate(
            [_observe(s, np.vstack([s[:1], s[:-1]])) for s in states]
        )
        origins = self._origins(np.concatenate(states))
        chunks = padded_chunks(actions, HORIZON).astype(float) - origins
        # Either way the actions run from about -1 to 1, as every tokenizer expects.
        self._unit = float(np.percentile(np.abs(chunks), 98)) if relative else _HALF_TABLE
        self.chunks = chunks / self._unit

    def _origins(self, states: Array) -> Array:
        return states[:, None, :2] if self._relative else np.array(_HALF_TABLE)

    def score(self, policy: Policy, seed: int) -> dict[str, float]:
        """The mean of each rollout's best coverage of the target, where 95% counts as 1."""
        tables = [_table() for _ in range(self._rollouts)]
        states = np.array([t.reset(seed=seed * ROLLOUTS + n)[0] for n, t in enumerate(tables)])
        previous, best = states.copy(), np.zeros(len(tables))
        for _ in range(FRAMES // EXECUTED):
            if not len(playing := np.flatnonzero(best < 1)):
                break
            chunks = policy(_observe(states[playing], previous[playing])) * self._unit
            targets = np.clip(chunks + self._origins(states[playing]), 0, 2 * _HALF_TABLE)
            for index, chunk in zip(playing, targets, strict=True):
                for frame, target in enumerate(chunk[:EXECUTED], 1):
                    tables[index].scoring = frame % _COVERAGE_EVERY == 0
                    previous[index] = states[index]
                    states[index], reward, *_ = tables[index].step(tuple(target.tolist()))
                    best[index] = max(best[index], reward)
        return {"": float(best.mean())}


def _table() -> Any:
    from gym_pusht.envs import PushTEnv

    table = PushTEnv(obs_type="state")
    coverage = table._get_coverage
    table._get_coverage = lambda: coverage() if table.scoring else 0.0
    table._get_info = dict
    return table
