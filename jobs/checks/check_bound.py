"""Tries the error bound on seeded cases, for each layout and kind of column.

    python jobs/checks/check_bound.py [--cases 1000000] [--seed 0]

A case is one chunk of one column, or of one rotation. Each batch of cases has a tokenizer of its
own, with its own horizon, unit, offset, tolerance and precision. The error is worked out here, with
NumPy and SciPy, and not by the code that is being checked.
"""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation as SciPy

from motionpiece import MotionPieceWarning, Rotation, Tokenizer

Array = NDArray[Any]
Random = np.random.Generator

LAYOUTS: dict[str, dict[str, Any]] = {
    "time": {"basis": "time"},
    "cosine": {"basis": "cosine"},
    "universal": {"vocabulary": "universal"},
}
FORMS = ("wxyz", "xyzw", "rotvec", "6d", "matrix", "euler-xyz", "euler-ZYZ", "euler-YXZ")
_HORIZONS = (1, 2, 3, 5, 8, 10, 16, 30, 50, 100)
_TRAINING_FRAMES = 200


@dataclass(frozen=True)
class Trial:
    """What to fit, and how to make and judge the chunks of the tokenizer that results."""

    episode: Array  # (T, D)
    options: dict[str, Any]
    chunks: Callable[[Tokenizer, int], Array]
    error: Callable[[Array, Array], Array]  # in the tolerance's unit


def motions(rng: Random, count: int, frames: int) -> Array:
    """(count, frames) within -1 to 1: waves, walks, noise, jumps, spikes and alternations."""
    time, shape = np.arange(frames), (count, frames)
    pace, phase = 10 ** rng.uniform(-2, 0.5, (count, 1)), rng.uniform(0, 7, (count, 1))
    families = [
        np.sin(time * pace + phase),
        np.tanh(rng.normal(0, 0.1, shape).cumsum(axis=1)),
        rng.uniform(-1, 1, shape),
        np.sign(np.sin(time * pace + phase)),
        rng.uniform(-1, 1, shape) * (rng.random(shape) < 0.1),
        np.broadcast_to((-1.0) ** time, shape),
    ]
    return np.asarray(np.choose(rng.integers(len(families), size=(count, 1)), families))


def scalar_chunks(rng: Random, tokenizer: Tokenizer, count: int) -> Array:
    """From a tenth of the tolerance to the edge of reach and, with a gate, far past it."""
    column, horizon = tokenizer.columns[0], tokenizer.horizon
    reach = (column.highest - column.lowest) / column.tolerance
    size = column.tolerance * np.exp(rng.uniform(np.log(0.1), np.log(100 * reach), (2, count, 1)))
    level = rng.uniform(-1, 1, (count, 1)) * size[0] * rng.integers(2, size=(count, 1))
    offsets = level + size[1] * motions(rng, count, horizon)
    # Rounding is likeliest to go wrong on the grid, halfway between its lines, and a hair off.
    half_step = column.step / 2
    on_lines = np.round(offsets / half_step) * half_step
    values = column.median + np.where(rng.random((count, 1)) < 0.3, on_lines, offsets)
    values = np.nextafter(values, values + rng.integers(-1, 2, values.shape))
    margin = min(column.step, (column.highest - column.lowest) / 4)  # for rounding to float32
    inside = np.clip(values, column.lowest + margin, column.highest - margin)
    far = rng.random((count, 1)) < 0.2
    return np.expand_dims(np.where(far, values, inside), 2)


def scalar_trial(kind: str, rng: Random) -> Trial:
    unit = 10 ** rng.uniform(-5, 5)
    offset = unit * rng.choice([0, 1, -30]) * (kind != "delta")
    episode = offset + unit * motions(rng, 4, _TRAINING_FRAMES // 4).reshape(-1, 1)
    options: dict[str, Any] = {"tolerance": unit * 10 ** rng.uniform(-3, 0)}
    chunks = partial(scalar_chunks, rng)
    if kind == "position":
        return Trial(episode, options, chunks, lambda given, back: abs(back - given))
    if kind == "delta":
        options["delta"] = "*"
        return Trial(episode, options, chunks, lambda given, back: abs((back - given).cumsum(1)))
    if kind == "angle":
        period = rng.choice([2 * np.pi, 360, 1])
        episode = (episode / unit * period * rng.random()) % period - rng.choice([0, period / 2])
        options = {"angles": {"*": period}, "tolerance": period * 10 ** rng.uniform(-4, -1)}
        return Trial(episode, options, chunks, partial(around_the_circle, period))

    # Levels come back exactly, even those that are nearer to each other than the tolerance.
    levels = offset + unit * rng.uniform(-1, 1, rng.integers(1, 17)) ** rng.choice([1, 9])
    levels = levels.astype(np.float32).astype(float)

    def mostly_levels(tokenizer: Tokenizer, count: int) -> Array:
        others = chunks(tokenizer, count)
        stray = rng.random(others.shape) < rng.choice([0, 0.2], (count, 1, 1))
        return np.where(stray, others, rng.choice(levels, others.shape))

    def error(given: Array, back: Array) -> Array:
        return np.where(np.isin(given, levels) & (back != given), np.inf, abs(back - given))

    return Trial(np.resize(levels, (_TRAINING_FRAMES, 1)), options, mostly_levels, error)


def around_the_circle(period: float, given: Array, back: Array) -> Array:
    return np.asarray(abs((back - given + period / 2) % period - period / 2))


def rotation_trial(kind: str, rng: Random) -> Trial:
    form, frame = str(rng.choice(FORMS)), str(rng.choice(["world", "body"]))
    centre = SciPy.from_rotvec(rng.choice([0, np.pi]) * (kind == "rotation") * np.eye(3)[0])

    def chunks(count: int, frames: int) -> Array:
        size = np.minimum(10 ** rng.uniform(-4, 1, (count, 1, 1)), np.pi)
        vectors = size * motions(rng, 3 * count, frames).reshape(count, 3, frames).swapaxes(1, 2)
        values = written(form, centre * SciPy.from_rotvec(vectors.reshape(-1, 3)))
        if form in ("wxyz", "xyzw"):
            values *= rng.choice([-1, 1], (len(values), 1))
        return values.reshape(count, frames, -1)

    def poses(values: Array) -> Array:
        matrices = read(form, values.reshape(-1, values.shape[2])).as_matrix()
        matrices = matrices.reshape(*values.shape[:2], 3, 3)
        for time in range(1, values.shape[1] if kind == "turn" else 0):
            pose, turn = matrices[:, time - 1], matrices[:, time]
            matrices[:, time] = turn @ pose if frame == "world" else pose @ turn
        return np.asarray(matrices)

    def error(given: Array, back: Array) -> Array:
        chord = np.linalg.norm(poses(given) - poses(back), axis=(2, 3))
        return np.asarray(np.degrees(2 * np.arcsin(np.minimum(chord / 8**0.5, 1))))

    rotation = Rotation(form, "*", 10 ** rng.uniform(-1.5, 1.3), frame)
    options = {"rotations": [rotation], "delta": "*" if kind == "turn" else ()}
    episode = np.concatenate(chunks(4, _TRAINING_FRAMES // 4))
    return Trial(episode, options, lambda tok, count: chunks(count, tok.horizon), error)


def written(form: str, rotations: Any) -> Array:
    """(N, columns) from N of SciPy's rotations."""
    if form.startswith("euler-"):
        return np.asarray(rotations.as_euler(form[6:]))
    if form in ("wxyz", "xyzw"):
        return np.roll(np.asarray(rotations.as_quat()), form == "wxyz", axis=1)
    if form == "rotvec":
        return np.asarray(rotations.as_rotvec())
    return np.asarray(rotations.as_matrix().reshape(-1, 9)[:, : 6 if form == "6d" else 9])


def read(form: str, values: Array) -> Any:
    """SciPy's rotations from (..., columns)."""
    values = np.array(values, float).reshape(-1, values.shape[-1])
    if form.startswith("euler-"):
        return SciPy.from_euler(form[6:], values)
    if form in ("wxyz", "xyzw"):
        return SciPy.from_quat(np.roll(values, -(form == "wxyz"), axis=1))
    if form == "rotvec":
        return SciPy.from_rotvec(values)
    if form == "6d":
        values = np.hstack([values, np.cross(values[:, :3], values[:, 3:])])
    return SciPy.from_matrix(values.reshape(-1, 3, 3))


TRIALS = {
    **dict.fromkeys(("position", "delta", "angle", "discrete"), scalar_trial),
    **dict.fromkeys(("rotation", "turn"), rotation_trial),
}
PAIRS = [
    (layout, kind)
    for layout in LAYOUTS
    for kind, trial in TRIALS.items()
    if (layout, trial) != ("time", rotation_trial)
]


def largest_share(layout: str, kind: str, count: int, seed: list[int]) -> float:
    """The largest error over `count` cases of one tokenizer, as a share of its tolerance."""
    rng = np.random.default_rng(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", MotionPieceWarning)
        warnings.filterwarnings("ignore", "Gimbal lock")
        trial, dtype = TRIALS[kind](kind, rng), rng.choice(["float32", "float64"])
        options = {**LAYOUTS[layout], **trial.options}
        tokenizer = Tokenizer.fit([trial.episode], int(rng.choice(_HORIZONS)), stride=4, **options)
        chunks = trial.chunks(tokenizer, count).astype(dtype)
    back = tokenizer.decode_flat(*tokenizer.encode_flat(chunks))
    return float(trial.error(chunks.astype(float), back).max() / tokenizer.tolerance[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=1_000_000, help="for each layout and kind")
    parser.add_argument("--tokenizers", type=int, default=200, help="that share those cases")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    count, broken = -(-options.cases // options.tokenizers), False
    for pair, (layout, kind) in enumerate(PAIRS):
        seeds = [[options.seed, pair, n] for n in range(options.tokenizers)]
        shares = np.array([largest_share(layout, kind, count, seed) for seed in seeds])
        over = [seed for seed, share in zip(seeds, shares, strict=True) if not share <= 1]
        verdict = f"BROKEN with seeds {over}" if over else "holds"
        cases = f"{count * len(seeds):,} cases"
        print(f"{layout}, {kind}: {cases}, at most {shares.max():.6f}, {verdict}", flush=True)
        broken |= bool(over)
    sys.exit(broken)


if __name__ == "__main__":
    main()
