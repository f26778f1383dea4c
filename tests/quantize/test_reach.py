"""Every layout encodes values far from the training data, and an angle's range ignores its seam."""

import numpy as np
import pytest

from motionpiece import Limits, MotionPieceError, Tokenizer
from tests.formats.cases import GOLDEN
from tests.motions import LAYOUTS, mean_tokens, smooth_episodes, windows


@pytest.fixture(scope="module", params=[(n, h) for n in LAYOUTS for h in (1, 12, 70)])
def tokenizer(request):
    """Columns: smooth, a delta, an angle, discrete, constant, and one that barely moved."""
    layout, horizon = request.param
    episodes = [
        np.column_stack([e, e[:, 0] > 0, 0 * e[:, 0], 1e-12 * e[:, 1]]) for e in smooth_episodes()
    ]
    return Tokenizer.fit(episodes, horizon, stride=4, delta=1, angles=2, **LAYOUTS[layout])


def far_chunks(tokenizer, most=140):
    """Every magnitude, on a few frames or on all, in each column but the angle's largest."""
    rng, shape = np.random.default_rng(0), (150, tokenizer.horizon, 6)
    exponents = np.linspace(0, 1, 150)[:, None, None] ** 3 * most - 3
    far = rng.normal(size=shape) * 10 ** np.minimum(exponents, [most, most, 9, most, most, most])
    return np.where(rng.random(shape) < rng.random((150, 1, 1)), far, [0.5, 0, 1, 1, 0, 0])


@pytest.mark.parametrize(("dtype", "most"), [(np.float32, 38), (np.float64, 140)])
def test_any_value_comes_back_within_tolerance(tokenizer, dtype, most):
    chunks = far_chunks(tokenizer, most).astype(dtype)
    back = tokenizer.decode(tokenizer.encode(chunks, threads=2))
    assert (tokenizer.error(chunks, back) <= tokenizer.tolerance).all()
    assert (back[..., 3][chunks[..., 3] == 1] == 1).all()
    assert np.abs(back[..., 2]).max() <= np.pi


def test_a_far_row_that_was_cut_off_holds_still(tokenizer):
    for row in tokenizer.encode(far_chunks(tokenizer)[69::40]):
        pose = np.array([1e4, 0, 1, 1, 0, 0])
        back, (status,) = tokenizer.decode(row[:-1], True, fallback=pose, return_status=True)
        assert (status.held, (back == pose).all()) == ("fallback", True)


def test_only_the_gate_opens_the_far_tiers(tokenizer):
    gate, row = 2, tokenizer.encode(far_chunks(tokenizer)[-1] + 1e3)
    with pytest.raises(MotionPieceError, match="past the horizon"):
        tokenizer.decode([token for token in row if token != gate])
    near = np.tile([0.5, 0, 0.5, 1, 0, 0], (tokenizer.horizon, 1))
    _, after = tokenizer.decode([row, tokenizer.encode(near)])
    assert gate not in tokenizer.encode(near)
    np.testing.assert_array_equal(after, tokenizer.decode(tokenizer.encode(near)))


def test_limits_hold_on_far_values_of_moves():
    episodes, chunk = smooth_episodes(columns=2), np.arange(10.0)[:, None] ** 2 * [1.1e30, -1e14]
    tokenizer = Tokenizer.fit(episodes, 10, delta=0, states=episodes, vocabulary="universal")
    back = tokenizer.decode(tokenizer.encode(chunk), limits=Limits(-0.5, 0.5, max_step=0.1))
    steps = np.minimum(np.arange(10) / 10, 0.5)
    np.testing.assert_allclose([back[:, 0].cumsum(), -back[:, 1]], [steps, steps], atol=1e-12)


def test_a_column_that_moved_to_another_place_costs_few_more_tokens():
    episodes = [episode * [1, 1, 1e-4] for episode in smooth_episodes()]
    tokenizer, chunks = Tokenizer.fit(episodes, 16, basis="cosine"), windows(episodes, 16, 9)
    moved = np.where([False, False, True], 5.0, chunks)
    assert mean_tokens(tokenizer, moved) < mean_tokens(tokenizer, chunks) + 30


def test_format_1_names_the_way_out():
    tokenizer = Tokenizer.load(GOLDEN / "budget.json")
    with pytest.raises(MotionPieceError, match=r"beyond its reach .* a new fit"):
        tokenizer.encode(np.full((2, 3), 1e3))


def around(centre, period, low):
    return [(centre + e * period / 25 - low) % period + low for e in smooth_episodes(columns=1)]


@pytest.mark.parametrize("basis", ["time", "cosine"])
@pytest.mark.parametrize(("period", "low"), [(2 * np.pi, -np.pi), (360, 0)])
def test_a_percentage_of_an_angle_does_not_depend_on_its_seam(basis, period, low):
    tolerances = [
        Tokenizer.fit(
            around(low + share * period, period, low),
            2,
            "2%",
            200,
            angles={0: period},
            basis=basis,
            shards=shards,
        ).tolerance[0]
        for share, shards in ((0.5, 1), (0, 1), (0, 3), (0.02, 1), (0.965, 2))
    ]
    assert tolerances == pytest.approx([tolerances[0]] * 5, rel=1e-9)


def test_a_percentage_of_an_angle_is_of_one_turn_at_most():
    wheel = [np.arange(300)[:, None] * 0.3 + e[:1] for e in smooth_episodes(columns=1)]
    tokenizer = Tokenizer.fit(wheel, 4, vocab_size=200, angles="*")
    assert tokenizer.tolerance[0] == pytest.approx(0.02 * 2 * np.pi)


def test_a_relative_angle_does_not_depend_on_its_seam():
    found = []
    for centre in (0, 180):
        episodes = around(centre, 360, -180)
        tokenizer = Tokenizer.fit(episodes, 6, vocab_size=200, angles={0: 360}, states=episodes)
        chunks = windows(episodes, 6)
        moves = tokenizer.to_relative(chunks, chunks[:, 0])
        found.append([*tokenizer.tolerance, *tokenizer.envelope[:, 0], moves.min(), moves.max()])
    assert found[1] == pytest.approx(found[0], rel=0.02)
