"""A seeded, simulated dataset for the demo."""

from __future__ import annotations

import json
import os
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from motionpiece.storage import Location

ARM_COLUMNS: tuple[str, ...] = (
    "base",
    "shoulder",
    "elbow",
    "wrist_pitch",
    "wrist_yaw",
    "wrist_roll",
    "gripper",
)
_ARM_FPS = 30
_LINK_METRES = 0.3
_FILES_PER_CHUNK = 1000
_V2_PATH = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"

Where = str | os.PathLike[str] | Location


def write_pick_and_place(folder: Where, episodes: int = 40, seed: int = 0) -> None:
    """A 6-joint arm (radians) with a binary gripper moves a block, as LeRobot v2.1 at 30 Hz."""
    root, task = Location.of(folder), "pick up the block and put it down"
    lines, statistics, frames = [], [], 0
    for episode in range(episodes):
        actions = _pick_and_place(np.random.default_rng([seed, episode]))
        # The arm follows its commands two frames late.
        features = {
            "action": actions,
            "observation.state": actions[np.r_[0, 0, : len(actions) - 2]],
        }
        path = _V2_PATH.format(episode_chunk=episode // _FILES_PER_CHUNK, episode_index=episode)
        _write_table(root / path, _frames(features, episode, frames))
        lines.append({"episode_index": episode, "tasks": [task], "length": len(actions)})
        stats = {name: _statistics(values) for name, values in features.items()}
        statistics.append({"episode_index": episode, "stats": stats})
        frames += len(actions)
    tasks = [{"task_index": 0, "task": task}]
    for name, rows in (("episodes", lines), ("episodes_stats", statistics), ("tasks", tasks)):
        text = "".join(json.dumps(row) + "\n" for row in rows)
        (root / f"meta/{name}.jsonl").write_bytes(text.encode())
    (root / "meta/info.json").write_bytes(json.dumps(_info(episodes, frames), indent=2).encode())


def _pick_and_place(random: np.random.Generator) -> NDArray[np.float32]:
    home = np.array([0.25, 0.0, 0.3, 0.0])  # x, y, z in metres, and the gripper's turn.
    block = random.uniform([0.25, -0.25, 0.02, -0.7], [0.45, -0.05, 0.04, 0.7])
    goal = random.uniform([0.25, 0.05, 0.02, -0.3], [0.45, 0.25, 0.08, 0.3])
    lift = np.array([0, 0, random.uniform(0.1, 0.18), 0])
    steps = [  # Where to, in how many seconds, and whether the gripper is closed on the way.
        (home, 0.4, 0),
        (block + lift, 1.4, 0),
        (block, 0.9, 0),
        (block, 0.5, 1),
        (block + lift, 0.8, 1),
        (goal + lift, 1.5, 1),
        (goal, 0.9, 1),
        (goal, 0.5, 0),
        (goal + lift, 0.7, 0),
        (home, 1.3, 0),
    ]
    poses, grips, pose = [], [], home
    for target, seconds, closed in steps:
        count = round(seconds * random.uniform(0.75, 1.3) * _ARM_FPS)
        progress = minimum_jerk(np.arange(1, count + 1) / count)[:, None]
        # An operator's hand bows away from the straight line.
        bow = random.normal(0, 0.06, 4) * np.linalg.norm((target - pose)[:3])
        poses.append(pose + (target - pose) * progress + bow * np.sin(np.pi * progress))
        grips.append(np.full(count, closed))
        pose = target
    x, y, z, turn = np.concatenate(poses).T
    base, reach = np.arctan2(y, x), np.hypot(x, y)
    elbow = -2 * np.arccos(np.minimum(np.hypot(reach, z) / (2 * _LINK_METRES), 1))
    shoulder = np.arctan2(z, reach) - elbow / 2
    pitch = -np.pi / 2 - shoulder - elbow  # Keeps the gripper pointing down.
    joints = np.column_stack([base, shoulder, elbow, pitch, 0.3 * base + 0.2 * turn, turn - base])
    joints += random.normal(0, 0.0005, joints.shape)
    return np.column_stack([joints, np.concatenate(grips)]).astype(np.float32)


def minimum_jerk(time: NDArray[Any]) -> NDArray[Any]:
    """How far a smooth reach has come, for times from 0 to 1."""
    return np.asarray(time * time * time * (10 + time * (6 * time - 15)))


def _frames(features: dict[str, NDArray[np.float32]], episode: int, first_frame: int) -> Any:
    frame = np.arange(len(features["action"]))
    columns = {
        name: pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
        for name, values in features.items()
    }
    columns["timestamp"] = (frame / _ARM_FPS).astype(np.float32)
    columns["frame_index"] = frame
    columns["episode_index"] = np.full_like(frame, episode)
    columns["index"] = first_frame + frame
    columns["task_index"] = np.zeros_like(frame)
    return pa.table(columns)


def _statistics(values: NDArray[np.float32]) -> dict[str, Any]:
    found = {name: getattr(values, name)(axis=0).tolist() for name in ("min", "max", "mean", "std")}
    return {**found, "count": [len(values)]}


def _write_table(file: Location, table: Any) -> None:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink)
    file.write_bytes(memoryview(sink.getvalue()))


def _info(episodes: int, frames: int) -> dict[str, Any]:
    arm = {"dtype": "float32", "shape": [len(ARM_COLUMNS)], "names": ARM_COLUMNS}
    features: dict[str, Any] = {"action": arm, "observation.state": arm}
    features["timestamp"] = {"dtype": "float32", "shape": [1], "names": None}
    for column in ("frame_index", "episode_index", "index", "task_index"):
        features[column] = {"dtype": "int64", "shape": [1], "names": None}
    return {
        "codebase_version": "v2.1",
        "robot_type": "simulated",
        "total_episodes": episodes,
        "total_frames": frames,
        "total_tasks": 1,
        "chunks_size": _FILES_PER_CHUNK,
        "fps": _ARM_FPS,
        "splits": {"train": f"0:{episodes}"},
        "data_path": _V2_PATH,
        "video_path": None,
        "features": features,
    }
