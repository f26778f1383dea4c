"""Shards and tasks that go wrong on cue. They leave files behind, as proof that they did."""

import os
import signal
import sys
import time
from dataclasses import dataclass, replace
from functools import partial

from ray import cloudpickle, get_runtime_context

from motionpiece.encoded.folder import PartWriter
from motionpiece.encoded.parts import part_name
from motionpiece.fit.episode_shard import EpisodeShard

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # workers cannot import the tests


def note(file):
    """Adds this process's id to a file."""
    with open(file, "a") as stream:
        stream.write(f"{os.getpid()}\n")


def noted(file):
    return [int(line) for line in file.read_text().split()] if file.exists() else []


def die(file):
    note(file)
    os.kill(os.getpid(), signal.SIGKILL)


def die_on(fatal, file, item):
    if item == fatal:
        die(file)


def stall(file):
    note(file)
    for _ in range(3000):  # in short sleeps, so that a signal to any thread is soon handled
        time.sleep(0.1)


class WatchedShard(EpisodeShard):
    """Notes each start and each `apply`."""

    def __init__(self, folder, *arguments):
        super().__init__(*arguments)
        self.folder, self.applied = folder, 0
        note(folder / "started")

    def apply(self, merges):
        self.applied += 1
        note(self.folder / "applied")
        return super().apply(merges)


class DiesInCensus(WatchedShard):
    def census(self, span, *page):
        counts = super().census(span, *page)
        if span > 1 and not noted(self.folder / "died"):
            die(self.folder / "died")
        return counts


class DiesInApply(WatchedShard):
    def apply(self, merges):
        if self.applied >= 3 and len(merges) > 1 and not noted(self.folder / "died"):
            super().apply(merges[: len(merges) // 2])
            die(self.folder / "died")
        return super().apply(merges)


class AlwaysDies(WatchedShard):
    def read(self, names):
        die(self.folder / "died")


@dataclass(frozen=True)
class FaultyWriter(PartWriter):
    """Meets `fault` once it has written one part, and before that has its receipt."""

    number: int
    fault: object

    def write(self, draft, data):
        if draft.name == part_name(self.number, "parquet"):
            self.claim.write(self.folder / draft.name, data)
            self.fault()
        return super().write(draft, data)


@dataclass(frozen=True)
class WaitsForAnotherNode(PartWriter):
    """Writes nothing until parts have been begun on two nodes, which it notes in `nodes`."""

    nodes: object

    def write(self, draft, data):
        (self.nodes / get_runtime_context().get_node_id()).touch()
        deadline = time.monotonic() + 120
        while len(os.listdir(self.nodes)) < 2 and time.monotonic() < deadline:
            time.sleep(0.1)
        return super().write(draft, data)


def stall_once(file):
    if not noted(file):
        stall(file)


class Rigged:
    """An executor whose first shard is of another class."""

    def __init__(self, executor, first_shard):
        self._executor, self._first_shard, self.map = executor, first_shard, executor.map
        self.workers, self.gpus, self.memory = executor.workers, executor.gpus, executor.memory
        self.grow = executor.grow

    def shards(self, specs, to_repeat):
        first, *others = specs
        first = replace(first, make=partial(self._first_shard, *first.make.args))
        return self._executor.shards([first, *others], to_repeat)
