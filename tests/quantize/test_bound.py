"""The promise: what decode returns is within tolerance, for anything within reach."""

from functools import partial

import numpy as np
import pytest

from motionpiece import MotionPieceWarning, Tokenizer
from tests.motions import LAYOUTS, mean_tokens, smooth_episodes, windows


@pytest.fixture(params=LAYOUTS)
def fit(request):
    return partial(Tokenizer.fit, **LAYOUTS[request.param])


def mixed_episodes(rng, scale, offset):
    """Columns: smooth, switch-like, noisy, binary, constant, and zero but for far outliers."""
    episodes = []
    for smooth in smooth_episodes(rng.integers(99), 6, 120, 1):
        switch = np.repeat(rng.choice([-1, 0.3, 1], 12), 10) + rng.normal(0, 1e-3, 120)
        rare = rng.normal(0, 1e-3, 120)
        rare[7] *= 500 * (len(episodes) == 0) + 1
        others = [switch, rng.normal(size=120), switch > 0, np.full(120, 0.25), rare]
        episodes.append(np.column_stack([smooth, *others]) * scale + offset)
    return episodes


def hard_chunks(rng, tokenizer, episodes):
    shape = (40, tokenizer.horizon, tokenizer.action_dim)
    frames = np.concatenate(episodes).astype(float)
    ranges = tokenizer.tolerance * 50
    lowest, highest = frames.min(axis=0) - 10 * ranges, frames.max(axis=0) + 10 * ranges
    medians, steps = np.array([(c.median, c.step) for c in tokenizer.columns]).T
    on_grid = medians + rng.integers(-40, 40, shape) * steps
    return np.concatenate(
        [
            windows(episodes, tokenizer.horizon, 5),
            rng.uniform(lowest, highest, shape),
            np.where(rng.random(shape) < 0.5, lowest, highest),
            np.where(np.arange(shape[1])[:, None] % 2, lowest, highest)[None],
            on_grid,
            np.nextafter(on_grid, rng.choice([-np.inf, np.inf], shape)),
            medians + rng.integers(-9, 9, shape) * tokenizer.tolerance,
            medians + rng.normal(0, 0.5, shape).cumsum(axis=1) * tokenizer.tolerance,
        ]
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("horizon", "scale", "offset"),
    [(1, 1, 0), (2, 1e-6, 0), (16, 1, 0), (16, 300, 2048), (70, 1e9, 0)],
)
def test_every_value_within_reach_comes_back_within_tolerance(fit, horizon, scale, offset, dtype):
    rng = np.random.default_rng(horizon)
    episodes = [episode.astype(dtype) for episode in mixed_episodes(rng, scale, offset)]
    tokenizer = fit(episodes, horizon, stride=2)
    chunks = hard_chunks(rng, tokenizer, episodes).astype(dtype)
    assert (
        np.abs(tokenizer.decode(tokenizer.encode(chunks)) - chunks) <= tokenizer.tolerance
    ).all()


def test_each_column_gets_the_scheme_that_suits_it():
    rng = np.random.default_rng(0)
    walk = [np.repeat(rng.choice([-1, 1], 24).cumsum() + rng.uniform(-40, 40), 5) for _ in range(6)]
    episodes = [np.column_stack(pair) for pair in zip(mixed_episodes(rng, 1, 0), walk, strict=True)]
    tokenizer = Tokenizer.fit(episodes, 30, {"*": "2%", 6: 0.1}, basis="time")
    schemes = [tokenizer.columns[index].scheme for index in (0, 1, 3, 6)]
    assert schemes == ["lines", "held", "discrete", "steps"]


@pytest.mark.parametrize("horizon", [1, 2, 40])
def test_a_delta_columns_running_sum_is_bounded(fit, horizon):
    rng = np.random.default_rng(1)
    episodes = mixed_episodes(rng, 0.01, 0)
    tokenizer = fit(episodes, horizon, delta="*", stride=3)
    creep = np.broadcast_to(tokenizer.tolerance / 5, (1, horizon, 6))
    farthest = np.broadcast_to([c.highest for c in tokenizer.columns], (1, horizon, 6))
    chunks = np.concatenate([hard_chunks(rng, tokenizer, episodes), creep, farthest])
    drift = tokenizer.decode(tokenizer.encode(chunks)).cumsum(axis=1) - chunks.cumsum(axis=1)
    assert (np.abs(drift) <= tokenizer.tolerance).all()


@pytest.mark.parametrize(("period", "low"), [(2 * np.pi, -np.pi), (360, 0)])
def test_angles_are_bounded_around_the_circle_and_cross_for_free(fit, period, low):
    def wrap(values):
        return (values - low) % period + low

    episodes = [wrap(low + e * period / 4) for e in smooth_episodes(2, 12, columns=2)]
    tokenizer = fit(episodes, 20, period / 300, angles={"*": period})
    wild = np.random.default_rng(0).uniform(-3 * period, 3 * period, (50, 20, 2))
    chunks = np.concatenate([windows(episodes, 20), wild])
    back = tokenizer.decode(tokenizer.encode(chunks))
    assert (np.abs((back - chunks + period / 2) % period - period / 2) <= period / 300).all()
    assert (tokenizer.error(chunks, back) <= tokenizer.tolerance).all()
    assert low <= back.min() <= back.max() <= low + period

    turned = [wrap(episode + period / 2) for episode in episodes]  # the same, never crossing
    plain = fit(turned, 20, period / 300)
    assert mean_tokens(tokenizer, windows(episodes, 20)) < 1.1 * mean_tokens(
        plain, windows(turned, 20)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_largest_errors_are_those_of_the_decoded_array(fit, dtype):
    episodes = smooth_episodes(3, 8, columns=4)
    tokenizer = fit(episodes, 12, 0.01, delta=[1], angles={2: 1.5})
    columns = [3, 1, 2]
    chunks = windows(episodes, 12)[:, :, columns].astype(dtype)
    flat = tokenizer.encode_flat(chunks, columns=columns)
    back = tokenizer.decode_flat(*flat, columns=columns)
    for compared in (chunks, chunks[::-1]):
        expected = tokenizer.error(compared, back, columns=columns).max(axis=(0, 1))
        assert np.array_equal(tokenizer.largest_errors(compared, *flat, columns=columns), expected)

    chunks[0, 3, 0] = np.nan
    found = tokenizer.largest_errors(chunks, *flat, columns=columns)
    assert np.isnan(found).tolist() == [True, False, False]
    with pytest.raises(ValueError, match="one whole chunk for each row"):
        tokenizer.largest_errors(chunks[1:], *flat, columns=columns)


def test_discrete_levels_come_back_exactly_even_between_other_values(fit):
    rng = np.random.default_rng(3)
    levels = np.array([0.1, 0.1001, 0.7], np.float32)
    tokenizer = fit([rng.choice(levels, (200, 1))], 8)
    chunks = np.where(
        rng.random((99, 8, 1)) < 0.7, rng.choice(levels, (99, 8, 1)), np.float32(0.11)
    )
    back = tokenizer.decode(tokenizer.encode(chunks))
    known = np.isin(chunks, levels)
    assert (back[known] == chunks[known]).all()
    assert (np.abs(back - chunks) <= tokenizer.tolerance).all()


def test_percentages_follow_the_percentile_range_with_its_fallbacks():
    rng = np.random.default_rng(4)
    spike = np.zeros(1000)
    spike[3] = 8
    frames = np.column_stack([rng.normal(size=1000), spike, rng.random(1000), np.full(1000, 5.0)])
    spans = np.ptp(np.percentile(frames, [1, 99], axis=0), axis=0)
    tokenizer = Tokenizer.fit(np.split(frames, 5), 4, "1%", shards=3)
    assert tokenizer.tolerance == pytest.approx(
        np.array([spans[0], 8, spans[2], spans[0]]) / 100, rel=1e-12
    )
    assert Tokenizer.fit([np.ones((9, 2))], 4).tolerance.tolist() == [0.02, 0.02]


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
def test_a_value_beyond_reach_is_refused_by_name_and_never_clipped(fit, value):
    tokenizer = fit(smooth_episodes(), 5, columns=["x", "y", "z"])
    chunks = np.zeros((300, 5, 3))
    chunks[200:, 4, 1] = value
    with pytest.raises(ValueError, match="chunk 200, frame 4: column y is"):
        tokenizer.encode(chunks, threads=2)


def test_outliers_cost_few_ids(fit):
    episodes = smooth_episodes(count=20)
    plain = fit(episodes, 10, stride=3)
    episodes[0][5] = 3000
    wild = fit(episodes, 10, stride=3)
    assert sum(c.atom_count for c in wild.columns) < sum(c.atom_count for c in plain.columns) + 60


@pytest.mark.parametrize(("columns", "merges"), [(44, 700), (64, 400)])
def test_wide_robots_leave_room_for_merges(fit, columns, merges):
    episodes = smooth_episodes(5, 4, 40, columns)
    tokenizer = fit(episodes, 20, stride=2)
    chunks = hard_chunks(np.random.default_rng(0), tokenizer, episodes)
    assert len(tokenizer.codec.temporal_merges) > merges
    assert (
        np.abs(tokenizer.decode(tokenizer.encode(chunks)) - chunks) <= tokenizer.tolerance
    ).all()


def test_a_tolerance_too_fine_for_the_reach_is_refused_or_for_a_percentage_widened(fit):
    with pytest.raises(ValueError, match="the finest that works is"):
        fit(smooth_episodes(), 5, 1e-12)
    episodes = smooth_episodes(count=20, columns=1)
    episodes[0][0] = 1e12
    with pytest.warns(MotionPieceWarning, match="reaches too far"):
        tokenizer = fit(episodes, 5)
    chunks = windows(episodes, 5)
    assert (
        np.abs(tokenizer.decode(tokenizer.encode(chunks)) - chunks) <= tokenizer.tolerance
    ).all()


def test_an_angle_may_first_cross_its_seam_after_training(fit):
    tokenizer = fit([np.linspace(3.05, 3.14, 50)[:, None]], 2, angles=True)
    chunk = [[3.14], [-3.14]]
    assert (
        tokenizer.error(chunk, tokenizer.decode(tokenizer.encode(chunk))).max()
        <= tokenizer.tolerance[0]
    )


@pytest.mark.parametrize(
    "flags", [True, False, [True, False, True], np.array([False, False, True])]
)
def test_flags_are_not_taken_for_positions(flags):
    tokenizer = Tokenizer.fit(smooth_episodes(count=1), 2, vocab_size=200, delta=flags)
    assert [column.delta for column in tokenizer.columns] == np.broadcast_to(flags, 3).tolist()
