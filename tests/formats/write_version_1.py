"""How `version-1/golden/` was written, by commit e9c4863. It records where the files came from.

    python -m tests.formats.write_version_1 NEW_FOLDER

It needs that commit's motionpiece installed, and refuses a folder that exists. Files written by a
later commit would only prove that the code agrees with itself.
"""

import json
import os
import pickle
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from motionpiece import Limits, Tokenizer
from motionpiece.adapters import IdMap, MotionPieceProcessor, Normalization
from motionpiece.cluster import InProcess
from motionpiece.datasets import Selection
from motionpiece.pipeline import FitRequest, checkpoint, encode_datasets, fit_datasets
from tests.formats import cases

EPISODES, FRAMES, CHUNKS = 8, 80, 60


def simulate(seed):
    """An (episodes, frames) float32 array for each column, moving so as to win one scheme."""
    random = np.random.default_rng(seed)
    shape, time = (EPISODES, FRAMES), np.arange(FRAMES)

    def wave():
        pace, phase = random.uniform(6, 20, (EPISODES, 1)), random.uniform(0, 6, (EPISODES, 1))
        return random.uniform(0.4, 1, (EPISODES, 1)) * np.sin(time / pace + phase)

    def nudged(size):
        moves = random.choice([-size, size], shape) * (random.random(shape) < 0.2)
        return random.uniform(-1, 1, (EPISODES, 1)) + moves.cumsum(axis=1)

    def switched(values, jitter):
        stretch = (random.random(shape) < 0.15).cumsum(axis=1)
        held = np.take_along_axis(random.choice(values, shape), stretch, axis=1)
        return held + random.normal(0, jitter, shape)

    columns = {
        "shoulder": wave(),
        "trim": nudged(0.15),
        "stick": switched([-1, -0.55, -0.2, 0, 0.35, 0.8, 1], 0.002),
        "gripper": switched([0, 0.37, 1], 0),
        "unused": np.full(shape, 0.25),
        "dx": 0.03 * wave(),
        "dy": random.normal(0, 0.02, shape) * (random.random(shape) < 0.25),
        "roll": (3 + 2 * wave() + np.pi) % (2 * np.pi) - np.pi,
        "yaw": 150 * wave() % 360,
        "dial": switched([0, 40, 95, 170, 200, 290, 330], 0.1) % 360,
        "turret": (3 * nudged(0.08) + np.pi) % (2 * np.pi) - np.pi,
    }
    return {name: values.astype(np.float32) for name, values in columns.items()}


def unseen_chunks(tokenizer, robot, used, random):
    """Chunks of new episodes. A third are noisy or far out, to need every digit of a change."""
    unseen = simulate(seed=1)
    episodes = np.stack([unseen[column] for column in robot], axis=-1)
    starts = random.integers(0, [EPISODES, FRAMES - tokenizer.horizon], (CHUNKS, 2))
    chunks = np.array([episodes[e, t : t + tokenizer.horizon] for e, t in starts], float)
    columns = [tokenizer.columns[index] for index in used]
    chunks -= chunks[:, :1] * [column.relative for column in columns]
    chunks[:10] += random.normal(0, 2, chunks[:10].shape) * tokenizer.tolerance[used]
    lowest, highest = 0.99 * np.array([(column.lowest, column.highest) for column in columns]).T
    wild = random.uniform(lowest, highest, chunks[10:20].shape)
    chunks[10:20] = np.where(random.random(wild.shape) < 0.15, wild, chunks[10:20])
    return chunks.astype(np.float32)


def write_tokenizers(recorded):
    for name in cases.CASES:
        Tokenizer.fit(**cases.fit_arguments(name, recorded)).save(f"{name}.json")
    for name, arguments in cases.FITS.items():
        run(*arguments, f"--output={name}.json")


def write_tokens():
    random = np.random.default_rng(2)
    for name, robots in cases.ROBOTS.items():
        tokenizer = Tokenizer.load(f"{name}.json")
        for number, robot in enumerate(robots):
            named = robot[0] in tokenizer.column_names
            names = robot if named else [f"action.{index}" for index in range(len(robot))]
            used = list(tokenizer.match_columns(names, named))
            chunks = unseen_chunks(tokenizer, robot, used, random)
            tokens, offsets = tokenizer.encode_flat(chunks, columns=used)
            np.savez_compressed(
                f"{name}.robot-{number}.npz",
                names=names,
                named=named,
                columns=used,
                chunks=chunks,
                tokens=tokens,
                offsets=offsets,
                decoded=tokenizer.decode_flat(tokens, offsets, columns=used),
            )


def run(*arguments):
    subprocess.run([sys.executable, "-m", "motionpiece", *arguments], check=True)


def interrupt(job, stop):
    def observe(stage, done, total):
        if stop(stage, done):
            raise KeyboardInterrupt

    with suppress(KeyboardInterrupt):
        job(observe)
        raise AssertionError("the job ended before it was interrupted")


def write_dataset(file, columns):
    episodes = np.stack(columns, axis=-1)
    states = np.array([cases.trailing_state(episode) for episode in episodes])
    table = {
        name: pa.FixedSizeListArray.from_arrays(values.ravel(), len(columns))
        for name, values in (("action", episodes), ("observation.state", states))
    }
    table["episode_index"] = np.repeat(np.arange(EPISODES), FRAMES)
    pq.write_table(pa.table(table), file, compression="zstd")


def write_checkpoints():
    def interrupted_fit(output, request, stop):
        settings = {"selection": Selection(state=("observation.state",))}
        given = (["arm.parquet"], output, request, InProcess())
        interrupt(lambda observe: fit_datasets(*given, observe=observe, **settings), stop)

    checkpoint._SECONDS_BETWEEN_SAVES = 0
    checkpoint.time = type("StoppedClock", (), {"monotonic": lambda: 0.0})  # saves every round
    request = FitRequest(8, "2%", 300, 1, ("action.2",), {"action.1": 2 * np.pi}, ("action.3",))
    interrupted_fit("arm.interrupted", request, lambda stage, done: done >= 60)
    attempts = set()

    def in_third_attempt(stage, done):
        if done >= 40:
            attempts.add(stage)
        return len(attempts) == 3

    budgeted = replace(request, stride=3, max_tokens=9)
    interrupted_fit("arm-budget.interrupted", budgeted, in_third_attempt)

    # A fit that ignored its checkpoint would end with the same bytes too. This checkpoint starts
    # with a merge that no fit would choose first, so only a fit that takes it up gives its result.
    stored = json.loads(Path("arm.interrupted.checkpoint").read_text())
    atoms = sum(column.atom_count for column in Tokenizer.load("arm.json").columns)
    unlikely = [merge for merge in stored["merges"] if max(merge[:2]) <= atoms][-1]
    state = checkpoint.FitState(stored["checksum"], stored["quantizer"], [unlikely])
    for file in ("steered.checkpoint", "steered.json.checkpoint"):
        checkpoint.Checkpoint(checkpoint.Location.of(file), stored["job"]).save_now_and_then(state)
    run(*cases.FIT, "--output=steered.json")


def write_folders():
    run(*cases.ENCODE, "--output=encoded")
    run(*cases.ENCODE, "--output=encoded-arrow", "--format=arrow")
    run("decode", "encoded", "--tokenizer=arm.json", "--output=decoded")
    given = (["arm.parquet"], Tokenizer.load("arm.json"), "half-encoded", InProcess())
    interrupt(
        lambda observe: encode_datasets(*given, stride=3, part_rows=200, observe=observe),
        lambda stage, done: done == 2,
    )
    # The one edit: a manifest notes where its input lay, which no reader uses.
    for manifest in Path().glob("*/_manifest.json"):
        manifest.write_text(manifest.read_text().replace(f"{Path.cwd()}/", ""))


def write_export_and_pickles():
    tokenizer, golden = Tokenizer.load("schemes.json"), np.load("schemes.robot-0.npz")
    statistics = {"mean": [0.1, -0.2, 0.05, 0.4, 0.25], "std": [0.5, 0.7, 0.6, 0.4, 1.0]}
    Path("stats.json").write_text(json.dumps({"action": statistics}))
    run(*cases.EXPORT, "exported")

    normalization = Normalization.read("stats.json").resized(8)
    processor = MotionPieceProcessor(tokenizer, normalization, action_steps=5)
    actions = normalization.normalize(np.pad(golden["chunks"][15:35], ((0, 0), (0, 0), (0, 3))))
    rows = processor(actions)
    limits = Limits(low=-0.5, high={"s*": 0.6}, max_step=[0.05, 0.1, 0.2, 1, 1], start=[0.0] * 5)
    cut = [row[:-2] for row in rows]
    repaired, statuses = tokenizer.decode(cut, True, fallback=[0.0] * 5, return_status=True)
    np.savez_compressed(
        "exported.npz",
        actions=actions,
        tokens=np.concatenate(rows),
        offsets=np.cumsum([0, *map(len, rows)]),
        decoded=processor.decode(rows),
        scale=processor.scale,
        text=[ord(character) for character in processor.bpe_tokenizer.decode(rows[-1])],
        limited=tokenizer.decode(rows, limits=limits),
        repaired=repaired,
    )
    objects = {
        "tokenizer": tokenizer,
        "processor": processor,
        "codec": tokenizer.codec,
        "limits": limits,
        "statuses": statuses,
        "ids": IdMap(tokenizer.vocab_size, 1000, 1, reverse=True),
    }
    Path("pickles").mkdir()
    for name, value in objects.items():
        Path(f"pickles/{name}.pickle").write_bytes(pickle.dumps(value, protocol=4))
    tokenizer.codec.save("sparse_bpe.json")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    recorded = simulate(seed=0)
    np.savez_compressed("episodes.npz", **recorded)
    for dataset, robot in cases.DATASETS.items():
        write_dataset(f"{dataset}.parquet", [recorded[column] for column in robot])
    write_tokenizers(recorded)
    write_tokens()
    write_checkpoints()
    write_folders()
    write_export_and_pickles()
