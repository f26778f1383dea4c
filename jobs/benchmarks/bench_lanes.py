"""Compares separate and shared lanes for a mixture of robots: row length, and a policy's error.

    python jobs/benchmarks/bench_lanes.py DATASET DATASET... [OPTIONS]

Each dataset is one robot, normalized and split as in the other benchmarks. One network learns all
of them in open loop, with equal shares, and is told the robot. Without seeds none is trained.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from unittest import mock

import numpy as np
import torch
from benchlib.corpus import TOLERANCE, Array
from policybench.generation import generate
from policybench.open_loop import OpenLoop
from policybench.runs import WIDTH
from policybench.tokenizations import Ours
from policybench.training import Budget, train

from motionpiece import Tokenizer
from motionpiece.tokenizer.formats import BASES, FOLDED

LAYOUTS = {"separate": BASES["cosine"], "shared": FOLDED, "pretrained": FOLDED}
CHUNKS_PER_ROBOT, BATCH = 4000, 48


def fit(chunks: Sequence[Array], layout: str) -> Tokenizer:
    horizon = chunks[0].shape[1]
    names = [[f"{n}/{c}" for c in range(own.shape[2])] for n, own in enumerate(chunks)]
    with mock.patch("motionpiece.fit.options._version", return_value=LAYOUTS[layout]):
        return Tokenizer.fit(
            [chunk for own in chunks for chunk in own],
            horizon,
            TOLERANCE,
            stride=horizon,
            columns=[row for row, own in zip(names, chunks, strict=True) for _ in own],
            vocabulary="universal" if layout == "pretrained" else None,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("datasets", nargs="+")
    parser.add_argument("--horizon", type=int, default=20)
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=list(LAYOUTS))
    parser.add_argument("--seeds", nargs="*", type=int, default=[])
    parser.add_argument("--steps", type=int, default=600)
    args = parser.parse_args()
    torch.set_num_threads(1)
    tasks = [OpenLoop(where, args.horizon) for where in args.datasets]
    picks = [np.linspace(0, len(t.chunks) - 1, CHUNKS_PER_ROBOT).astype(int) for t in tasks]
    chunks = [task.chunks[picked] for task, picked in zip(tasks, picks, strict=True)]
    widest = max(task.observations.shape[1] for task in tasks)

    def observe(robot: int, observations: Array) -> Array:
        padded = np.pad(observations, ((0, 0), (0, widest + len(tasks) - observations.shape[1])))
        padded[:, widest + robot] = 1
        return padded

    seen = np.vstack([observe(n, t.observations[picks[n]]) for n, t in enumerate(tasks)])
    for layout in args.layouts:
        tokenizer = fit(chunks, layout)
        robots = [Ours(tokenizer, str(n)) for n in range(len(tasks))]
        held = [robot.encode(task.held_chunks) for robot, task in zip(robots, tasks, strict=True)]
        lengths = np.array([1 + np.mean([len(row) for row in rows]) for rows in held])
        print(f"{layout}: {lengths.mean():.1f} tokens, by robot {lengths.round(1)}", flush=True)
        rows = [row for robot, own in zip(robots, chunks, strict=True) for row in robot.encode(own)]
        for seed in args.seeds:
            budget = Budget(args.steps, BATCH, WIDTH)
            network, errors = train(seen, [rows], tokenizer.vocab_size, budget, seed), []
            for n, (robot, task) in enumerate(zip(robots, tasks, strict=True)):
                written = generate(network, robot, observe(n, task.held_observations))
                errors.append(np.abs(robot.decode(written) - task.held_chunks).mean())
            print(f"  seed {seed}: error {np.mean(errors):.4f}, {np.round(errors, 4)}", flush=True)


if __name__ == "__main__":
    main()
