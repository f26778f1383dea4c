"""Small datasets whose every value tells which episode and frame it belongs to."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from motionpiece.datasets import Selection, open_dataset

NAMES = ["shoulder", "elbow", "gripper"]
V2_PATH = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
V3_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"


def motion(episode, frames, width=3):
    return (1000 * episode + np.arange(frames)[:, None] + np.arange(width) / 4).astype(np.float32)


def lists(values, kind=None):
    return pa.array(list(values), kind or pa.list_(pa.float32()))


def rows(lengths, ids=None, first=0):
    """Episodes `motion(first)`, `motion(first + 1)`, ... stored under the given ids."""
    frame = np.concatenate([np.arange(length) for length in lengths])
    ids = first + np.arange(len(lengths)) if ids is None else ids
    return pa.table(
        {
            "action": lists(np.concatenate(expected(lengths, first))),
            "episode_index": np.repeat(ids, lengths),
            "frame_index": frame,
            "timestamp": frame / 30,
        }
    )


def expected(lengths, first=0):
    return [motion(first + place, length) for place, length in enumerate(lengths)]


def replace(table, name, values):
    return table.set_column(table.schema.get_field_index(name), name, pa.array(values))


def write(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, **options)
    return path


def write_lerobot(root, lengths, version="v2.1", action=None, **info):
    feature = {"dtype": "float32", "shape": [3], "names": NAMES, **(action or {})}
    stated = {
        "codebase_version": version,
        "fps": 30,
        "total_episodes": len(lengths),
        "total_frames": sum(lengths),
        "data_path": V3_PATH if version == "v3.0" else V2_PATH,
        "features": {"action": feature},
        **info,
    }
    (root / "meta").mkdir(parents=True)
    (root / "meta/info.json").write_text(json.dumps(stated, indent=2))
    listed = [{"episode_index": place, "length": n} for place, n in enumerate(lengths)]
    if version == "v3.0":
        write(root / "data/chunk-000/file-000.parquet", rows(lengths), row_group_size=4)
        listed = [{**line, "data/chunk_index": 0, "data/file_index": 0} for line in listed]
        write(root / "meta/episodes/chunk-000/file-000.parquet", pa.Table.from_pylist(listed))
    else:
        for episode, length in enumerate(lengths):
            write(episode_file(root, episode), rows([length], first=episode))
        (root / "meta/episodes.jsonl").write_text("".join(json.dumps(x) + "\n" for x in listed))
    return root


def episode_file(root, episode):
    return root / V2_PATH.format(episode_chunk=0, episode_index=episode)


def opened(where, **selection):
    return open_dataset(str(where), Selection(**selection))


def read(dataset, max_frames=1000):
    """The ids and the actions of all episodes."""
    ids, actions = [], []
    for segment in dataset.segments(max_frames):
        episodes = segment.read()
        ids += episodes.episode_index.tolist()
        actions += np.split(episodes.actions, episodes.starts[1:])[:-1]
    return ids, actions


def assert_reads(dataset, episodes, ids=None):
    for max_frames in (1, 11, 10**9):
        found_ids, found = read(dataset, max_frames)
        assert found_ids == list(range(len(episodes)) if ids is None else ids)
        for actual, wanted in zip(found, episodes, strict=True):
            np.testing.assert_array_equal(actual, wanted)


def warned(dataset, text):
    return any(text in warning for warning in dataset.warnings)
