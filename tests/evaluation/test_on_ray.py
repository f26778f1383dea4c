from dataclasses import replace

from motionpiece import Tokenizer
from motionpiece.datasets import Segment
from motionpiece.evaluation import batching, score_logits
from motionpiece.evaluation.sweeping import sweep
from motionpiece.execution import open_executor
from motionpiece.fitting import FitRequest
from tests.evaluation.making import evaluated, waves, write_dataset
from tests.evaluation.test_scoring import TABLE, scored, write


def test_an_evaluation_is_the_same_as_in_this_process(ray_address, tmp_path, monkeypatch):
    episodes = waves([90, 7, 120, 64, 75])
    tokenizer, folder = Tokenizer.fit(episodes, 12), write_dataset(tmp_path, episodes)
    here = evaluated(tokenizer, folder, probe_steps=2, device="cpu")
    monkeypatch.setattr(batching, "_FEWEST_FRAMES", 140)
    monkeypatch.setattr(Segment, "read", None)  # Only the workers can still read.
    there = evaluated(tokenizer, folder, address=ray_address, probe_steps=2, device="cpu")
    assert replace(there, probe=replace(there.probe, seconds=here.probe.seconds)) == here


def test_a_sweep_is_the_same_as_in_this_process(ray_address, tmp_path, monkeypatch):
    given = write_dataset(tmp_path, waves([40] * 5)), FitRequest(horizon=6, vocab_size=150)
    here = sweep(*given, scales=(1, 2), with_fast=False)
    monkeypatch.setattr(Segment, "read", None)
    assert sweep(*given, scales=(1, 2), with_fast=False, address=ray_address) == here


def test_a_score_is_the_same_as_in_this_process(ray_address, tmp_path):
    file = write(tmp_path / "model.parquet", TABLE, rows=50)
    with open_executor(ray_address) as on_ray:
        assert score_logits([file], on_ray, device="cpu", span_bytes=1) == scored(file)
