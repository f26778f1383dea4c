"""One run: a task, a tokenizer and a seed in, scores out."""

from __future__ import annotations

import functools
import hashlib
import pickle
import time
import warnings
from dataclasses import replace
from itertools import islice
from typing import cast

import numpy as np
import torch
from benchlib.corpus import Array
from threadpoolctl import threadpool_limits

from motionpiece import MotionPieceWarning
from policybench import aids
from policybench.cache import cached
from policybench.flow import train_flow
from policybench.generation import generate
from policybench.open_loop import OpenLoop
from policybench.results import Result, Run
from policybench.suite import WITH_LANGUAGE_MODEL, Places, budget_of, load_robots
from policybench.task import Policy
from policybench.tokenizations import Ours, Tokenization, tokenizations_of
from policybench.training import Budget, Rows, train

AIDS = ("none", "median", "agreement", "soft", "soft+median", "dither", "dither+agreement")
CONDITIONS = ("quarter-data", "longer-training", "language-model")
_STRETCHES = 80  # of consecutive examples; a quarter of the data is every fourth


def carry_out(run: Run, places: Places) -> Result:
    started = time.process_time()
    torch.set_num_threads(1)
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", MotionPieceWarning)  # about rows that needed repair
        made = {"flow": _flow, "still": _still}.get(run.tokens, _token_policies)
        policies, length = made(run, places)
        torch.manual_seed(run.seed)
        robots = load_robots(run.task, places)
        found = [task.score(p, run.seed) for task, p in zip(robots, policies, strict=True)]
    # A mixture's error is the geometric mean of its robots' errors.
    scores = {s: float(np.prod([f[s] for f in found]) ** (1 / len(found))) for s in found[0]}
    return Result(run, scores, round(length, 2), round(time.process_time() - started))


def _budget(run: Run) -> Budget:
    budget = WITH_LANGUAGE_MODEL if run.condition == "language-model" else budget_of(run.task)
    longer = 4 if run.condition == "longer-training" else 1
    return replace(budget, steps=(run.steps or budget.steps) * longer)


def _examples(task: str, places: Places, quarter: bool) -> tuple[list[Array], list[Array]]:
    """Each robot's observations, and each robot's chunks."""

    def used(examples: Array) -> Array:
        return np.concatenate(np.array_split(examples, _STRETCHES)[::4]) if quarter else examples

    robots = load_robots(task, places)
    return [used(r.observations) for r in robots], [used(r.chunks) for r in robots]


def _flow(run: Run, places: Places) -> tuple[list[Policy], float]:
    seen, chunks = _examples(run.task, places, run.condition == "quarter-data")
    inputs = np.concatenate(seen), chunks, _budget(run), run.seed
    head = cached(places.cache, f"flow-{_digest(inputs)}", lambda: train_flow(*inputs))
    return [functools.partial(head.sample, robot=robot) for robot in range(len(chunks))], 0


def _still(run: Run, places: Places) -> tuple[list[Policy], float]:
    """Repeats the last frame. It shows what an error in open loop is worth."""
    robots = cast(list[OpenLoop], load_robots(run.task, places))
    return [functools.partial(lambda own, _: own.held_still, robot) for robot in robots], 0


@functools.lru_cache(maxsize=1)
def _tokenized(
    task: str, places: Places, quarter: bool, tokens: str, aided: bool
) -> tuple[list[Tokenization], list[Rows], float]:
    """Returns each robot's tokenizer, the encodings to train on, and a plain row's mean length.

    No seed goes into this, so consecutive runs share it.
    """
    robots = _examples(task, places, quarter)[1]
    tokenizations = tokenizations_of(tokens, robots, places.fast_plus, places.vocabulary)
    pairs = list(zip(tokenizations, robots, strict=True))
    rows = [row for tokenization, chunks in pairs for row in tokenization.encode(chunks)]
    encodings: list[Rows] = [rows]
    if aided:
        by_robot = [aids.dithered(*pair) for pair in pairs]
        encodings = [[r for own in each for r in own] for each in zip(*by_robot, strict=True)]
    return tokenizations, encodings, float(np.mean([len(row) for row in rows]))


def _token_policies(run: Run, places: Places) -> tuple[list[Policy], float]:
    quarter, aided = run.condition == "quarter-data", "dither" in run.aid
    tokenizations, encodings, length = _tokenized(run.task, places, quarter, run.tokens, aided)
    seen = _examples(run.task, places, quarter)[0]
    size, soft = tokenizations[0].vocab_size, None
    if "soft" in run.aid and tokenizations[0].head:
        rows = iter(encodings[0])
        pairs = zip(cast(list[Ours], tokenizations), seen, strict=True)
        soft = [row for one, own in pairs for row in one.soft_targets([*islice(rows, len(own))])]
    inputs = np.concatenate(seen), encodings, size, _budget(run), run.seed, soft
    cache = None if run.condition == "language-model" else places.cache  # They are large.
    network = cached(cache, f"policy-{_digest(inputs)}", lambda: train(*inputs))

    def policy(tokenization: Tokenization, observations: Array) -> Array:
        if "agreement" in run.aid:
            return aids.by_agreement(network, tokenization, observations)
        rows = generate(network, tokenization, observations, median="median" in run.aid)
        return tokenization.decode(rows)

    return [functools.partial(policy, tokenization) for tokenization in tokenizations], length


def _digest(inputs: object) -> str:
    return hashlib.sha256(pickle.dumps(inputs)).hexdigest()[:20]
