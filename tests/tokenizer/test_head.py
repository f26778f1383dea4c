"""The dense start of a row, and the noise on it that helps a policy learn."""

import numpy as np
import pytest

from motionpiece import Tokenizer
from tests.motions import smooth_episodes, windows

HORIZON = 24
EPISODES = [np.column_stack([e, e[:, 0] > 0, 0 * e[:, 0]]) for e in smooth_episodes(columns=2)]
CHUNKS = windows(EPISODES, HORIZON, 5)


@pytest.fixture(scope="module", params=[None, "universal"])
def tok(request):
    return Tokenizer.fit(EPISODES, HORIZON, vocabulary=request.param)


def test_each_moving_column_has_fixed_places_and_a_constant_has_none(tok):
    places = [(p.column, p.shape, p.graded) for p in tok.head()]
    assert places[:5] == [(0, 0, True), (1, 0, True), (2, 0, False), (0, 1, True), (1, 1, True)]
    for row in tok.encode(CHUNKS):
        assert all(p.first <= token <= p.last for p, token in zip(tok.head(), row, strict=False))


def test_the_ids_of_a_place_are_in_the_order_of_its_values(tok):
    chunks = np.repeat(CHUNKS[:1], 9, axis=0)
    chunks[:, :, 0] = np.linspace(-0.5, 0.5, 9)[:, None]
    assert (np.diff([row[0] for row in tok.encode(chunks)]) > 0).all()


def test_the_head_alone_is_the_motion_without_its_detail(tok):
    rows = [[*row[: len(tok.head())], tok.end_token] for row in tok.encode(CHUNKS)]
    misses = np.abs(tok.decode(rows) - CHUNKS)[..., :2] / tok.tolerance[:2]
    assert misses.mean() < 1 < misses.max()


def test_glitches_do_not_coarsen_the_head():
    episodes = smooth_episodes(count=20)
    episodes[0][5] = 3000
    tok = Tokenizer.fit(episodes, 10, 0.04, stride=3)
    assert {stride for column in tok.columns for stride in column.head} == {1}
    assert tok.head()[0].last < 300


def test_a_fine_tolerance_takes_strides_and_keeps_the_bound():
    tok = Tokenizer.fit(EPISODES, HORIZON, 1e-4)
    assert tok.columns[0].head[0] > 10
    assert np.abs(tok.decode(tok.encode(CHUNKS)) - CHUNKS).max() <= 1e-4


def test_a_mixture_shares_its_merges_and_beats_the_pretrained_ones():
    robots = {f"r{n}": smooth_episodes(n, 4, columns=5 + n) for n in range(4)}
    names = [[f"{r}/{c}" for c in range(e.shape[1])] for r, own in robots.items() for e in own]
    episodes = [episode for own in robots.values() for episode in own]
    own, pretrained = (
        Tokenizer.fit(episodes, 30, "0.5%", stride=3, columns=names, vocabulary=vocabulary)
        for vocabulary in (None, "universal")
    )
    for robot, recorded in robots.items():
        chunks = windows(recorded, 30, 7)
        lengths = [sum(map(len, tok.encode(chunks, robot=robot))) for tok in (own, pretrained)]
        assert lengths[0] < lengths[1]
