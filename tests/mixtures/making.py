"""Small datasets of simulated robots, written to the current folder."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.spatial.transform import Rotation as Turn

from tests.evaluation.making import waves

JOINTS = ["hip", "knee", "wrist"]
QUICK = ["--horizon", 6, "--stride", 4, "--vocab-size", 500, "--threads", 1]


def arm(seed=0, scale=1.0, width=3, episodes=6, frames=60):
    return [episode * scale for episode in waves([frames] * episodes, width, seed)]


def write(name, episodes, names=JOINTS, fps=30, **more_columns):
    """A LeRobot folder, whose frames are numbered from 100."""
    lengths = [len(episode) for episode in episodes]
    columns = {
        "episode_index": np.repeat(range(len(lengths)), lengths),
        "frame_index": np.concatenate([100 + np.arange(length) for length in lengths]),
    }
    for column, values in {"action": episodes, **more_columns}.items():
        columns[column] = np.concatenate(values).tolist()
    for folder in ("data", "meta"):
        Path(name, folder).mkdir(parents=True)
    pq.write_table(pa.table(columns), Path(name, "data/frames.parquet"))
    action = {"dtype": "float64", "shape": [episodes[0].shape[1]], "names": names}
    Path(name, "meta/info.json").write_text(
        json.dumps({"fps": fps, "features": {"action": action}})
    )


def mixture(*datasets, file="mix.json", **others):
    Path(file).write_text(json.dumps({"datasets": datasets, **others}))
    return file


def poses(seed=0, frames=60, episodes=4):
    """Smooth orientations, far from the identity."""
    rest = Turn.from_rotvec([2.0, -1.0, 0.7])
    return [rest * Turn.from_rotvec(0.6 * wave) for wave in waves([frames] * episodes, 3, seed)]


def numbers(turns, kind):
    if kind in ("wxyz", "xyzw"):
        return np.roll(turns.as_quat(), kind == "wxyz", axis=1)
    if kind in ("6d", "matrix"):
        return turns.as_matrix().reshape(-1, 9)[:, : 6 if kind == "6d" else 9]
    return turns.as_rotvec() if kind == "rotvec" else turns.as_euler(kind.removeprefix("euler-"))


def turns_of(values, kind):
    if kind in ("wxyz", "xyzw"):
        return Turn.from_quat(np.roll(values, -(kind == "wxyz"), axis=1))
    if kind in ("6d", "matrix"):
        first, second = values[:, :3], values[:, 3:6]
        return Turn.from_matrix(np.stack([first, second, np.cross(first, second)], axis=1))
    if kind == "rotvec":
        return Turn.from_rotvec(values)
    return Turn.from_euler(kind.removeprefix("euler-"), values)
