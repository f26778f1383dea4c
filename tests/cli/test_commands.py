"""The installed command, as a user runs it."""

import json
import os
import pty
import resource
import select
import shlex
import subprocess

import numpy as np
import pytest

from jobs.benchmarks.benchlib.motion import varied_motion
from motionpiece import Tokenizer
from tests.conftest import COMMAND
from tests.encoded.conftest import read_folder, snapshot, write_episodes
from tests.evaluation.making import write_dataset
from tests.local_cluster import wait_until


def test_column_options_reach_the_file(run_cli, demo_dataset, tmp_path):
    options = "--tolerance 0.05 --tolerance 1=0.002 --delta 2 --angle 3 --angle 4=360"
    options += " --relative-to observation.state --absolute gripper --stride 9 --horizon 5"
    result = run_cli("fit", demo_dataset, "-o", tmp_path / "t.json", *options.split())
    columns = Tokenizer.load(tmp_path / "t.json").columns
    assert [column.tolerance for column in columns[:3]] == [0.05, 0.002, 0.05]
    assert (columns[2].delta, columns[3].period, columns[4].period) == (True, 2 * np.pi, 360)
    assert (columns[0].relative, columns[6].relative, columns[6].scheme) == (
        True,
        False,
        "discrete",
    )
    encoded = run_cli("encode", demo_dataset, "-t", tmp_path / "t.json", "-o", tmp_path / "out")
    decoded = run_cli(
        "decode", tmp_path / "out", "-t", tmp_path / "t.json", "-o", tmp_path / "back"
    )
    for word in ("chunks", "tokens per chunk", "largest error", "time"):
        assert all(word in ran.stdout for ran in (result, encoded, decoded))
    assert "merging" in result.stderr
    assert "\x1b" not in result.stderr


def test_the_command_that_inspect_suggests_works(run_cli, tmp_path):
    dataset = write_episodes(
        tmp_path / "bras $é" / "a.parquet", [np.random.default_rng(0).random((40, 2))]
    )
    suggestion = run_cli("inspect", dataset.parent).stdout.strip().splitlines()[-1]
    fitted = run_cli(
        *shlex.split(suggestion)[1:], "--max-tokens", 20, "--vocab-size", 300, cwd=tmp_path
    )
    assert "99.9% of chunks take at most" in fitted.stdout
    assert json.loads(run_cli("inspect", dataset, "--json").stdout)[0]["frames"] == 40


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fit missing -o t.json", "missing"),
        ("fit DATA -o t.json --tolerance 2mm", "above 0"),
        ("fit DATA -o t.json --column actoin", "observation.state"),
        ("fit DATA -o t.json --horizon 1025", "1<=x<=1024"),
        ("fit DATA", "--output"),
        ("encode DATA -t missing.json -o out", "missing.json"),
        ("encode DATA -t TOKENIZER -o /dev/null/out", "/dev/null/out"),
        ("decode DATA -t TOKENIZER -o out", "_manifest.json"),
    ],
)
def test_a_mistake_is_one_line(run_cli, demo_dataset, demo_tokenizer, tmp_path, arguments, cause):
    words = [
        {"DATA": demo_dataset, "TOKENIZER": demo_tokenizer}.get(w, w) for w in arguments.split()
    ]
    (line,) = run_cli(*words, ok=False, cwd=tmp_path).stderr.splitlines()
    assert cause in line
    assert not list(tmp_path.iterdir())


def test_a_terminal_gets_a_progress_bar(demo_dataset, demo_tokenizer, tmp_path):
    reader, terminal = pty.openpty()
    command = [COMMAND, "encode", demo_dataset, "-t", demo_tokenizer, "-o", tmp_path / "out"]
    subprocess.run(command, stderr=terminal, check=True, env={**os.environ, "TERM": "xterm"})
    shown = ""
    while select.select([reader], [], [], 0.2)[0]:  # A terminal gives a few thousand bytes a read.
        shown += os.read(reader, 1 << 16).decode(errors="replace")
    os.close(reader), os.close(terminal)
    assert "writing parts" in shown
    assert "\x1b[" in shown


def test_no_room_to_write_leaves_earlier_results_whole(
    run_cli, demo_dataset, demo_tokenizer, tmp_path
):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))

    (tmp_path / "t.json").write_bytes(demo_tokenizer.read_bytes())
    encode = ["encode", demo_dataset, "-t", demo_tokenizer, "-o", tmp_path / "out"]
    run_cli(*encode)
    before = snapshot(tmp_path)
    # Python would not notice that the limit cut a .pyc short, and would leave it for later tests.
    limited = {"preexec_fn": no_room, "env": {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}}
    for command in (
        [*encode, "--stride", 2, "--overwrite"],
        ["fit", demo_dataset, "-o", tmp_path / "t.json"],
    ):
        assert "cannot write" in run_cli(*command, ok=False, **limited).stderr
    assert before.items() <= snapshot(tmp_path).items()


def test_a_killed_fit_and_a_killed_encode_finish_as_if_undisturbed(run_cli, tmp_path):
    def kill_at(file, *arguments):
        process = subprocess.Popen([COMMAND, *map(str, arguments)])
        wait_until(file.exists, what=file.name)
        process.kill()
        assert process.wait() == -9

    write_dataset(tmp_path / "data", varied_motion(90_000, 6))
    fit = ["fit", tmp_path / "data", "--horizon", 15, "--threads", 1, "-o"]
    run_cli(*fit, tmp_path / "whole.json")
    kill_at(tmp_path / "t.json.checkpoint", *fit, tmp_path / "t.json")
    assert "resumed" in run_cli(*fit, tmp_path / "t.json").stdout
    assert (tmp_path / "t.json").read_bytes() == (tmp_path / "whole.json").read_bytes()

    encode = ["encode", tmp_path / "data", "-t", tmp_path / "t.json", "--part-rows", 3000, "-o"]
    run_cli(*encode, tmp_path / "whole")
    kill_at(tmp_path / "out" / "part-00004.parquet", *encode, tmp_path / "out")
    assert 0 < len(read_folder(tmp_path / "out")) < 90_000
    assert "already there" in run_cli(*encode, tmp_path / "out").stdout
    assert snapshot(tmp_path / "out") == snapshot(tmp_path / "whole")
