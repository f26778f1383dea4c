"""How `bf85fe2/` was written, with that release installed. Never run it again.

python write_bf85fe2.py NEW_FOLDER
"""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from motionpiece import Limits, Tokenizer
from motionpiece.adapters import ArrayMask, IdMap, MotionPieceProcessor


def run(*words):
    subprocess.run([sys.executable, "-m", "motionpiece", *words], check=True)


def simulated(episodes=6, frames=60):
    random, time = np.random.default_rng(2), np.arange(frames)[:, None] / 30
    waves = np.sin(time * random.uniform(1, 3, (episodes, 1, 4)) + random.uniform(0, 6, (6, 1, 4)))
    waves[..., 3] = waves[..., 3] > 0
    return (waves * [90, 40, 0.01, 1]).astype(np.float32)


def main():
    episodes = simulated()
    frames = np.concatenate(episodes).astype(float)
    ids, numbers = np.divmod(np.arange(len(frames)), episodes.shape[1])
    columns = {"action": frames.tolist(), "episode_index": ids, "frame_index": numbers}
    pq.write_table(pa.table(columns), "arm.parquet")
    stats = {"action": {"mean": frames.mean(0).tolist(), "std": frames.std(0).tolist()}}
    Path("stats.json").write_text(json.dumps(stats) + "\n")

    fit = ["fit", "arm.parquet", "--horizon=10", "--delta=action.2"]
    run(*fit, "-o", "default.json", "--vocab-size=300")
    run(*fit, "-o", "cosine.json", "--vocab-size=300", "--basis=cosine")
    run("encode", "arm.parquet", "-t", "cosine.json", "-o", "encoded", "--stride=10")
    export = ["export", "cosine.json", "exported", "--stats=stats.json"]
    run(*export, "--limits-from=arm.parquet", "--end-token")

    chunks, answers = frames.reshape(-1, 10, 4), {}
    for name in ("default", "cosine"):
        tokenizer = Tokenizer.load(f"{name}.json")
        rows = tokenizer.encode(chunks)
        answers[name] = {"rows": rows, "decoded": tokenizer.decode(rows[::6]).tolist()}
    processor = MotionPieceProcessor.from_pretrained("exported")
    rows = processor(processor.normalization.normalize(chunks))
    answers["exported"] = {"rows": rows, "decoded": processor.decode(rows[::6]).tolist()}

    for horizon, width in ((10, 4), (5, 24)):
        universal = Tokenizer.pretrained(horizon, width)
        rows = universal.encode((frames / [90, 40, 0.01, 1]).reshape(-1, horizon, width))
        answers[f"universal-1 {horizon}x{width}"] = {
            "fingerprint": universal.fingerprint,
            "rows": rows,
            "decoded": universal.decode(rows[::6]).tolist(),
        }
    Path("answers.json").write_text(json.dumps(answers) + "\n")

    stream, id_map = tokenizer.stream(limits=Limits(max_step=50)), IdMap(300, 10, 1)
    stream.push(answers["cosine"]["rows"][0][0])
    kept = {
        "tokenizer": tokenizer,
        "processor": processor,
        "stream": stream,
        "ids": id_map,
        "mask": ArrayMask(tokenizer, id_map, 310),
        "statuses": tokenizer.decode(answers["cosine"]["rows"][:2], return_status=True)[1],
    }
    Path("objects.pickle").write_bytes(pickle.dumps(kept))


if __name__ == "__main__":
    os.mkdir(sys.argv[1])
    os.chdir(sys.argv[1])
    main()
