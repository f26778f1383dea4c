"""One run: a task, a tokenizer and a seed in, scores out."""

from __future__ import annotations

import functools
import hashlib
import json
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from benchlib.corpus import Array
from threadpoolctl import threadpool_limits

from motionpiece import MotionPieceWarning
from policybench import aids
from policybench.generation import generate
from policybench.metaworld_tasks import SCENES, MetaWorld
from policybench.network import Network
from policybench.open_loop import OpenLoop
from policybench.pusht import PushT, switch
from policybench.results import Result, Run
from policybench.task import Task
from policybench.tokenizations import VOCAB_SIZE, Ours, Tokenization, tokenization_of
from policybench.training import Budget, Rows, SoftTargets, train

WIDTH = 128
_SMALLER = {"512-ids": 512, "256-ids": 256}
AIDS = ("agreement", "soft-targets", "dither", *_SMALLER, "delay", "delay-joined")


@dataclass(frozen=True)
class Places:
    """Folders and files that every node can reach."""

    datasets: Path
    pusht: Path | None
    networks: Path | None  # trained policies are kept here, so that an aid can run them again


def takes_aid(run: Run) -> bool:
    if run.aid.startswith("delay"):
        return run.task.startswith("pusht") and run.tokens in ("cosine", "pretrained", "time")
    if run.tokens == "pretrained":
        return run.aid in ("", "agreement", "dither")
    return not run.aid or run.tokens != "bins"


@functools.lru_cache(maxsize=1)
def load_task(name: str, places: Places) -> Task:
    if name in SCENES:
        return MetaWorld(SCENES[name], places.networks)
    if name in ("pusht", "pusht-relative"):
        return PushT(str(places.pusht), relative=name != "pusht")
    dataset, _, horizon = name.rpartition(":")
    return OpenLoop(str(places.datasets / dataset), int(horizon))


@functools.lru_cache(maxsize=1)
def _tokenized(task: str, places: Places, tokens: str, size: int) -> tuple[Tokenization, Rows]:
    """No seed goes into this, so consecutive runs share it."""
    chunks = load_task(task, places).chunks
    tokenization = tokenization_of(tokens, chunks, size)
    return tokenization, tokenization.encode(chunks)


def carry_out(run: Run, places: Places) -> Result:
    started = time.process_time()
    torch.set_num_threads(1)
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", MotionPieceWarning)  # about rows that needed repair
        task = load_task(run.task, places)
        size = _SMALLER.get(run.aid, VOCAB_SIZE)
        tokenization, rows = _tokenized(run.task, places, run.tokens, size)
        others = aids.dithered(tokenization, task.chunks) if run.aid == "dither" else []
        soft = aids.soft_targets(tokenization) if run.aid == "soft-targets" else None
        network = _trained(run, task, tokenization, [rows, *others], soft, places.networks)
        torch.manual_seed(run.seed)

        def policy(observations: Array) -> Array:
            if run.aid == "agreement":
                return aids.by_agreement(network, tokenization, observations)
            return tokenization.decode(generate(network, tokenization, observations))

        if run.aid.startswith("delay"):
            assert isinstance(task, PushT) and isinstance(tokenization, Ours)
            join = tokenization.tokenizer.join if run.aid == "delay-joined" else switch
            scores = task.score(policy, run.seed, join)
        else:
            scores = task.score(policy, run.seed)
    length = float(np.mean([len(row) for row in rows]))
    return Result(run, scores, round(length, 2), round(time.process_time() - started))


def _trained(
    run: Run,
    task: Task,
    tokenization: Tokenization,
    encodings: list[Rows],
    soft: SoftTargets | None,
    folder: Path | None,
) -> Network:
    budget = Budget(run.steps or task.steps, task.batch, WIDTH)
    inputs = [run.task, run.seed, repr(budget), encodings, soft and [a.tolist() for a in soft]]
    file = folder and folder / f"{hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:20]}.pt"
    if file and file.exists():
        longest = 1 + max(len(row) for rows in encodings for row in rows)
        network = Network(task.observations, tokenization.vocab_size, longest, WIDTH)
        network.load_state_dict(torch.load(file))
        return network
    network = train(task.observations, encodings, tokenization.vocab_size, budget, run.seed, soft)
    if file:
        file.parent.mkdir(parents=True, exist_ok=True)
        torch.save(network.state_dict(), file.with_suffix(".tmp"))
        file.with_suffix(".tmp").replace(file)
    return network
