"""A cluster that grows, under Ray's own autoscaler with nodes that are processes here."""

import json
import multiprocessing
from contextlib import closing
from functools import partial
from unittest import mock

import pytest

from motionpiece import MotionPieceWarning
from motionpiece.execution import InProcess
from motionpiece.execution.ray_internals import has_autoscaler
from tests.cluster import faults
from tests.local_cluster import LocalCluster


@pytest.mark.slow
def test_a_fit_grows_a_cluster_from_zero_to_its_limit(jobs, run_cli, tmp_path):
    output = tmp_path / "tokenizer.json"
    with closing(LocalCluster(head_cpus=0, autoscaled_workers=2)) as cluster:
        options = ("--address", cluster.address, "--shards=3", "--json")
        result = run_cli(*jobs.fit_arguments(output), *options)
    said = " ".join(result.stderr.split())
    assert "no node with a CPU; waiting" in said
    assert "1 of the 3 CPUs that this job can use; waiting" in said
    assert "going on with 2 of 3 CPUs" in said
    assert json.loads(result.stdout)["shards"] == 2
    jobs.check_tokenizer(output)


def _encode_and_note_nodes(jobs, address, folder):
    (nodes := folder / "nodes").mkdir()
    writer = partial(faults.WaitsForAnotherNode, nodes=nodes)
    with (
        mock.patch("motionpiece.encoded.folder.PartWriter", writer),
        mock.patch("motionpiece.execution.ray_data._MOST_ITEMS_IN_A_TASK", 2),
        pytest.warns(MotionPieceWarning, match="no node with a CPU; waiting"),
    ):
        jobs.encode(address, folder / "out")


@pytest.mark.slow
def test_an_encode_starts_from_zero_and_takes_on_a_node_that_joins(jobs, tmp_path):
    """It waits for one node, and Ray Data then makes the autoscaler start the second."""
    with (
        closing(LocalCluster(head_cpus=0, autoscaled_workers=2)) as cluster,
        multiprocessing.get_context("spawn").Pool(1) as driver,  # this one may have another Ray
    ):
        driver.apply(_encode_and_note_nodes, (jobs, cluster.address, tmp_path))
    assert len(list((tmp_path / "nodes").iterdir())) == 2
    jobs.check_encoded(tmp_path / "out")


@pytest.mark.filterwarnings("error")
def test_a_fixed_cluster_is_not_waited_for(executor):
    assert not has_autoscaler()
    executor.grow(3)
    assert executor.workers == 2


def test_a_fit_asks_for_cpus_by_its_size(jobs, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(InProcess, "grow", lambda _, cpus: asked.append(cpus))
    jobs.fit(InProcess(), tmp_path / "small")
    for values in (500_000, 1):
        monkeypatch.setattr("motionpiece.fit.job._VALUES_FOR_A_CPU", values)
        jobs.fit(InProcess(), tmp_path / str(values))
    episodes = 16
    assert 1 == asked[0] < asked[1] < asked[2] == episodes
