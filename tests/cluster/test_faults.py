"""Each fault happens on a real cluster, and the result has the bytes of an undisturbed run."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray

from motionpiece.cells.trainer import MergeShard, TrainingPlan, cell_shards, learn_merges, train
from motionpiece.errors import ClusterError, DatasetError, MotionPieceError
from motionpiece.execution import ShardSpec
from motionpiece.execution.actors import MAX_ATTEMPTS, ActorShards
from tests.cluster import faults
from tests.cluster.faults import Rigged, noted
from tests.cluster.stalling_driver import STALLED_PART
from tests.local_cluster import kill_family, wait_until
from tests.shared_data import ROOT


def between_rounds(action):
    """An observer that acts once, when some merges have been applied."""
    waiting = [action]

    def observe(stage, done, total):
        if stage == "merging" and 50 <= done < total and waiting:
            waiting.pop()()

    return observe


def watched(executor, folder):
    return Rigged(executor, partial(faults.WatchedShard, folder))


def kill_shard(folder):
    os.kill(noted(folder / "started")[0], signal.SIGKILL)


def wait_for_no_shards(cluster):
    wait_until(lambda: not cluster.processes("ray::ShardHost"), what="the shards to end")


@contextmanager
def stalled_driver(cluster, arguments, folder):
    marker = folder / "stalled"
    line = [sys.executable, "-m", "tests.cluster.stalling_driver", marker, *arguments]
    with (folder / "log").open("w") as log:
        driver = subprocess.Popen([*line, "--address", cluster.address], cwd=ROOT, stderr=log)
    try:
        wait_until(lambda: noted(marker) or driver.poll() is not None, what="the driver")
        assert driver.poll() is None, (folder / "log").read_text()
        yield driver
    finally:
        kill_family(driver)


@pytest.mark.parametrize("shard", [faults.DiesInCensus, faults.DiesInApply])
def test_shard_killed_during_a_call(executor, jobs, tmp_path, shard):
    jobs.fit(Rigged(executor, partial(shard, tmp_path)), tmp_path / "t.json")
    first, _ = noted(tmp_path / "started")
    assert noted(tmp_path / "died") == [first]
    jobs.check_tokenizer(tmp_path / "t.json")


def test_shard_killed_between_rounds(executor, jobs, tmp_path):
    observe = between_rounds(lambda: kill_shard(tmp_path))
    jobs.fit(watched(executor, tmp_path), tmp_path / "t.json", observe=observe)
    assert len(set(noted(tmp_path / "applied"))) == 2
    jobs.check_tokenizer(tmp_path / "t.json")


@pytest.mark.slow
def test_actors_add_up_each_others_replies_and_outlive_one_of_them(executor, monkeypatch):
    monkeypatch.setattr("motionpiece.cells.shards.FAN_IN", 2)
    cells = np.random.default_rng(0).integers(0, 3, (400, 12, 3))
    plan, waiting = TrainingPlan([3] * 3, [1] * 3, 120), [0, 2, 3]  # the top, a middle, a leaf
    specs = [ShardSpec(make, "cells") for make in cell_shards(plan, cells, 4)]
    with executor.shards(specs, list) as group:

        def kill_one(merges):
            if waiting and len(merges) % 5 == 0:
                ray.kill(group.actors[waiting.pop()])

        group.call("load")
        codec = learn_merges(group, plan, after_round=kill_one)
        assert not waiting and len(group.run(MergeShard.census, 1, 0, 9)) == 1
        with pytest.raises(MotionPieceError, match=r"^merge .* can never match|^the vocabulary is"):
            group.run(MergeShard.apply, [(999, 0, 0)])
    assert codec.temporal_merges == train(cells, plan.bins, plan.zero, 120).temporal_merges


def test_every_call_delivered_twice(executor, jobs, tmp_path, monkeypatch):
    call, doubled = ActorShards.call, []

    def call_twice(group, method, *args):
        number = group._round + 1
        replies = ray.get([a.run.remote(number, method, args) for a in group.actors.values()])
        doubled.extend([method] * len(replies))
        return call(group, method, *args)

    monkeypatch.setattr(ActorShards, "call", call_twice)
    jobs.fit(watched(executor, tmp_path), tmp_path / "t.json")
    assert doubled.count("apply") == 2 * len(noted(tmp_path / "applied")) > 0
    jobs.check_tokenizer(tmp_path / "t.json")


def test_input_changed_under_a_restarted_shard(executor, jobs, tmp_path):
    copy = replace(jobs, dataset=shutil.copytree(jobs.dataset, tmp_path / "data"))

    file = min(copy.dataset.rglob("episode_*.parquet"))

    def nudge():
        table = pq.read_table(file)
        actions = table["action"].to_pylist()
        actions[5][0] += 0.01
        place, changed = table.column_names.index("action"), pa.array(actions, table["action"].type)
        pq.write_table(table.set_column(place, "action", changed), file)

    observe = between_rounds(lambda: (nudge(), kill_shard(tmp_path)))
    with pytest.raises(DatasetError, match=f"{file.name} changed"):
        copy.fit(watched(executor, tmp_path), tmp_path / "t.json", observe=observe)
    assert len(noted(tmp_path / "started")) == 2
    assert not (tmp_path / "t.json").exists()


def test_shard_that_always_crashes_names_its_files(executor, jobs, tmp_path):
    with pytest.raises(ClusterError, match=r"episode_000000\.parquet.* died 5 times"):
        jobs.fit(Rigged(executor, partial(faults.AlwaysDies, tmp_path)), tmp_path / "t.json")
    assert len(noted(tmp_path / "died")) == MAX_ATTEMPTS


def on_part(patch, number, fault):
    writer = partial(faults.FaultyWriter, number=number, fault=fault)
    patch.setattr("motionpiece.encoded.folder.PartWriter", writer)


@pytest.mark.usefixtures("executor")
@pytest.mark.slow
def test_task_that_always_crashes_names_its_file(cluster, jobs, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        on_part(patch, 0, partial(faults.die, tmp_path / "died"))
        with pytest.raises(ClusterError, match=r"episode_000000\.parquet.* crashed 5 times"):
            jobs.encode(cluster.address, tmp_path / "out")
    assert len(noted(tmp_path / "died")) == MAX_ATTEMPTS
    assert not (tmp_path / "out/_manifest.json").exists()

    jobs.encode(cluster.address, tmp_path / "out")
    jobs.check_encoded(tmp_path / "out")


def test_a_crash_is_not_blamed_on_the_items_that_ran_before_it(executor, tmp_path):
    task = partial(faults.die_on, 2, tmp_path / "died")
    with pytest.raises(ClusterError, match="the task for 2 crashed 5 times"):
        list(executor.map(task, range(40)))


def test_node_removed_during_fit(cluster, executor, jobs, tmp_path):
    """The one CPU that is left is taken, so the new shard has to share it."""
    observe = between_rounds(
        lambda: cluster.remove(cluster.node_of(noted(tmp_path / "started")[0]))
    )
    jobs.fit(watched(executor, tmp_path), tmp_path / "t.json", observe=observe)
    assert len(cluster.workers) == 1
    assert len(set(noted(tmp_path / "applied"))) == 2
    jobs.check_tokenizer(tmp_path / "t.json")


@pytest.mark.usefixtures("executor")
def test_node_removed_during_encode(cluster, jobs, tmp_path, monkeypatch):
    def remove_stalled_node():
        (pid,) = wait_until(lambda: noted(tmp_path / "stalled"), what="the task")
        cluster.remove(cluster.node_of(pid))

    on_part(monkeypatch, 4, partial(faults.stall_once, tmp_path / "stalled"))
    with ThreadPoolExecutor(1) as pool:
        removal = pool.submit(remove_stalled_node)
        jobs.encode(cluster.address, tmp_path / "out")
        removal.result()
    assert len(cluster.workers) == 1
    jobs.check_encoded(tmp_path / "out")


@pytest.mark.usefixtures("executor")
@pytest.mark.slow
def test_driver_killed_during_fit(cluster, jobs, run_cli, tmp_path):
    arguments = jobs.fit_arguments(tmp_path / "t.json")
    with stalled_driver(cluster, arguments, tmp_path) as driver:
        driver.kill()
        assert driver.wait() == -signal.SIGKILL
    assert not (tmp_path / "t.json").exists()
    wait_for_no_shards(cluster)

    assert "from a checkpoint with" in run_cli(*arguments, "--address", cluster.address).stdout
    jobs.check_tokenizer(tmp_path / "t.json")
    assert not (tmp_path / "t.json.checkpoint").exists()


@pytest.mark.usefixtures("executor")
def test_driver_killed_during_encode(cluster, jobs, run_cli, tmp_path):
    out = tmp_path / "out"

    def identities():
        return {f.name: (f.stat().st_ino, f.stat().st_mtime_ns) for f in out.glob("part-*")}

    with stalled_driver(cluster, jobs.encode_arguments(out), tmp_path) as driver:
        driver.kill()
        assert driver.wait() == -signal.SIGKILL
    wait_until(lambda: not cluster.processes("ray::ReadTables"), what="the tasks to end")
    assert not (out / "_manifest.json").exists()
    before = identities()
    finished = {f"{receipt.stem[1:]}.parquet" for receipt in out.glob("_part-*.json")}
    assert finished and STALLED_PART in before.keys() - finished

    result = run_cli(*jobs.encode_arguments(out), "--address", cluster.address)
    assert "concurrent tasks" not in result.stderr
    assert {name for name, now in identities().items() if before.get(name) == now} == finished
    jobs.check_encoded(out)


@pytest.mark.usefixtures("executor")
def test_ctrl_c_is_one_line_and_leaves_no_actors(cluster, jobs, tmp_path):
    with stalled_driver(cluster, jobs.fit_arguments(tmp_path / "t.json"), tmp_path) as driver:
        assert len(cluster.processes("ray::ShardHost")) == 2
        driver.send_signal(signal.SIGINT)
        assert driver.wait(120) == 130
    log = (tmp_path / "log").read_text()
    assert log.endswith("error: interrupted\n") and "Traceback" not in log
    wait_for_no_shards(cluster)


def test_ctrl_c_leaves_no_actors_when_the_driver_lives_on(cluster, executor, jobs, tmp_path):
    """As in a notebook, where the traceback keeps the actors' handles alive."""

    def interrupt():
        assert len(cluster.processes("ray::ShardHost")) == 2
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as kept:
        jobs.fit(executor, tmp_path / "t.json", observe=between_rounds(interrupt))
    wait_for_no_shards(cluster)
    assert kept.traceback
