"""The corpus and the recipe of the pretrained vocabulary."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchlib.corpus import Array, normalizing, read_episodes
from benchlib.motion import varied_motion
from motionpiece.cells.shards import local_shards
from motionpiece.cells.trainer import NativeShard, TrainingPlan, learn_merges
from motionpiece.fit.pretrained import NORMALIZED
from motionpiece.fit.tolerances import outline_column
from motionpiece.quantize.bases.cosine.head import with_head, with_nominal_head
from motionpiece.quantize.column import Column
from motionpiece.quantize.kinds import Position
from motionpiece.quantize.kinds.discrete import MOST_LEVELS
from motionpiece.quantize.rules import ColumnRule
from motionpiece.tokenizer.formats import FOLDED
from motionpiece.tokenizer.formats.version_2 import FOLDED_BASIS
from motionpiece.tokenizer.vocabularies import HEAD_REACH

VOCAB_SIZE = 2048
HORIZONS, TOLERANCES = (10, 16, 30, 50), (0.02, 0.04, 0.04, 0.04, 0.08)  # mostly the default
_PATHS = 2000  # columns times chunks, for each robot, horizon and tolerance


class Source(NamedTuple):
    robot: str
    path: str
    columns: tuple[str, ...] = ()


SOURCES = (
    Source("so100", "data/so101-oc"),
    Source("so100", "formats/so100-log-csv/so100_follower_robot_state.csv"),
    Source("aloha", "data/aloha-sim-insertion"),
    Source("franka", "data/franka-lila"),
    Source("franka", "data/droid-subset"),
    Source("franka", "formats/intern-franka-quat", ("action.joints", "action.gripper_close")),
    Source("g1", "data/g1-inspire"),
    Source("reachy2", "data/reachy2-emotions"),
    Source("pusht", "data/pusht"),
    Source("donkeycar", "data/donkeycar-shimoda"),
    Source("cr5", "data/cr5-banana"),
    Source("widowx", "data/bridge-octo"),
    Source("gr1", "data/gr1-sim-demo"),
    Source("gr1", "data/gr00tx-box"),
    Source("adroit", "data/adroit-door"),
    Source("rebot", "data/rebot-devarm"),
    Source("umi", "formats/umi-cup-rotvec", ("observation.state",)),
    Source("umi", "formats/umi-rot6d-npz/offline_predictions.npz", ("gt_action",)),
    Source("franka", "data/franka-platonics"),
    Source("lingzu", "data/lingzu-hands"),
    Source("piper", "data/piper-teleop"),
    Source("kinova", "data/kinova-laban"),
    Source("nao", "data/nao-behaviours"),
    Source("ur5", "data/pearl-6dof"),
    Source("rail", "data/rail-lfd-poses"),
    Source("taurus", "data/taurus-peg"),
    Source("lelamp", "data/lelamp"),
    Source("create", "data/create-mrclam"),
)

Corpus = list[tuple[str, list[Array]]]
"""For each source, its robot and its normalized episodes."""


def load_corpus(material: Path) -> Corpus:
    found = [
        (source.robot, _episodes(material / source.path, source.columns)) for source in SOURCES
    ]
    found.append(("simulated", [episode.astype(float) for episode in varied_motion(30_000, 7)]))
    found += [("switches", _switches(width)) for width in (2, 3, 7)]
    return [(robot, list(map(normalizing(episodes), episodes))) for robot, episodes in found]


def _switches(width: int) -> list[Array]:
    """Simulated sticks: each column rests at its middle or an end, and jumps between frames."""
    random = np.random.default_rng(width)
    rests = [
        np.repeat(random.integers(-1, 2, 20_000), random.integers(6, 180, 20_000))[:120_000]
        for _ in range(width)
    ]
    return [np.column_stack(rests).reshape(-1, 6, width).mean(axis=1)]


def _episodes(path: Path, columns: tuple[str, ...]) -> list[Array]:
    if path.suffix == ".csv":
        return [np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(3, 9))]
    if path.suffix == ".npz":
        return list(np.load(path)[columns[0]].astype(float))
    return read_episodes(str(path), columns)[1]


class _CorpusShard(NativeShard):
    """Each robot gets the same share, however much data it has and however many columns."""

    def __init__(self, plan: TrainingPlan, corpus: Corpus) -> None:
        self.native = plan.new_shard()
        settings = itertools.product(corpus, itertools.product(HORIZONS, TOLERANCES))
        random = np.random.default_rng(0)
        for number, ((robot, episodes), (horizon, tolerance)) in enumerate(settings):
            if number % 3 == 0:  # some of its columns stand for a robot of a width that we lack
                some = random.permutation(episodes[0].shape[1])[
                    : random.integers(1, FOLDED_BASIS.lanes + 1)
                ]
                episodes = [episode[:, some] for episode in episodes]
            starts = [(e, t) for e in episodes for t in range(len(e) - horizon + 1)]
            width, sources = episodes[0].shape[1], sum(robot == other for other, _ in corpus)
            step = max(3, len(starts) * width * sources // _PATHS)
            if chunks := [e[t : t + horizon] for e, t in starts[number % step :: step]]:
                columns = _columns(episodes, horizon, tolerance, measured=bool(number % 2))
                quantizer = FOLDED.basis.quantizer(columns, horizon)
                quantizer.add_to_shard(self.native, np.stack(chunks), range(width))


def _columns(
    episodes: Sequence[Array], horizon: int, tolerance: float, measured: bool
) -> list[Column]:
    """As `Tokenizer.pretrained` makes them or, if `measured`, with a fit's medians and levels."""
    rule, columns = ColumnRule("", tolerance, False, Position()), list[Column]()
    for values in np.sort(np.concatenate(episodes).T):
        found, distinct = NORMALIZED, np.unique(values).tolist()
        if measured:
            levels = tuple(distinct) if len(distinct) <= MOST_LEVELS else ()
            found = replace(
                found,
                minimum=values[0],
                maximum=values[-1],
                median=values[len(values) // 2],
                levels=levels,
            )
        column = FOLDED_BASIS.column(outline_column(rule, found, horizon, False), horizon)
        head = with_head(column, (), HEAD_REACH) if found.levels else None
        columns.append(head or with_nominal_head(column, horizon, episodes[0].shape[1], HEAD_REACH))
    return columns


def learn_vocabulary(corpus: Corpus) -> list[tuple[int, ...]]:
    bins, zero = FOLDED.basis.quantizer(_columns([np.zeros((1, 1))], 1, 1, False), 1).slots
    plan = TrainingPlan(bins, zero, VOCAB_SIZE, FOLDED_BASIS.lookahead)
    with local_shards([partial(_CorpusShard, plan, corpus)], threads=1) as shards:
        return learn_merges(shards, plan).temporal_merges
