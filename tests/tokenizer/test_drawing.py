"""A large fit learns merges from drawn chunks, and takes what must be exact from all frames."""

import numpy as np
import pytest

from motionpiece import Tokenizer
from motionpiece.fit.drawing import drawn, shares_to_draw
from motionpiece.quantize.chunks import Recording, Windowing
from motionpiece.quantize.hashing import episode_hashes
from motionpiece.quantize.kinds import Delta, Position
from tests.motions import file_bytes, mean_tokens, smooth_episodes, windows
from tests.rotating import rotating_episodes

EPISODES = smooth_episodes(count=30, frames=200)
ROTATING, ROTATIONS = rotating_episodes(["wxyz"])
KINDS = {
    "positions": (EPISODES, {}),
    "deltas": (EPISODES, {"delta": [0]}),
    "angles": ([(e + 2 * np.pi) % (2 * np.pi) - np.pi for e in EPISODES], {"angles": "*"}),
    "relative": (EPISODES, {"states": [e + 0.1 for e in EPISODES], "absolute": [0]}),
    "weighted": (EPISODES, {"weights": [1, 3] * 15}),
    "rotations": (ROTATING, {"rotations": ROTATIONS}),
}


@pytest.mark.parametrize("stride", [1, 3, 11])
def test_a_drawn_chunk_is_the_chunk_that_it_was(stride):
    episodes = [e[: 5 + 6 * n, :2] for n, e in enumerate(EPISODES)]
    states = np.concatenate(episodes) / 2
    whole = Recording(np.concatenate(episodes), np.cumsum([0, *map(len, episodes)]), (0, 1), states)
    windowing = Windowing(8, stride, [Position(), Delta()], [True, False])
    kept = drawn(whole, episode_hashes(whole.actions, whole.starts, whole.columns), 0.05, windowing)
    every, some = (windowing.cut(one, *windowing.find(one)) for one in (whole, kept))
    assert 0.02 < len(some) / len(every) < 0.09
    assert {chunk.tobytes() for chunk in some} < {chunk.tobytes() for chunk in every}
    assert len(kept.actions) <= 8 * len(some)


@pytest.mark.parametrize("kind", KINDS)
def test_the_file_is_the_same_for_any_sharding(kind, tmp_path):
    episodes, options = KINDS[kind]
    one, five, other = (
        file_bytes(Tokenizer.fit(episodes, 8, vocab_size=400, **options, **more), tmp_path)
        for more in ({"max_chunks": 200}, {"max_chunks": 200, "shards": 5}, {"max_chunks": 400})
    )
    assert one == five != other


@pytest.mark.parametrize("kind", KINDS)
def test_the_envelope_holds_the_chunks_that_were_not_drawn(kind):
    episodes, options = KINDS[kind]
    tokenizer = Tokenizer.fit(episodes, 8, vocab_size=400, max_chunks=40, **options)
    chunks = windows(episodes, 8)
    if "states" in options:
        chunks = tokenizer.to_relative(chunks, windows(options["states"], 8)[:, 0])
    assert tokenizer.within_envelope(chunks).all()
    assert all(map(tokenizer.has_seen, episodes))


def test_a_rare_value_is_a_level_and_many_rare_values_are_none():
    episodes = [np.column_stack([e, e[:, :2] > 0]) for e in EPISODES]
    episodes[7][100, 3], episodes[9][:60, 4] = 0.5, np.linspace(0.1, 0.9, 60)
    columns = Tokenizer.fit(episodes, 8, vocab_size=400, max_chunks=100).columns
    assert (columns[3].kind.exact, columns[4].kind.exact) == (True, False)
    assert list(columns[3].levels) == [0, 0.5, 1]


def test_a_quarter_of_the_chunks_give_nearly_as_short_rows():
    held = windows(smooth_episodes(seed=1), 16)
    census, quarter = (
        mean_tokens(Tokenizer.fit(EPISODES, 16, 0.02, 400, max_chunks=most), held)
        for most in (6000, 1500)
    )
    assert quarter < 1.05 * census


def test_shares_follow_the_weights_and_spare_a_small_dataset():
    assert shares_to_draw([10, 20], [1, 5], 30) == [1, 1]
    heavy, light, small = shares_to_draw([10**8, 10**8, 5000], [3, 1, 1], 2**20)
    assert (heavy / light, small) == (pytest.approx(3), 1)
    assert (heavy + light) * 10**8 == pytest.approx(2**20, rel=0.01)
