"""Undisturbed work on a cluster, and clusters that cannot do it."""

import os
import re
import shutil
import signal
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import ray

import motionpiece
from motionpiece.errors import ClusterError, MotionPieceWarning
from motionpiece.execution import ShardSpec, open_executor
from motionpiece.execution.actors import worker_nodes
from motionpiece.execution.metrics import record_progress
from motionpiece.execution.on_ray import OnRay
from motionpiece.storage import Location
from tests.cluster import faults
from tests.local_cluster import free_port, wait_until
from tests.s3 import s3_url  # noqa: F401


def test_fit_and_encode_on_s3_equal_those_in_process(executor, jobs, s3_url):  # noqa: F811
    # The nodes were started before the server, so all its settings travel in the URI.
    endpoint = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")
    bucket = Location.of(
        f"{s3_url.replace('://', '://testing:testing@')}"
        f"?endpoint_override={endpoint}&scheme=http&region=us-east-1"
    )
    dataset = bucket / jobs.dataset.name
    for file in filter(Path.is_file, jobs.dataset.rglob("*")):
        (dataset / str(file.relative_to(jobs.dataset))).write_bytes(file.read_bytes())
    remote = replace(jobs, dataset=dataset, tokenizer=bucket / "t.json")

    assert remote.fit(executor, remote.tokenizer).shards == 2
    jobs.check_tokenizer(remote.tokenizer)
    remote.encode("auto", bucket / "out")
    names = [entry.name for entry in (bucket / "out").list()]
    assert names == sorted(file.name for file in jobs.encoded.iterdir())
    for part in jobs.encoded.glob("part-*"):
        assert (bucket / "out" / part.name).read_bytes() == part.read_bytes()


def test_fit_shares_cpus_that_others_hold(executor, jobs, tmp_path):
    reservation = ray.util.placement_group([{"CPU": 1}] * 2)
    try:
        wait_until(lambda: not ray.available_resources().get("CPU"), what="the CPUs to be taken")
        jobs.fit(executor, tmp_path / "t.json")
        with executor.shards([ShardSpec(ray.get_runtime_context, "")] * 6, list) as group:
            nodes = group.call("get_node_id")
    finally:
        ray.util.remove_placement_group(reservation)
    jobs.check_tokenizer(tmp_path / "t.json")
    assert sorted(nodes) == sorted(3 * [node["NodeID"] for node in worker_nodes()])


def test_shards_reserve_the_cpus_that_a_scan_has_just_used(executor):
    list(executor.map(time.sleep, [0.2] * 6))
    with executor.shards([ShardSpec(ray.get_runtime_context, "")] * 2, list) as group:
        assert group.call("get_assigned_resources") == [{"CPU": 1}] * 2


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("problem", ["cannot import motionpiece", "has motionpiece"])
def test_node_with_no_build_or_another_is_reported_first(cluster, tmp_path, problem):
    # A start-up file stands in for another installation, however this one was installed.
    other = shutil.copytree(Path(motionpiece.__file__).parent, tmp_path / "other")
    with (other / "errors.py").open("a") as source:
        source.write("# changed\n")
    (tmp_path / "sitecustomize.py").write_text(
        f"import motionpiece; motionpiece.__file__ = {str(other / '__init__.py')!r}"
        if problem == "has motionpiece"
        else "import sys; sys.modules['motionpiece'] = None"
    )
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    known = {node["NodeID"] for node in ray.nodes()}
    odd = cluster.add_worker(PYTHONPATH=path)
    try:
        (new,) = wait_until(lambda: {node["NodeID"] for node in ray.nodes()} - known)
        message = rf"node 127\.0\.0\.1 \({new[:8]}\) {problem}.*install the same build"
        with pytest.raises(ClusterError, match=message), open_executor(cluster.address):
            pytest.fail("work would have started")
    finally:
        cluster.remove(odd)


def test_wrong_addresses_are_refused_at_once(jobs, run_cli, tmp_path):
    nobody, fit = f"127.0.0.1:{free_port()}", jobs.fit_arguments(tmp_path / "t.json")
    assert "cannot reach Ray" in run_cli(*fit, "--address", nobody, ok=False).stderr
    assert "motionpiece submit" in run_cli(*fit, "--address", f"http://{nobody}", ok=False).stderr


def test_only_gpus_that_work_are_counted_and_their_worker_lives_on(cluster, executor, tmp_path):
    """Ray is told of GPUs that are not there, and a start-up file lets one node's pass."""
    (tmp_path / "sitecustomize.py").write_text(
        "import sys, types\n"
        "sys.modules['motionpiece.loss.cuda_backend'] = types.SimpleNamespace(why_unusable=str)\n"
    )
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    nodes = [
        cluster.add_worker(gpus=1, PYTHONPATH=path),
        cluster.add_worker(gpus=2, CUDA_VISIBLE_DEVICES="98,99"),
    ]
    try:
        wait_until(lambda: ray.cluster_resources().get("GPU") == 3)
        on_ray = OnRay(check_nodes=False)
        with pytest.warns(MotionPieceWarning, match="GPUs of node .* are not used"):
            assert on_ray.gpus == 1
        (worker,) = set(on_ray.map(lambda _: os.getpid(), range(3), gpu=True))
        assert cluster.node_of(worker) is nodes[0]
    finally:
        for node in nodes:
            cluster.remove(node)


def test_a_job_waits_for_a_first_worker_and_takes_on_a_second(
    cluster, executor, jobs, tmp_path, monkeypatch
):
    """The first worker stalls in its first part, so any further part is the second's."""
    for node in cluster.workers:
        cluster.remove(node)
    wait_until(lambda: not worker_nodes(), what="the workers to be missed")
    marker, out = tmp_path / "stalled", tmp_path / "out"
    writer = partial(faults.FaultyWriter, number=0, fault=partial(faults.stall_once, marker))
    monkeypatch.setattr("motionpiece.encoded.folder.PartWriter", writer)

    def scale_up():
        wait_until(lambda: "PENDING" in str(ray.util.placement_group_table()), what="the demand")
        cluster.add_worker()
        (stalled,) = wait_until(lambda: faults.noted(marker), what="the first part")
        cluster.add_worker()
        wait_until(lambda: len(list(out.glob("part-*.parquet"))) > 1)
        os.kill(stalled, signal.SIGKILL)

    with (
        ThreadPoolExecutor(1) as pool,
        pytest.warns(MotionPieceWarning, match="no node with a CPU"),
    ):
        scaling = pool.submit(scale_up)
        jobs.encode(cluster.address, out)
        scaling.result()
    jobs.check_encoded(out)


@pytest.mark.usefixtures("executor")
def test_progress_and_throughput_are_metrics(cluster, jobs, tmp_path):
    result = jobs.encode(cluster.address, tmp_path / "out", observe=record_progress)
    client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    client.addheaders = [("Authorization", f"Bearer {os.environ['RAY_AUTH_TOKEN']}")]

    def exported(pattern):
        ports = [node["MetricsExportPort"] for node in ray.nodes() if node["Alive"]]
        text = "".join(client.open(f"http://127.0.0.1:{port}").read().decode() for port in ports)
        return sum(map(float, re.findall(rf"^ray_motionpiece_{pattern}.* (\S+)$", text, re.M)))

    wait_until(lambda: exported('stage_done.*"writing parts"') == len(result.parts), 60, "progress")
    wait_until(lambda: exported("chunks_encoded_total") >= result.chunks, 60, "throughput")
