"""Small simulated datasets, and short ways to evaluate them."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from motionpiece import evaluate


def waves(lengths, width=3, seed=0):
    random = np.random.default_rng(seed)
    episodes = []
    for length in lengths:
        pace, phase = random.uniform(0.02, 0.15, width), random.uniform(0, 6, width)
        episodes.append(np.sin(np.arange(length)[:, None] * pace + phase))
    return episodes


def write_dataset(folder, episodes, names=None, ids=None, **more_columns):
    lengths = [len(episode) for episode in episodes]
    columns = {
        "episode_index": np.repeat(range(len(lengths)) if ids is None else ids, lengths),
        "frame_index": np.concatenate([np.arange(length) for length in lengths]),
    }
    for name, values in {"action": episodes, **more_columns}.items():
        columns[name] = np.concatenate(values).tolist()
    (folder / "data").mkdir(parents=True)
    pq.write_table(pa.table(columns), folder / "data/frames.parquet")
    if names:
        action = {"dtype": "float64", "shape": [len(names)], "names": names}
        (folder / "meta").mkdir()
        (folder / "meta/info.json").write_text(json.dumps({"features": {"action": action}}))
    return str(folder)


def evaluated(tokenizer, *folders, **options):
    options.setdefault("probe", "probe_steps" in options)
    return evaluate({"one": tokenizer}, folders, include_seen=True, **options).tokenizers[0]


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)
