"""Each dataset's own figures, and chunks beyond reach."""

from dataclasses import asdict

import numpy as np
import pytest

from motionpiece import MotionPieceError, Tokenizer
from motionpiece.evaluation import Evaluation, summary_rows
from motionpiece.evaluation.report import render_report
from tests.evaluation.making import evaluated, waves, write_dataset
from tests.shared_data import ROOT

HORIZON = 6


def fitted(basis):
    return Tokenizer.fit(waves([80] * 4), HORIZON, vocab_size=300, stride=3, basis=basis)


def shown(result):
    evaluation = Evaluation(1, None, [result])
    return str(summary_rows(evaluation, result)), render_report(evaluation)


def test_a_dataset_has_the_figures_that_it_has_alone(tmp_path):
    tokenizer = fitted("time")
    calm = write_dataset(tmp_path / "calm", [e / 4 for e in waves([50, 30], seed=1)])
    wild = write_dataset(tmp_path / "<wild>", [e * 3 for e in waves([70], seed=2)])
    both = evaluated(tokenizer, calm, wild, budget=5)
    for found, folder in zip(both.datasets, (calm, wild), strict=True):
        alone = evaluated(tokenizer, folder, budget=5)
        assert asdict(found) == asdict(alone.datasets[0])
        assert found.by_column == alone.columns
        assert found.p99_tokens == alone.tokens_per_chunk.p99
        assert found.rms_error_in_tolerances == alone.rms_error_in_tolerances
    summary, page = shown(both)
    assert f"<wild>: 70 chunks, {both.datasets[1].mean_tokens:.1f} tokens each" in summary
    assert "In &lt;wild&gt; alone" in page


def test_columns_that_share_their_atoms_are_costed_by_what_they_take_alone(tmp_path):
    episodes = [episode * [1, 0, 1] for episode in waves([50, 50])]
    for episode in episodes:
        episode[:, 2] = np.random.default_rng(0).normal(size=50)
    tokenizer = Tokenizer.fit(episodes, HORIZON, vocabulary="universal")
    result = evaluated(tokenizer, write_dataset(tmp_path, episodes), probe_steps=1)
    smooth, still, noisy = (column.tokens_per_chunk for column in result.columns)
    assert still < smooth < noisy
    assert smooth + still + noisy + 1 == pytest.approx(result.tokens_per_chunk.mean)
    assert result.within_tolerance


@pytest.mark.parametrize("basis", ["time", "cosine"])
def test_chunks_beyond_reach_are_counted(tmp_path, basis):
    episodes = waves([40, 40], seed=1)
    episodes[1][20, 2] = 500
    spiked = write_dataset(tmp_path / "spiked", episodes)
    far = write_dataset(tmp_path / "far", [np.full((9, 3), 1e4)])
    result = evaluated(fitted(basis), spiked, far, probe_steps=1)

    own = result.datasets[0].beyond_reach
    assert (own.chunks, own.left_out, own.columns) == (HORIZON, 0, {"action.2": HORIZON})
    assert own.first.endswith("frames.parquet, episode 1, frame 20, column action.2")
    assert (result.beyond_reach.chunks, result.beyond_reach.first) == (HORIZON + 9, own.first)
    assert [(d.chunks, d.outside_envelope) for d in result.datasets] == [(80, HORIZON), (9, 9)]
    assert result.within_tolerance
    for text in shown(result):
        assert "15 chunks, in action.0, action.1, action.2" in text


def test_what_format_1_cannot_encode_is_left_out_and_named(tmp_path):
    stored = ROOT / "tests/formats/version-1"
    old, near = Tokenizer.load(stored / "tokenizer.json"), np.load(stored / "chunks.npy")[0]
    far = write_dataset(tmp_path / "far", [np.full((9, old.action_dim), 1e6)], old.column_names)
    result = evaluated(old, write_dataset(tmp_path / "near", [near], old.column_names), far)
    assert (result.chunks, result.beyond_reach.left_out) == (len(near), 9)
    assert all("left out of all other figures" in text for text in shown(result))
    with pytest.raises(MotionPieceError, match=r"all 9 chunks are beyond .* frame 0, column"):
        evaluated(old, far)
