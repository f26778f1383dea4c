"""Spoils a fifth of PushT's demonstrations, and trains a policy on all and on what `audit` keeps.

Both get the same steps and batches, and a tokenizer fitted on their own demonstrations. The faults
are simulated, and only the recorded actions have them. Finished runs are kept in RESULTS.
"""

from __future__ import annotations

import itertools
import tempfile
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch
import zarr
from benchlib.faults import FAULTS, Recording, spoil, write_recordings
from policybench.generation import generate
from policybench.pusht import ROLLOUTS, PushT
from policybench.results import Result, Run, keep_result, read_results
from policybench.runs import WIDTH
from policybench.tokenizations import tokenization_of
from policybench.training import Budget, train
from threadpoolctl import threadpool_limits

import motionpiece
from motionpiece.cli import main

DEMONSTRATIONS = ("all", "kept", "unspoiled")
# The faults that leave each action beside the state that it was recorded in.
_FAULTS = [
    fault for fault in FAULTS if not any(word in fault.name for word in ("gap", "copy", "idle"))
]


def demonstrations(replay_buffer: Path, which: str, seed: int, folder: Path) -> str:
    """Writes a replay buffer with the chosen demonstrations, and returns its path."""
    stored: Any = zarr.open(str(replay_buffer), mode="r")
    ends = stored["meta/episode_ends"][:-1]
    states, actions = (np.split(stored[f"data/{key}"][:], ends) for key in ("state", "action"))
    episodes, keep = [Recording.regular(own, 0.1) for own in actions], list(range(len(actions)))
    if which != "unspoiled":
        random = np.random.default_rng(seed)
        faults = [_FAULTS[n % len(_FAULTS)] for n in random.permutation(2 * len(_FAULTS))]
        episodes, planted = spoil(episodes, faults[: len(episodes) // 5], random)
    if which == "kept":
        keep = motionpiece.audit(write_recordings(episodes, folder)).keep
        left = len(planted.keys() & keep)
        click.echo(f"kept {len(keep)}, with {left} of the {len(planted)} spoiled ones", err=True)
    group: Any = zarr.open_group(str(folder / "replay.zarr"), mode="w")
    group["data/state"] = np.concatenate([states[number] for number in keep])
    group["data/action"] = np.concatenate([episodes[number].actions for number in keep])
    group["meta/episode_ends"] = np.cumsum([len(states[number]) for number in keep])
    return str(folder / "replay.zarr")


def carry_out(run: Run, replay_buffer: Path, rollouts: int) -> Result:
    started = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        chosen = demonstrations(replay_buffer, run.aid, run.seed, Path(folder))
        task = PushT(chosen, relative=False, rollouts=rollouts)
    tokens = tokenization_of(run.tokens, task.chunks)
    rows, budget = tokens.encode(task.chunks), Budget(run.steps or task.steps, task.batch, WIDTH)
    network = train(task.observations, [rows], tokens.vocab_size, budget, run.seed)
    torch.manual_seed(run.seed)
    scores = task.score(lambda seen: tokens.decode(generate(network, tokens, seen)), run.seed)
    length = float(np.mean([len(row) for row in rows]))
    return Result(run, scores, round(length, 2), round(time.process_time() - started))


@click.command(help=__doc__)
@click.argument("results", type=click.Path(path_type=Path))
@click.option("--pusht", type=Path, required=True, help="pusht_cchi_v7_replay.zarr.")
@click.option("--on", multiple=True, type=click.Choice(DEMONSTRATIONS), default=("all", "kept"))
@click.option("--seed", "seeds", multiple=True, type=click.IntRange(0), default=(0, 1, 2))
@click.option("--steps", type=click.IntRange(40), help="A quick trial, with three rollouts.")
def bench(
    results: Path, pusht: Path, on: Sequence[str], seeds: Sequence[int], steps: int | None
) -> None:
    warnings.simplefilter("ignore", motionpiece.MotionPieceWarning)
    torch.set_num_threads(1)
    runs = [Run("pusht-spoiled", "cosine", s, w, steps) for s, w in itertools.product(seeds, on)]
    with threadpool_limits(1):
        for run in runs:
            if run not in read_results(results):
                keep_result(results, carry_out(run, pusht, 3 if steps else ROLLOUTS))
    finished = read_results(results)
    print("| Demonstrations | Mean score | By seed |\n|---|---|---|")
    for which in on:
        scores = [finished[run].scores[""] for run in runs if run.aid == which]
        print(f"| {which} | {np.mean(scores):.3f} | {', '.join(f'{s:.3f}' for s in scores)} |")


if __name__ == "__main__":
    main(command=bench)
