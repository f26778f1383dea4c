"""A new chunk joins the frames that the robot has committed to."""

import numpy as np
import pytest

from jobs.checks.check_bound import read, written
from motionpiece import MotionPieceError, Rotation, Tokenizer
from tests.motions import smooth_episodes
from tests.rotating import degrees_between, swaying

HORIZON, FIXED = 20, 5


@pytest.fixture(scope="module")
def tok():
    """Columns: a position, a delta, an angle and a gripper."""
    episodes = [np.column_stack([e, e[:, 0] > 0]) for e in smooth_episodes()]
    return Tokenizer.fit(episodes, HORIZON, delta=1, angles=2, vocabulary="universal")


@pytest.fixture(scope="module")
def plans():
    """An old and a new plan that disagree, on opposite sides of the angle's seam."""
    time = np.arange(HORIZON)
    old = np.column_stack([0.02 * time, 0.02 + 0 * time, 3.0 + 0.01 * time, 0 * time])
    return old, np.column_stack([0.4 - 0.01 * time, -0.01 + 0 * time, -3.1 + 0 * time, time > 2])


def test_the_join_is_exact_then_smooth_then_the_new_plan(tok, plans):
    old, new = plans
    joined = tok.join(new, old[:FIXED], 10)
    switched = np.concatenate([old[:FIXED], new[FIXED:]])
    assert (joined[:FIXED] == old[:FIXED]).all()
    assert tok.error(new, joined)[FIXED + 10 :].max() < 1e-12
    assert (joined[:, 3] == switched[:, 3]).all()
    assert np.abs(joined[:, 2]).max() <= np.pi

    def acceleration(chunk):
        paths = [chunk[:, 0], chunk[:, 1].cumsum(), np.unwrap(chunk[:, 2])]
        return np.abs(np.diff(paths, 2)).max(axis=1)

    assert (acceleration(joined)[[0, 2]] < 0.1 * acceleration(switched)[[0, 2]]).all()
    assert acceleration(joined)[1] < 0.7 * acceleration(switched)[1]


@pytest.mark.parametrize("count", [0, 1, HORIZON])
def test_any_number_of_frames_and_any_batch(tok, plans, count):
    old, new = plans
    batch = tok.join(np.tile(new, (2, 3, 1, 1)), np.tile(old[:count], (2, 3, 1, 1)))
    assert (batch == tok.join(new, old[:count])).all()
    assert (batch[:, :, :count] == old[:count]).all()
    np.testing.assert_allclose(tok.join(new, new[:count]), new, atol=1e-12)


@pytest.mark.parametrize("delta", [False, True])
def test_rotations_join_as_rotations(delta):
    turns = [e[:-1].inv() * e[1:] if delta else e for e in swaying()]
    episodes = [written("wxyz", e) for e in turns]
    tok = Tokenizer.fit(
        episodes, HORIZON, delta=delta, rotations=Rotation("wxyz", "*"), vocabulary="universal"
    )
    old, new = -episodes[0][:FIXED], episodes[0][8 : 8 + HORIZON]
    joined = tok.join(new, old, 10)
    np.testing.assert_allclose(np.linalg.norm(joined, axis=1), 1)
    assert tok.error(new, joined)[FIXED + 10 :].max() < 1e-9 < tok.error(new, joined)[FIXED, 0]
    if not delta:
        steps = degrees_between(read("wxyz", joined[:-1]), read("wxyz", joined[1:]))
        assert steps[FIXED - 1] < 0.5 * degrees_between(
            read("wxyz", old[-1]), read("wxyz", new[FIXED])
        )
        assert joined[FIXED - 1] @ joined[FIXED] > 0


def test_wrong_frames_are_refused(tok, plans):
    old, new = plans
    for wrong in (old[0], old[:3, :2], old[None, :3], np.tile(old, (2, 1)), old[:2] * np.nan):
        with pytest.raises(MotionPieceError, match="committed"):
            tok.join(new, wrong)
