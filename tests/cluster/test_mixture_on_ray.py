"""Actors resample and weigh their own episodes as this process does."""

from pathlib import Path

from motionpiece.execution import InProcess
from motionpiece.fitting import FitRequest, fit_datasets
from tests.mixtures.making import arm, mixture, write


def test_a_mixture_gives_the_same_bytes(executor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("a", arm(0))
    write("b", arm(1, 50), fps=10)
    file = mixture({"path": "a", "robot": "x"}, {"path": "b", "robot": "y", "weight": 2}, fps=12)
    request = FitRequest(6, vocab_size=400)
    assert fit_datasets([file], "there.json", request, executor).shards == 2
    fit_datasets([file], "here.json", request, InProcess())
    assert Path("there.json").read_bytes() == Path("here.json").read_bytes()
