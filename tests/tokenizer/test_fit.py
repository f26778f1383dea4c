import re

import numpy as np
import pytest

from motionpiece import Tokenizer
from tests.motions import file_bytes, mean_tokens, smooth_episodes, windows


@pytest.mark.parametrize("basis", ["cosine", "time"])
@pytest.mark.parametrize("relative", [False, True])
def test_the_file_does_not_depend_on_shards_threads_order_or_precision(tmp_path, relative, basis):
    episodes = [e.astype(np.float32) for e in smooth_episodes(count=30, frames=170)]
    for episode in episodes:
        episode[:, 2] = np.round(episode[:, 2])  # discrete, with both 0.0 and -0.0

    def fit(given, **split):
        states = [np.round(episode * 8) / 8 for episode in given] if relative else None
        tokenizer = Tokenizer.fit(given, 8, vocab_size=400, states=states, basis=basis, **split)
        return file_bytes(tokenizer, tmp_path)

    expected = fit(episodes)
    assert fit(episodes[::-1], shards=7, threads=2) == expected
    assert fit([episode.astype(float) for episode in episodes], shards=64) == expected


def test_tolerances_by_number_list_and_pattern():
    def fitted(tolerance):
        names = ["left_x", "left_[y]", "grip"]
        return Tokenizer.fit(smooth_episodes(count=2), 3, tolerance, 300, columns=names).tolerance

    assert fitted(0.1).tolist() == [0.1] * 3
    assert fitted(np.array([0.1, 0.2, 0.3])).tolist() == [0.1, 0.2, 0.3]
    assert fitted({"left_*": 0.1, "left_[y]": 0.2}).tolist() == [0.1, 0.2, fitted("2%")[2]]


def test_several_robots_share_a_vocabulary_and_absent_columns_cost_nothing(tmp_path):
    arm, wide = smooth_episodes(0, columns=2), smooth_episodes(1, columns=5)
    names = [["elbow", "base"]] * 8 + [["base", "elbow", "a", "b", "c"]] * 8
    both = Tokenizer.fit(arm + wide, 12, 0.03, columns=names)
    reverse = Tokenizer.fit((arm + wide)[::-1], 12, 0.03, columns=names[::-1], shards=3)
    assert file_bytes(both, tmp_path) == file_bytes(reverse, tmp_path)
    assert both.column_names == ("base", "elbow", "a", "b", "c")

    chunks, used = windows(arm, 12), ["elbow", "base"]
    rows = both.encode(chunks, columns=used)
    assert rows == both.encode(chunks[..., ::-1], columns=[0, 1])
    assert np.abs(both.decode(rows, columns=used) - chunks).max() <= 0.03
    own_slots = {*range(1 + sum(c.slot_count for c in both.columns[:2])), len(both.codec.bins)}
    allowed = np.flatnonzero(both.stream(columns=used).allowed())
    for token in {*allowed, *np.concatenate(rows)}:
        assert {slot for _, slot, _ in both.codec.spell(token)} <= own_slots
    with pytest.raises(ValueError, match="pass robot= or columns="):
        both.encode(chunks)
    with pytest.raises(ValueError, match="no column knee"):
        both.encode(chunks, columns=["base", "knee"])


def test_a_token_budget_is_met_and_a_tighter_tolerance_would_miss_it():
    episodes = smooth_episodes(count=12)
    chunks = windows([np.pad(e, ((0, 15), (0, 0)), "edge") for e in episodes], 16)

    def within(tokenizer):
        return np.mean([len(row) <= 9 for row in tokenizer.encode(chunks)])

    found = Tokenizer.fit(episodes, 16, vocab_size=300, max_tokens=9)
    assert within(found) >= 0.999
    assert within(Tokenizer.fit(episodes, 16, found.tolerance * 0.8, vocab_size=300)) < 0.999


def test_a_budget_that_no_tolerance_meets_says_so():
    flicker = np.random.default_rng(0).integers(2, size=(200, 4))
    with pytest.raises(ValueError, match="no tolerance fits chunks in 2 tokens"):
        Tokenizer.fit([flicker], 16, vocab_size=100, max_tokens=2, stride=4)


def test_relative_chunks_are_what_the_tokenizer_takes():
    episodes = [episode + 100 * number for number, episode in enumerate(smooth_episodes())]
    tokenizer = Tokenizer.fit(episodes, 6, 0.01, 600, states=episodes, absolute=2)
    chunks = windows(episodes, 6)
    chunks[..., :2] -= chunks[:, :1, :2]
    assert [column.relative for column in tokenizer.columns] == [True, True, False]
    assert tokenizer.columns[0].highest < 20
    assert np.abs(tokenizer.decode(tokenizer.encode(chunks)) - chunks).max() <= 0.01


def test_the_smallest_vocabulary_named_is_one_that_works():
    episodes = smooth_episodes()
    with pytest.raises(ValueError, match="smallest that works") as refusal:
        Tokenizer.fit(episodes, 10, vocab_size=10)
    smallest = int(re.findall(r"\d+", str(refusal.value))[-1])
    small, chunks = Tokenizer.fit(episodes, 10, vocab_size=smallest), windows(episodes, 10)
    assert small.vocab_size == smallest
    assert (np.abs(small.decode(small.encode(chunks)) - chunks) <= small.tolerance).all()
    assert mean_tokens(small, chunks) > 2 * mean_tokens(Tokenizer.fit(episodes, 10), chunks)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"episodes": []}, "no frames"),
        ({"episodes": np.zeros((5, 2))}, "sequence of"),
        ({"episodes": [[["a"]]]}, "real numbers"),
        ({"episodes": [np.zeros((5, 2)), np.zeros((5, 3))]}, "pass columns="),
        (
            {"episodes": [np.zeros((5, 2)), [[0, 0], [0, np.nan]]]},
            "episode 1, frame 1: column action.1",
        ),
        ({"episodes": [np.array([[0.0], [1e300]])]}, "beyond the limit"),
        ({"horizon": 0}, "horizon"),
        ({"horizon": 2.5}, "whole number"),
        ({"stride": 0}, "stride"),
        ({"tolerance": 0}, "above 0"),
        ({"tolerance": "2 mm"}, "above 0"),
        ({"tolerance": np.nan}, "above 0"),
        ({"tolerance": [0.1]}, "1 values for 2 columns"),
        ({"tolerance": {"elbow": 1}}, "no column matches"),
        ({"delta": 0, "angles": 0}, "both a delta and an angle"),
        ({"columns": ["a", "a"]}, "must differ"),
        ({"columns": ["a"]}, "one name for each"),
        ({"absolute": 0}, "need a state"),
        ({"threads": 0}, "threads"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, message):
    with pytest.raises(ValueError, match=message):
        Tokenizer.fit(**{"episodes": [np.zeros((5, 2))], "horizon": 3, **change})


def test_weights_share_out_the_merges_whatever_the_sharding(tmp_path):
    large, small = smooth_episodes(0, 30), [e[::2] for e in smooth_episodes(1, 3)]
    options = {"vocab_size": 500, "columns": [["a", "b", "c"]] * 30 + [["x", "y", "z"]] * 3}
    plain, even, sharded, scaled = (
        Tokenizer.fit(
            large + small, 30, "0.3%", stride=2, weights=weights, shards=shards, **options
        )
        for weights, shards in (
            (None, 1),
            ([1] * 30 + [20] * 3, 1),
            ([1] * 30 + [20] * 3, 4),
            ([7] * 33, 1),
        )
    )
    before, after = (
        mean_tokens(t, windows(small, 30), columns=["x", "y", "z"]) for t in (plain, even)
    )
    assert after < 0.9 * before
    assert file_bytes(even, tmp_path) == file_bytes(sharded, tmp_path)
    assert file_bytes(plain, tmp_path) == file_bytes(scaled, tmp_path)
    with pytest.raises(ValueError, match="one number above 0 for each episode"):
        Tokenizer.fit(small, weights=[1, 0, 1])
