"""`motionpiece submit`, and the entry points for `ray job submit`, against a real Jobs API."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from motionpiece.cli import main
from tests.cluster.conftest import FIT_FLAGS
from tests.conftest import COMMAND
from tests.formats.cases import GOLDEN
from tests.local_cluster import RAY, free_port, kill, kill_family, title, wait_until
from tests.shared_data import ROOT


@pytest.fixture
def submit(cluster):
    return ["submit", "--address", cluster.jobs_address]


@contextmanager
def endless_job(cluster, submit, folder):
    """Yields `submit` and the driver of a job that waits for its tokenizer on a pipe."""
    pipe = folder / "pipe"
    os.mkfifo(pipe)
    with (folder / "log").open("w") as log:
        client = subprocess.Popen(
            [COMMAND, *submit, "--", "encode", "/data", "-t", pipe, "-o", folder / "out"],
            stdout=log,
            stderr=log,
            # A background job inherits "ignore".
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def drivers():
        return [process for process in cluster.processes("python") if str(pipe) in title(process)]

    try:
        wait_until(lambda: "submitted" in (folder / "log").read_text(), what="the submission")
        yield client, wait_until(drivers, what="the driver")[0]
    finally:
        kill_family(client)
        kill(drivers())


@pytest.mark.usefixtures("executor")
def test_fit_with_awkward_arguments_and_too_many_shards(submit, jobs, run_cli, tmp_path):
    output = tmp_path / 'it\'s a "$HOME" `id` $(id); * \\ é.json'
    elsewhere = f"http://127.0.0.1:{free_port()}"
    environment = {**os.environ, "RAY_ADDRESS": elsewhere, "RAY_API_SERVER_ADDRESS": elsewhere}
    fit = [*jobs.fit_arguments(output), "--shards=50"]
    result = run_cli(*submit, "--json", "--", *fit, env=environment)
    assert "the cluster has 2 CPUs" in result.stderr
    assert json.loads(result.stdout)["result"]["shards"] == 2
    jobs.check_tokenizer(output)


def test_failed_job_shows_its_error(submit, run_cli, tmp_path):
    absent = tmp_path / "absent.json"
    result = run_cli(*submit, "--", "evaluate", "/data", "-t", absent, ok=False)
    assert result.returncode == 1 and "failed with exit status 1" in result.stderr
    assert f"error: cannot read {absent}" in result.stdout


def test_exit_status_is_the_jobs(cluster, submit, tmp_path):
    with endless_job(cluster, submit, tmp_path) as (client, driver):
        driver.kill()
        assert client.wait(120) == 128 + signal.SIGKILL


def test_ctrl_c_stops_the_job(cluster, submit, tmp_path):
    with endless_job(cluster, submit, tmp_path) as (client, driver):
        client.send_signal(signal.SIGINT)
        assert client.wait(120) == 130
        wait_until(lambda: not title(driver), what="the driver to end")


@pytest.mark.usefixtures("executor")
@pytest.mark.slow
def test_a_named_job_is_listed_stopped_and_followed(cluster, submit, tmp_path, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(list(map(str, arguments)))
        return ending.value.code or 0, *capsys.readouterr()

    def listed():
        return json.loads(run(*jobs, "--json")[1])[-1]

    (tmp_path / "out").mkdir()
    os.mkfifo(tmp_path / "out" / "_scan.json")
    jobs = ["jobs", "--address", cluster.jobs_address]
    encode = ["encode", GOLDEN / "arm.parquet", "-t", GOLDEN / "arm.json", "-o", tmp_path / "out"]
    line = [*submit, "--name", "nightly", "--no-wait", "--", *encode]
    (job,) = run(*line)[1].split()
    wait_until(lambda: listed()["progress"], what="the job to reach the pipe")
    facts = {"job": job, "name": "nightly", "command": "encode", "output": str(tmp_path / "out")}
    assert listed() == {**facts, "state": "running", "progress": "finding episodes"}
    assert "named nightly has not ended" in run(*line)[2]
    assert "stopped" in run(*jobs, "stop", "nightly")[1]
    status, log, error = run(*jobs, "follow", job)
    assert status == 1 and "finding episodes" in log and "was stopped" in error
    assert "no job named daily" in run(*jobs, "stop", "daily")[2]


@pytest.mark.parametrize("token", [None, "0" * 64], ids=["missing", "wrong"])
@pytest.mark.parametrize("way", ["submit", "direct"])
def test_bad_token_is_explained(cluster, submit, jobs, run_cli, tmp_path, way, token):
    environment = {name: value for name, value in os.environ.items() if "RAY_AUTH" not in name}
    environment |= {"HOME": str(tmp_path), **({"RAY_AUTH_TOKEN": token} if token else {})}
    fit = jobs.fit_arguments(tmp_path / "t.json")
    line = [*submit, "--", *fit] if way == "submit" else [*fit, "--address", cluster.address]
    result = run_cli(*line, ok=False, env=environment)
    assert "set RAY_AUTH_TOKEN" in result.stderr.splitlines()[-1]


def test_mistakes_are_refused_before_submitting(run_cli):
    submit = ["submit", "--address", f"127.0.0.1:{free_port()}", "--"]
    assert "--horizn" in run_cli(*submit, "fit", "d", "-o", "t", "--horizn=3", ok=False).stderr
    assert "'inspect' is not one of" in run_cli(*submit, "inspect", "d", ok=False).stderr
    assert "cannot reach the Jobs API" in run_cli(*submit, "fit", "/d", "-o", "/t", ok=False).stderr


@pytest.mark.parametrize(
    "line",
    [
        "fit /d -o here",
        "fit /d here -o s3://b/t",
        "fit /d -o /t --checkpoint=here",
        "fit /d -o /t --vocabulary here",
        "encode /d -t here -o /out",
        "decode here -o /out",
        "verify /out here",
        "evaluate /d -t /t -t here",
        "audit /d --report here",
        "loss here",
    ],
)
def test_a_relative_path_is_refused(line, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["submit", "--address", "127.0.0.1:9", "--", *line.split()])
    assert "error: here would be looked up on the cluster's head" in capsys.readouterr().err


@pytest.mark.parametrize("uri", ["s3://key:hush@b/d", "abfs://c@a.example/d?sv=1&sig=hush"])
def test_a_secret_is_not_handed_to_ray(uri, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["submit", "--address", f"127.0.0.1:{free_port()}", "--", "fit", uri, "-o", "/t"])
    error = capsys.readouterr().err
    assert "holds a secret" in error and "hush" not in error


@pytest.mark.usefixtures("executor")
@pytest.mark.slow
def test_pipeline_through_plain_ray_job_submit(cluster, jobs, tmp_path):
    line = [RAY, "job", "submit", "--address", cluster.jobs_address, "--working-dir", "jobs", "--"]
    line += ["python", "pipeline.py", jobs.dataset, "-o", tmp_path]
    line += [*FIT_FLAGS, "--no-probe"]
    result = subprocess.run(line, cwd=ROOT, capture_output=True, text=True, timeout=220)
    assert result.returncode == 0, result.stdout + result.stderr

    jobs.check_tokenizer(tmp_path / "tokenizer.json")
    found, wanted = (
        json.loads((folder / "_manifest.json").read_text())["rows"]
        for folder in (tmp_path / "tokens", jobs.encoded)
    )
    assert found == wanted
    assert "<html" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("name", ["fit", "encode", "evaluate"])
def test_entry_point_is_the_command(name):
    line = [sys.executable, f"{name}.py", "--help"]
    usage = subprocess.check_output(line, cwd=ROOT / "jobs", text=True, timeout=120)
    assert {"fit": "--vocab-size", "encode": "--part-rows", "evaluate": "--report"}[name] in usage
