import numpy as np
import pytest

from motionpiece import Limits, RepairError, Tokenizer
from tests.motions import smooth_episodes

POSE = [0.25, -0.5, 9.0]


def test_any_integers_give_finite_actions_and_an_honest_status(tokenizer, chunks):
    rng, good = np.random.default_rng(0), tokenizer.encode(chunks)
    rows = [[], [-1], [2**80], good[0] * 3, good[1][:1] * 50]
    rows += [rng.integers(-5, 520, rng.integers(30)).tolist() for _ in range(200)]
    actions, statuses = tokenizer.decode(rows, repair=True, fallback=POSE, return_status=True)
    assert np.isfinite(actions).all()
    for row, status in zip(rows, statuses, strict=True):
        if status.ok:
            assert row[status.kept - 1] == tokenizer.end_token
            tokenizer.decode([row])
        else:
            assert status.kept + status.dropped == len(row)
            with pytest.raises(
                ValueError, match=f"row 0, position {status.kept} .*{status.reason}"
            ):
                tokenizer.decode([row])
    assert (tokenizer.decode(good, repair=True) == tokenizer.decode(good)).all()


@pytest.mark.parametrize(("tail", "cut_off"), [([-7, 3], False), ([], True)])
@pytest.mark.parametrize("tokenizer", ["time"], indirect=True)
def test_after_damage_or_a_cut_the_chunk_holds_its_last_settled_frame(
    tokenizer, chunks, tail, cut_off
):
    row = tokenizer.encode(chunks[0])
    head = row[: len(row) * 2 // 3]
    chunk, (status,) = tokenizer.decode(
        head + tail, repair=True, cut_off=cut_off, return_status=True
    )
    settled = status.frames
    assert (status.held, status.kept, status.dropped) == ("last frame", len(head), len(tail))
    assert 0 < settled < 19
    assert (chunk[:settled] == tokenizer.decode(row)[:settled]).all()
    assert (chunk[settled:] == [*chunk[settled - 1, :2], 0]).all()
    assert np.ptp(
        tokenizer.decode([*head, 1])[settled:, :2], axis=0
    ).any()  # left alone, it would coast


def test_with_no_settled_frame_the_fallback_is_held_or_the_row_is_refused(tokenizer):
    poses = [POSE, [1, 2, 3]]
    actions, statuses = tokenizer.decode(
        [[], [-1]], repair=True, fallback=poses, return_status=True
    )
    assert (actions == np.array([[0.25, -0.5, 0], [1, 2, 0]])[:, None]).all()
    assert [status.held for status in statuses] == ["fallback"] * 2
    whole = tokenizer.encode(np.zeros((20, 3)))
    for options in ({}, {"return_status": True}):
        with pytest.raises(RepairError, match=r"row 1 \(and 1 more\).* pass fallback=") as refusal:
            tokenizer.decode([whole, [], [-1]], repair=True, **options)
        assert refusal.value.rows == [1, 2]


def test_a_row_that_places_the_robot_only_roughly_goes_to_a_caller_who_reads_its_status(tokenizer):
    row = tokenizer.encode(np.tile([0.25, -0.5, 0], (20, 1)))
    chunk, (status,) = tokenizer.decode(row[:-1], repair=True, return_status=True)
    assert status.held in (("coarser",) if tokenizer.head() else ("rough", "last frame"))
    assert (np.abs(chunk - [0.25, -0.5, 0]) <= tokenizer.tolerance).all()

    brief = Tokenizer.pretrained(10, 2)  # Its head has no bend.
    cut = brief.encode(np.tile([0.25, -0.5], (10, 1)))[:-1]
    assert brief.decode(cut, repair=True, return_status=True)[1][0].held == "rough"
    with pytest.raises(RepairError):
        brief.decode(cut, repair=True)


def test_repair_options_are_checked(tokenizer):
    with pytest.raises(ValueError, match="need repair=True"):
        tokenizer.decode([[]], cut_off=True)
    with pytest.raises(ValueError, match="fallback must be finite"):
        tokenizer.decode([[]], repair=True, fallback=[0, 0, np.nan])
    with pytest.raises(ValueError, match="one for each of 1 rows"):
        tokenizer.decode([[]], repair=True, cut_off=[True, False])
    with pytest.raises(ValueError, match="integer ids"):
        tokenizer.decode([[1.5]], repair=True)


def test_limits_bound_position_and_speed_and_leave_the_rest(tokenizer):
    wild = np.random.default_rng(0).uniform(-5, 5, (20, 20, 3))
    rows = tokenizer.encode(wild)
    limits = Limits(
        low={"x": -1}, high=[1, 2, np.inf], max_step={"x": 0.3, "y": 0.1}, start=[0, 0, 0]
    )
    safe = tokenizer.decode(rows, limits=limits)
    assert (safe[..., 0].min(), safe[..., 0].max()) == (-1, 1)
    assert np.abs(np.diff(safe[..., :2], axis=1, prepend=0)).max(axis=(0, 1)) == pytest.approx(
        [0.3, 0.1]
    )
    assert (safe[..., 2] == tokenizer.decode(rows)[..., 2]).all()
    with pytest.raises(ValueError, match="low <= high"):
        tokenizer.decode(rows, limits=Limits(low=1, high=0))


def test_the_speed_limit_of_an_angle_goes_the_short_way_round():
    turning = (np.arange(200)[:, None] * 0.05 + np.pi) % (2 * np.pi) - np.pi
    tokenizer = Tokenizer.fit([turning], 10, 0.01, 200, angles="*")
    row = tokenizer.encode(turning[58:68])
    assert (tokenizer.decode(row, limits=Limits(max_step=0.1)) == tokenizer.decode(row)).all()


def test_limits_and_fallbacks_speak_of_positions_for_deltas_and_relative_columns():
    episodes = smooth_episodes(columns=2)
    tokenizer = Tokenizer.fit(episodes, 5, 0.001, 400, delta=0, states=episodes)
    row, pose = tokenizer.encode(np.full((5, 2), [0.1, 0.3])), [4, 7]
    assert (
        tokenizer.decode(row, limits=Limits(max_step=1, start=pose)) == tokenizer.decode(row)
    ).all()
    safe = tokenizer.decode(row, limits=Limits(high=[4.25, 7.25], max_step=0.2, start=pose))
    assert safe[:, 0] == pytest.approx([0.1, 0.1, 0.05, 0, 0], abs=0.003)
    assert safe[:, 1] == pytest.approx([0.2, 0.25, 0.25, 0.25, 0.25])
    for fallback in (pose, None):
        assert tokenizer.decode([], repair=True, fallback=fallback).tolist() == [[0, 0]] * 5
