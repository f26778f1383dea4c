"""Seeded, simulated datasets: a small one for the demo, and one of any size for benchmarks."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from motionpiece.errors import DatasetError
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
FRAMES_PER_FILE = 500_000
_ARM_FPS = 30
_LINK_METRES = 0.3
_FILES_PER_CHUNK = 1000
_ROW_GROUP_FRAMES = 65_536
_V2_PATH = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
_V3_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"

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
        _write_table(root / path, _frames(features, [len(actions)], episode, frames, _ARM_FPS))
        lines.append({"episode_index": episode, "tasks": [task], "length": len(actions)})
        stats = {name: _statistics(values) for name, values in features.items()}
        statistics.append({"episode_index": episode, "stats": stats})
        frames += len(actions)
    tasks = [{"task_index": 0, "task": task}]
    for name, rows in (("episodes", lines), ("episodes_stats", statistics), ("tasks", tasks)):
        text = "".join(json.dumps(row) + "\n" for row in rows)
        (root / f"meta/{name}.jsonl").write_bytes(text.encode())
    names = dict.fromkeys(("action", "observation.state"), ARM_COLUMNS)
    _write_info(root, "v2.1", _V2_PATH, names, episodes, frames, _ARM_FPS)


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
        progress = _minimum_jerk(np.arange(1, count + 1) / count)[:, None]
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


def _minimum_jerk(time: NDArray[Any]) -> NDArray[Any]:
    """How far a smooth reach has come, for times from 0 to 1."""
    return np.asarray(time * time * time * (10 + time * (6 * time - 15)))


@dataclass(frozen=True)
class VariedFile:
    """All that is needed to write one file of a varied-motion dataset, in any process."""

    number: int
    first_episode: int
    first_frame: int
    episode_lengths: tuple[int, ...]
    columns: int
    seed: int
    fps: float

    def actions(self) -> NDArray[np.float32]:
        random = np.random.default_rng([self.seed, self.number, 1])
        return _varied_actions(random, sum(self.episode_lengths), self.columns)


def plan_varied_motion(
    frames: int,
    columns: int,
    seed: int = 0,
    fps: float = 15,
    frames_per_file: int = FRAMES_PER_FILE,
) -> list[VariedFile]:
    """The files of a dataset of exactly `frames` frames, in episodes of at most 600."""
    if min(frames, columns, frames_per_file) < 1:
        raise DatasetError("simulated motion needs at least one frame and one column")
    files, episodes = [], 0
    for number, first_frame in enumerate(range(0, frames, frames_per_file)):
        size = min(frames_per_file, frames - first_frame)
        ends = np.cumsum(np.random.default_rng([seed, number, 0]).integers(100, 601, size // 100))
        lengths = tuple(np.diff(np.r_[0, ends[ends < size], size]).tolist())
        files.append(VariedFile(number, episodes, first_frame, lengths, columns, seed, fps))
        episodes += len(lengths)
    return files


def varied_motion(frames: int, columns: int, seed: int = 0) -> list[NDArray[np.float32]]:
    """(T, D) episodes of reaches, pauses, oscillation and noise.

    The last of several columns is a gripper. `write_varied_motion` writes the same episodes when
    `frames_per_file` has its default.
    """
    return [
        episode
        for file in plan_varied_motion(frames, columns, seed)
        for episode in np.split(file.actions(), np.cumsum(file.episode_lengths)[:-1])
    ]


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
    actions += per_frame(np.diff(targets, axis=0)) * _minimum_jerk(time)

    wiping = involved & (random.random((count, 1)) < 0.15)
    swing = per_frame(wiping * random.normal(0, 0.12, (count, columns)))
    cycles = per_frame(random.uniform(0.04, 0.16, (count, 1)) * durations[:, None])
    actions += swing * (np.sin(np.float32(2 * np.pi) * cycles * time) * 4 * time * (1 - time))
    tremor = per_frame(moving * random.lognormal(-6, 0.6, (count, 1)))
    actions += random.standard_normal((frames, columns), np.float32) * tremor
    if columns > 1:
        actions[:, -1] = per_frame(np.cumsum(random.random(count) < 0.2) % 2)
    return actions


def write_varied_motion(
    where: Where,
    frames: int,
    columns: int,
    seed: int = 0,
    fps: float = 15,
    frames_per_file: int = FRAMES_PER_FILE,
) -> None:
    """Writes varied motion as LeRobot v3.0, holding one file in memory at a time."""
    files = plan_varied_motion(frames, columns, seed, fps, frames_per_file)
    for file in files:
        write_varied_file(where, file)
    write_varied_metadata(where, files)


def write_varied_file(where: Where, file: VariedFile) -> None:
    chunk, number = divmod(file.number, _FILES_PER_CHUNK)
    lengths = list(file.episode_lengths)
    table = _frames(
        {"action": file.actions()}, lengths, file.first_episode, file.first_frame, file.fps
    )
    _write_table(Location.of(where) / _V3_PATH.format(chunk_index=chunk, file_index=number), table)


def write_varied_metadata(where: Where, files: list[VariedFile]) -> None:
    root, task = Location.of(where), "varied motion"
    lengths = np.concatenate([file.episode_lengths for file in files])
    numbers = np.repeat([f.number for f in files], [len(f.episode_lengths) for f in files])
    ends = np.cumsum(lengths)
    episodes = {
        "episode_index": np.arange(len(lengths)),
        "tasks": pa.repeat([task], len(lengths)),
        "length": lengths,
        "data/chunk_index": numbers // _FILES_PER_CHUNK,
        "data/file_index": numbers % _FILES_PER_CHUNK,
        "dataset_from_index": ends - lengths,
        "dataset_to_index": ends,
    }
    _write_table(root / "meta/episodes/chunk-000/file-000.parquet", pa.table(episodes))
    _write_table(root / "meta/tasks.parquet", pa.table({"task_index": [0], "task": [task]}))
    joints = [f"joint_{place}" for place in range(max(files[0].columns - 1, 1))]
    names = (*joints, "gripper")[: files[0].columns]
    _write_info(
        root, "v3.0", _V3_PATH, {"action": names}, len(lengths), int(ends[-1]), files[0].fps
    )


def _frames(
    features: dict[str, NDArray[np.float32]],
    lengths: list[int],
    first_episode: int,
    first_frame: int,
    fps: float,
) -> Any:
    rows = np.arange(sum(lengths))
    frame = rows - np.repeat(np.cumsum(lengths) - lengths, lengths)
    columns = {
        name: pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
        for name, values in features.items()
    }
    columns["timestamp"] = (frame / fps).astype(np.float32)
    columns["frame_index"] = frame
    columns["episode_index"] = first_episode + np.repeat(np.arange(len(lengths)), lengths)
    columns["index"] = first_frame + rows
    columns["task_index"] = np.zeros_like(rows)
    return pa.table(columns)


def _statistics(values: NDArray[np.float32]) -> dict[str, Any]:
    found = {name: getattr(values, name)(axis=0).tolist() for name in ("min", "max", "mean", "std")}
    return {**found, "count": [len(values)]}


def _write_table(file: Location, table: Any) -> None:
    sink = pa.BufferOutputStream()
    # Floats hardly repeat, so trying a dictionary on them only costs time.
    repeating = ["timestamp", "frame_index", "episode_index", "task_index"]
    pq.write_table(table, sink, row_group_size=_ROW_GROUP_FRAMES, use_dictionary=repeating)
    file.write_bytes(memoryview(sink.getvalue()))


def _write_info(
    root: Location,
    version: str,
    data_path: str,
    names: dict[str, tuple[str, ...]],
    episodes: int,
    frames: int,
    fps: float,
) -> None:
    features: dict[str, Any] = {
        column: {"dtype": "float32", "shape": [len(values)], "names": values}
        for column, values in names.items()
    }
    features["timestamp"] = {"dtype": "float32", "shape": [1], "names": None}
    for column in ("frame_index", "episode_index", "index", "task_index"):
        features[column] = {"dtype": "int64", "shape": [1], "names": None}
    info = {
        "codebase_version": version,
        "robot_type": "simulated",
        "total_episodes": episodes,
        "total_frames": frames,
        "total_tasks": 1,
        "chunks_size": _FILES_PER_CHUNK,
        "fps": fps,
        "splits": {"train": f"0:{episodes}"},
        "data_path": data_path,
        "video_path": None,
        "features": features,
    }
    (root / "meta/info.json").write_bytes(json.dumps(info, indent=2).encode())
