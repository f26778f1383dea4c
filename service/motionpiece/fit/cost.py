"""What each dataset's chunks will cost a fit, in memory and in work."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from motionpiece.cells.shards import local_shards
from motionpiece.errors import MotionPieceError
from motionpiece.execution import Executor
from motionpiece.fit.copies import copies_wanted, training_rates
from motionpiece.fit.drawing import drawn_weight
from motionpiece.fit.driver import design, survey, training_plan
from motionpiece.fit.episode_shard import EpisodeShard
from motionpiece.fit.options import FitPlan
from motionpiece.fit.planning import Planned
from motionpiece.fit.shard import FitShard
from motionpiece.quantize.arrays import Used
from motionpiece.quantize.chunks import Recording
from motionpiece.quantize.resampling import Resampling, Timeline, step_between
from motionpiece.sources.scanned import Scanned

_MOST_CHUNKS, _FEWEST_CHUNKS, _MOST_VALUES = 256, 16, 200_000  # of each dataset
_MOST_ATOMS_PER_VALUE = 48  # a far value's digits
_ATOMS_PER_TOKEN = 6  # at most, in the fits that a search for a token budget tries


@dataclass(frozen=True)
class Load:
    """What one dataset brings to a fit."""

    chunks: int  # that are drawn
    share: float  # which they are of all
    seen: float  # how many times the trainer gets each, copies included
    values: int  # in a chunk
    atoms: float  # in a chunk, E included


def _some_chunks(dataset: Scanned, used: Used, plan: FitPlan) -> Recording:
    """Returns chunks from all over the profile's excerpts, each as an episode of its own."""
    windowing, width, profile = plan.windowing, len(used), dataset.profile
    whole = Recording(profile.motion, np.append(0, np.cumsum(profile.excerpts.lengths)), used)
    if dataset.fps and plan.request.fps:
        step = step_between(dataset.fps, plan.request.fps)
        timeline = Timeline(whole.starts, step)
        actions = Resampling.of(step, windowing, used, ()).actions(whole.actions, timeline)
        whole = Recording(actions, timeline.starts, used)
    first, valid = replace(windowing, stride=1).find(whole)
    wanted = np.clip(_MOST_VALUES // (plan.horizon * width), _FEWEST_CHUNKS, _MOST_CHUNKS)
    if dataset.chunk_frames:
        first, valid = windowing.find(whole)
    chosen = np.linspace(0, len(first) - 1, min(wanted, len(first))).astype(int)
    actions = windowing.cut(whole, first[chosen], valid[chosen]).reshape(-1, width)
    state = actions if dataset.source.relative_to else None  # a robot is near its actions
    return Recording(actions, np.arange(len(chosen) + 1) * plan.horizon, used, state)


def loads_of(planned: Planned[Scanned], atoms: Sequence[float] | None = None) -> list[Load]:
    """Without measured `atoms`, each chunk is taken to have the most that it can."""
    plan, shares = planned.plan, planned.shares
    chunks = [math.ceil(count * share) for count, share in zip(planned.chunks, shares, strict=True)]
    weights = list(map(drawn_weight, planned.weights, shares))
    values = [plan.horizon * len(used) for used in planned.used]
    copies = copies_wanted(sum(chunks), int(np.dot(chunks, values)))
    by_weight = dict.fromkeys(weights, 0)
    for weight, count in zip(weights, chunks, strict=True):
        by_weight[weight] += count
    rates = training_rates(by_weight)
    seen = [rates.get(weight, 1.0) * (copies + 1) for weight in weights]
    most = [float(count * _MOST_ATOMS_PER_VALUE) for count in values]
    return list(map(Load, chunks, shares, seen, values, atoms or most))


def measure_atoms(planned: Planned[Scanned], executor: Executor) -> list[float]:
    """Has a worker quantize a few chunks of each dataset's profile, and count their atoms."""
    chunks = [_some_chunks(dataset, used, planned.plan) for dataset, used, _ in planned.inputs]
    count = partial(_count_atoms, planned.plan.at_stride(planned.plan.horizon), loads_of(planned))
    (atoms,) = executor.map(count, [chunks], lambda _: "a sample of chunks")
    return atoms


def _count_atoms(
    plan: FitPlan, loads: Sequence[Load], excerpts: Sequence[Recording]
) -> list[float]:
    # The fit itself reports whatever is wrong, from all the data. An atom a value stands in.
    atoms = [float(load.values) for load in loads]
    copies = min(round(max(load.seen for load in loads)) - 1, 3)
    makers = [partial(_shard, recording, plan) for recording in excerpts]
    with local_shards(makers, 1) as shards, warnings.catch_warnings(), suppress(MotionPieceError):
        warnings.simplefilter("ignore")
        contents = shards.run(FitShard.read, plan.names.names)
        statistics, _ = survey(shards, contents, plan, max(copies, 0))
        columns = design(shards, plan, statistics)
        shards.run(
            FitShard.quantize, plan.version.basis, columns, training_plan(plan, columns), False
        )
        for index, counts in enumerate(shards.run(EpisodeShard.length_counts)):
            atoms[index] = float(counts @ np.arange(len(counts)) / max(1, counts.sum()))
    budget = _ATOMS_PER_TOKEN * (plan.request.max_tokens or 0)
    return [max(found, min(budget, load.atoms)) for found, load in zip(atoms, loads, strict=True)]


def _shard(recording: Recording, plan: FitPlan) -> EpisodeShard:
    return EpisodeShard(lambda: [(recording, 1.0)], plan.windowing)
