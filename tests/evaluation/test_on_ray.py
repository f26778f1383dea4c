from dataclasses import replace

import pytest

from motionpiece import Tokenizer
from motionpiece.evaluation import evaluating, score_logits
from motionpiece.execution import open_executor
from tests.evaluation.making import evaluated, waves, write_dataset
from tests.evaluation.test_scoring import TABLE, scored, write


@pytest.fixture(scope="module")
def on_ray(ray_address):
    with open_executor(ray_address) as executor:
        yield executor


def test_an_evaluation_is_the_same_as_in_this_process(on_ray, tmp_path, monkeypatch):
    episodes = waves([90, 7, 120, 64, 75])
    tokenizer, folder = Tokenizer.fit(episodes, 12), write_dataset(tmp_path, episodes)
    here = evaluated(tokenizer, folder, probe_steps=2, device="cpu")
    monkeypatch.setattr(evaluating, "_FEWEST_SEGMENT_FRAMES", 140)
    there = evaluated(tokenizer, folder, executor=on_ray, probe_steps=2, device="cpu")
    assert replace(there, probe=replace(there.probe, seconds=here.probe.seconds)) == here


def test_a_score_is_the_same_as_in_this_process(on_ray, tmp_path):
    file = write(tmp_path / "model.parquet", TABLE, rows=50)
    assert score_logits([file], on_ray, device="cpu", span_bytes=1) == scored(file)
