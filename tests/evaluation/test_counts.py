from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from motionpiece import MotionPieceError, Tokenizer
from motionpiece.evaluation import batching, evaluating
from motionpiece.quantize import chunks as chunking
from tests.evaluation.making import evaluated, waves, write_dataset

NAMES = ["joint", "roll", "step", "still"]
HORIZON = 12


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    """A joint, an angle that wraps, a delta and a constant."""
    episodes = waves([90, 7, 120, 1, 64, 75], width=4)
    for episode in episodes:
        episode[:, 1] = (5 * episode[:, 1] + np.pi) % (2 * np.pi) - np.pi
        episode[:, 3] = 0.5
    folder = write_dataset(tmp_path_factory.mktemp("robot"), episodes, NAMES, 3 * np.arange(6))
    options = {"columns": NAMES, "angles": ["roll"], "delta": ["step"], "vocab_size": 700}
    return Tokenizer.fit(episodes, HORIZON, **options), folder, episodes


def chunks_of(episode, stride):
    padded = np.concatenate([episode, np.tile(episode[-1] * [1, 1, 0, 1], (HORIZON, 1))])
    return np.stack([padded[start : start + HORIZON] for start in range(0, len(episode), stride)])


def errors_of(tokenizer, chunks):
    error = tokenizer.decode(tokenizer.encode(chunks)) - chunks
    error[..., 1] = np.angle(np.exp(1j * error[..., 1]))
    error[..., 2] = error[..., 2].cumsum(axis=1)
    return np.abs(error)


@pytest.mark.parametrize("stride", [1, 5])
def test_figures_equal_those_of_a_plain_loop(robot, stride, monkeypatch):
    monkeypatch.setattr(chunking, "_VALUES_PER_BLOCK", 11 * HORIZON * 4)  # cuts episodes in blocks
    tokenizer, folder, episodes = robot
    by_episode = [tokenizer.encode(chunks_of(episode, stride)) for episode in episodes]
    rows = [row for episode in by_episode for row in episode]
    lengths = np.array([len(row) for row in rows])
    budget = int(np.median(lengths))
    result = evaluated(tokenizer, folder, stride=stride, budget=budget)

    found = result.tokens_per_chunk
    assert (result.chunks, found.longest) == (len(rows), lengths.max())
    assert found.mean == pytest.approx(lengths.mean())
    assert found.p99 == np.percentile(lengths, 99, method="inverted_cdf")
    assert dict(found.histogram) == Counter(lengths.tolist())
    assert found.share_over_budget == pytest.approx((lengths > budget).mean())

    error = errors_of(tokenizer, np.concatenate([chunks_of(e, stride) for e in episodes]))
    assert [c.largest_error for c in result.columns] == pytest.approx(error.max(axis=(0, 1)))
    rms = np.sqrt(np.square(error).mean(axis=(0, 1)))
    assert [c.rms_error for c in result.columns] == pytest.approx(rms)
    assert result.within_tolerance
    by_chunk = np.sqrt(np.square(error / tokenizer.tolerance).mean(axis=(1, 2)))
    assert result.worst.rms_error == pytest.approx(by_chunk.max())

    pairs = [(a[:-1], b[:-1]) for episode in by_episode for a, b in pairwise(episode)]
    shared = sum((Counter(a) & Counter(b)).total() for a, b in pairs)
    assert result.neighbour_overlap == pytest.approx(2 * shared / sum(len(a + b) for a, b in pairs))

    shares = np.array(list(Counter(token for row in rows for token in row).values())) / sum(lengths)
    assert result.vocabulary.used == len(shares)
    assert result.vocabulary.entropy_bits == pytest.approx(-(shares * np.log2(shares)).sum())


def test_examples_are_the_chunks_that_they_name(robot):
    tokenizer, folder, episodes = robot
    result = evaluated(tokenizer, folder)
    assert len(result.typical.tokens) == result.tokens_per_chunk.median
    for example in (result.typical, result.worst):
        chunk = chunks_of(episodes[example.episode // 3], 1)[example.frame]
        assert example.tokens == tokenizer.encode(chunk)
        assert example.curves[0].original == chunk[:, 0].tolist()
        gaps = [np.abs(np.subtract(curve.decoded, curve.original)) for curve in example.curves]
        np.testing.assert_allclose(
            np.transpose(gaps), errors_of(tokenizer, chunk[None])[0], 0, 1e-9
        )


def test_tokens_are_charged_to_the_columns_that_need_them(tmp_path):
    episodes = waves([150] * 3)
    for episode in episodes:
        episode[:, 0] = 1
        episode[:, 1] = np.random.default_rng(0).normal(size=150)
    tokenizer = Tokenizer.fit(episodes, 16, vocab_size=400)
    result = evaluated(tokenizer, write_dataset(tmp_path, episodes))
    constant, noisy, smooth = (column.tokens_per_chunk for column in result.columns)
    assert constant == 0 < 2 * smooth < noisy
    total = noisy + smooth + result.timing_tokens_per_chunk
    assert result.timing_tokens_per_chunk >= 1  # the end token
    assert total == pytest.approx(result.tokens_per_chunk.mean)


def test_wrong_tokens_do_what_they_do_in_a_plain_experiment(robot):
    tokenizer, folder, episodes = robot
    chunks = np.concatenate([chunks_of(episode, 1) for episode in episodes] * 4)
    rows, random = tokenizer.encode(chunks), np.random.default_rng(0)
    for row in rows:
        row[random.integers(len(row))] = int(random.integers(tokenizer.vocab_size))
    decoded, statuses = tokenizer.decode(rows, True, fallback=chunks[:, 0], return_status=True)
    errors = (tokenizer.error(chunks, decoded) / tokenizer.tolerance).max(axis=(1, 2))

    found = evaluated(tokenizer, folder).wrong_token
    assert found.trials == len(chunks) // 4
    assert found.rejected_share == pytest.approx(np.mean([not s.ok for s in statuses]), abs=0.1)
    held = np.mean([status.held == "fallback" for status in statuses])
    assert found.held_share == pytest.approx(held, abs=0.1)
    assert (errors <= found.median_error).mean() == pytest.approx(0.5, abs=0.1)


def without_clock(result):
    return replace(result, probe=replace(result.probe, seconds=0))


def test_the_split_changes_nothing(robot, monkeypatch):
    tokenizer, folder, _ = robot
    monkeypatch.setattr(evaluating, "_WRONG_TOKEN_TRIALS", 100)
    whole = without_clock(evaluated(tokenizer, folder, probe_steps=2, device="cpu"))
    assert 60 < whole.wrong_token.trials < 140

    monkeypatch.setattr(batching, "_FEWEST_FRAMES", 1)
    split = evaluated(tokenizer, folder, threads=3, probe_steps=2, device="cpu")
    assert without_clock(split) == whole


def test_each_robot_counts_towards_its_own_columns(tmp_path):
    arm, cart = waves([40, 50]), [5 * episode for episode in waves([30], width=2, seed=1)]
    arm_names, cart_names = ["base", "elbow", "grip"], ["wheel", "base"]
    tokenizer = Tokenizer.fit(arm + cart, 8, columns=[arm_names, arm_names, cart_names])
    folders = [
        write_dataset(tmp_path / "arm", arm, arm_names),
        write_dataset(tmp_path / "cart", cart, cart_names),
    ]
    both, alone = evaluated(tokenizer, *folders), evaluated(tokenizer, folders[1])
    assert [(d.name, d.chunks) for d in both.datasets] == [("arm", 90), ("cart", 30)]
    assert both.datasets[1] == alone.datasets[0]
    assert [column.name for column in alone.columns] == ["base", "wheel"]
    assert both.columns[-1].rms_error == alone.columns[-1].rms_error > 0
    assert [curve.column for curve in alone.worst.curves] == cart_names


def test_a_relative_tokenizer_is_measured_on_relative_chunks(tmp_path):
    states = [100 + episode for episode in waves([60, 60])]
    episodes = [state + 0.1 for state in states]
    tokenizer = Tokenizer.fit(episodes, 8, states=states)
    folder = write_dataset(tmp_path, episodes, state=states)
    result = evaluated(tokenizer, folder, relative_to="state")
    assert result.within_tolerance
    assert result.typical.curves[0].original[0] == pytest.approx(0.1)


def test_bad_episodes_are_named_or_left_out(tmp_path):
    episodes = waves([30, 30, 30])
    tokenizer = Tokenizer.fit(episodes, 8)
    episodes[1][17, 2] = np.nan
    folder = write_dataset(tmp_path / "nan", episodes)
    with pytest.raises(MotionPieceError, match=r"frames.parquet, episode 1, frame 17: .*action.2"):
        evaluated(tokenizer, folder)
    result = evaluated(tokenizer, folder, skip_bad=True)
    assert (result.chunks, [entry.episode for entry in result.skipped]) == (60, [1])
    with pytest.raises(MotionPieceError, match="no good episode"):
        evaluated(tokenizer, folder, episode_ids="1", skip_bad=True)


def test_there_must_be_something_to_evaluate(robot):
    with pytest.raises(MotionPieceError, match="at least one tokenizer"):
        evaluating.evaluate({}, robot[1])
