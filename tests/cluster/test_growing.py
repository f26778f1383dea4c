"""A cluster that grows, under Ray's own autoscaler with nodes that are processes here."""

import json
from contextlib import closing

import pytest

from motionpiece.execution import InProcess
from motionpiece.execution.ray_internals import has_autoscaler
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
