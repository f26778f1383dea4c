"""`evaluate` scores what the fit did not see, or says first that it could not."""

import html
import re

import numpy as np
import pytest

from motionpiece import Source, Tokenizer, evaluate
from motionpiece.cli.evaluate import evaluate as command
from motionpiece.evaluation.results import Novelty
from motionpiece.tokenizer import seen
from tests.evaluation.making import strict_json, waves, write_dataset
from tests.shared_data import ROOT

EPISODES = waves([20, 21, 22, 23, 24, 25])
OLD = ROOT / "tests/formats/version-2"


def fit(episodes, horizon=4):
    return Tokenizer.fit(episodes, horizon, vocab_size=150)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("robot"), EPISODES)


def test_only_the_unseen_episodes_of_a_partly_seen_dataset_are_scored(folder):
    tokenizer = fit(EPISODES[::2])
    found = evaluate(tokenizer, folder, probe=False)
    chosen = evaluate(tokenizer, Source(folder, episodes=[1, 3, 5]), probe=False).tokenizers[0]
    assert found.headline == "Scored on 3 episodes that the fit did not see; 3 others are left out."
    assert found.held_out and found.tokenizers[0].chunks == 21 + 23 + 25
    assert found.tokenizers[0].tokens_per_chunk == chosen.tokens_per_chunk

    everything = evaluate(tokenizer, folder, probe=False, include_seen=True)
    assert everything.tokenizers[0].episodes == Novelty(3, 3, 0, 0)
    assert not everything.held_out and "the fit saw 3 of them" in everything.headline


def test_scoring_what_the_fit_saw_is_the_first_thing_said_everywhere(folder, tmp_path, call):
    fit(EPISODES).save(file := tmp_path / "t.json")
    found = evaluate(file, folder, probe=False)
    assert re.match("Not held out.* 6 episodes, and the fit saw all of them", found.headline)
    page = html.unescape(found._repr_html_()).partition("<body>")[2]
    for text in (
        repr(found),
        re.sub("<[^>]*>", "", page),
        call(command, folder, "-t", file, "--no-probe")[1],
    ):
        assert text.strip().splitlines()[0] == found.headline
    document = strict_json(call(command, folder, "-t", file, "--no-probe", "--json")[1])
    assert (document["held_out"], document["tokenizers"][0]["episodes"]["seen"]) == (False, 6)


def test_compared_tokenizers_get_the_same_episodes(folder):
    first, second, rest = fit(EPISODES[:3]), fit(EPISODES[2:5], 6), fit(EPISODES[3:])
    found = evaluate([first, second], folder, probe=False)
    assert found.held_out and [one.chunks for one in found.tokenizers] == [25, 25]
    found = evaluate({"a": first, "b": rest}, folder, probe=False)
    assert [one.episodes for one in found.tokenizers] == [Novelty(3, 3, 0, 0)] * 2
    assert "the fit of a saw 3 of them, and the fit of b saw 3" in found.headline


def test_a_dataset_that_was_seen_whole_is_left_out_beside_a_new_one(folder, tmp_path):
    new = write_dataset(tmp_path, waves([30, 31], seed=1))
    found = evaluate(fit(EPISODES), [new, folder], probe_steps=1, report=tmp_path / "../r.html")
    assert [one.chunks for one in found.tokenizers[0].datasets] == [61, 0]
    assert found.held_out and found.tokenizers[0].probe.held_out_episodes == 1


def test_an_old_format_cannot_tell():
    old, data = Tokenizer.load(OLD / "tokenizer.json"), OLD / "simulated.parquet"
    alone = evaluate(old, data, stride=20, probe_steps=1)
    assert not alone.held_out and "no record of whether the fit saw them" in alone.headline
    new = Tokenizer.fit(Source(data, episodes=0), old.horizon, vocab_size=200, stride=20)
    both = evaluate({"old": old, "new": new}, data, stride=20, probe=False)
    rest = alone.tokenizers[0].episodes.unknown - 1
    assert [one.episodes for one in both.tokenizers] == [
        Novelty(0, 0, rest, 1),
        Novelty(rest, 0, 0, 1),
    ]
    assert not both.held_out and "fit of old" in both.headline


def test_with_a_partial_record_only_what_is_known_to_be_unseen_is_scored(tmp_path, monkeypatch):
    monkeypatch.setattr(seen, "MOST_HASHES", 5)
    episodes = waves([9] * 30)
    tokenizer = fit(episodes[:10])
    known = [tokenizer.has_seen(one) for one in episodes].count(False)
    found = evaluate(tokenizer, write_dataset(tmp_path, episodes), probe=False)
    assert 0 < known < 20 and found.tokenizers[0].episodes == Novelty(known, 0, 0, 30 - known)


def test_chunks_outside_the_envelope_are_counted(tmp_path):
    tokenizer, episode = fit(EPISODES), np.tile(EPISODES[0][:1], (20, 1))
    episode[10, 1] = tokenizer.envelope[1, 1] + 1
    found = evaluate(tokenizer, write_dataset(tmp_path, [episode]), probe=False)
    assert found.tokenizers[0].outside_envelope == 4 and found.tokenizers[0].within_tolerance
    assert "4 chunks (20%) leave the range" in repr(found)
