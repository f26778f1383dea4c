"""A smoke run of the policy benchmark, in open loop on simulated motion."""

import json
import subprocess
import sys

import pytest

from tests.evaluation.making import waves, write_dataset
from tests.shared_data import ROOT

pytest.importorskip("torch")


@pytest.mark.slow
def test_runs_are_kept_and_not_repeated(tmp_path, ray_address):
    write_dataset(tmp_path / "waves", waves([60] * 10, width=2))
    results = tmp_path / "results.jsonl"

    def bench(*options):
        command = [
            sys.executable,
            ROOT / "jobs/benchmarks/bench_policy.py",
            results,
            "--task=waves:6",
        ]
        command += [f"--datasets={tmp_path}", "--steps=40", "--seed=0", *options]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    names = ["cosine", "pretrained", "fast", "fast-bounded", "time", "flow"]
    options = [f"--tokens={name}" for name in names]
    bench(*options[:-1])
    first = results.read_text()
    table = bench(*options, f"--address={ray_address}")
    assert results.read_text().startswith(first)
    runs = [json.loads(line) for line in results.read_text().splitlines()]
    assert [run["run"]["tokens"] for run in runs] == names
    for run in runs:
        assert 0 < run["scores"][""] < 1
        assert f"{run['scores']['']:.3f} (1 seed)" in table
    assert "the better fast" in table
