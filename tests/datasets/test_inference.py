"""A fit with no options uses what a dataset states and what its values put beyond doubt."""

import json
import math
import warnings

import numpy as np
import pytest

from motionpiece import MotionPieceError, MotionPieceWarning, Source, Tokenizer, inspect
from motionpiece.datasets import suggest_fit
from motionpiece.errors import DatasetError
from tests.evaluation.making import write_dataset


def waves(width, count=6, frames=150, seed=0):
    """Episodes of smooth motion between -1 and 1."""
    random, time = np.random.default_rng(seed), np.arange(frames)[:, None] / 30
    return [
        np.sin(time * random.uniform(1.5, 3, width) + random.uniform(0, 6, width))
        for _ in range(count)
    ]


def fit(given, says=None, **options):
    """It must give one warning, with this text, or none."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MotionPieceWarning)
        tok = Tokenizer.fit(given, 10, vocab_size=400, stride=10, **options)
    said = " ".join(str(one.message) for one in caught)
    assert says in said if says else not said, said
    return tok


def round_trip(tok, episodes):
    chunks = np.concatenate(episodes).reshape(-1, tok.horizon, episodes[0].shape[1])
    return chunks, tok.decode(tok.encode(chunks))


def kinds(tok):
    return [column.kind.name for column in tok.columns]


def stating(folder, episodes, **parts):
    write_dataset(folder, episodes, [f"action.{n}" for n in range(episodes[0].shape[1])])
    (folder / "meta/modality.json").write_text(json.dumps({"action": parts}))
    return folder


def test_stated_deltas_do_not_drift(tmp_path):
    episodes = [episode / 100 for episode in waves(3)]
    folder = stating(tmp_path, episodes, hand={"start": 0, "end": 2, "absolute": False})
    tok = fit(folder, "action.0, action.1 are deltas by meta/modality.json")
    chunks, decoded = round_trip(tok, episodes)
    assert (abs((decoded - chunks).cumsum(axis=1)) <= tok.tolerance)[..., :2].all()
    assert kinds(tok) == ["delta", "delta", "position"]
    assert kinds(fit(folder, plain="*")) == ["position"] * 3


def test_datasets_that_state_a_column_differently_are_refused(tmp_path):
    folders = [
        stating(tmp_path / name, waves(2), a={"start": 0, "end": 2, "absolute": name == "poses"})
        for name in ("poses", "steps")
    ]
    with pytest.raises(DatasetError, match=r"poses and steps state differently whether action.0"):
        fit(folders)


@pytest.mark.parametrize(
    ("stated", "kind"), [("axis_angle", "rotvec"), ("euler_angles_ypr", "euler-zyx")]
)
def test_a_stated_rotation_is_used(tmp_path, stated, kind):
    episodes = [episode / 3 + 0.5 for episode in waves(4)]
    folder = stating(tmp_path, episodes, wrist={"start": 1, "end": 4, "rotation_type": stated})
    assert [one.kind for one in inspect(folder).rotations] == [kind]
    (group,) = fit(folder, "meta/modality.json says so").rotations
    assert (group.kind, group.columns) == (kind, (1, 2, 3))
    assert not fit(Source(folder, column="action[0:3]")).rotations


def test_a_stated_rotation_that_is_wrong_or_unclear_is_named(tmp_path):
    part = {"start": 0, "end": 3, "rotation_type": "quaternion"}
    assert not fit(
        stating(tmp_path / "a", waves(3), a=part), "which they are not read as"
    ).rotations
    part["rotation_type"] = "euler_angles_rpy"
    with pytest.raises(DatasetError, match=r"gimbal lock.*add --rotation"):
        fit(stating(tmp_path / "b", [1.6 * episode for episode in waves(3)], a=part))


@pytest.mark.parametrize(
    ("period", "start", "rounded"),
    [(math.tau, -math.pi, False), (math.tau, 0, False), (360, -180, False), (4096, 0, True)],
)
def test_a_wrap_at_a_usual_period_makes_an_angle(period, start, rounded):
    episodes = [period / 30 * episode for episode in waves(2)]
    for episode in episodes:
        episode[:, 1] = start + (np.rint(episode[:, 1]) if rounded else episode[:, 1]) % period
    tok = fit(episodes, "action.1 wraps at")
    chunks, decoded = round_trip(tok, episodes)
    assert abs((decoded - chunks + period / 2) % period - period / 2).max() < period / 700
    assert kinds(fit(episodes, plain=1)) == ["position"] * 2


def test_a_wrap_at_another_period_stops_the_fit_only_where_it_matters():
    episodes = [(10 * episode) % 200 - 100 for episode in waves(1)]
    with pytest.raises(DatasetError, match=r"add angles=\{'action.0': 200.0\}.*plain="):
        fit(episodes)
    assert kinds(fit(episodes, angles={0: 200})) == ["angle"]
    assert kinds(fit(episodes, tolerance=0.5)) == ["position"]


@pytest.mark.parametrize(("top", "noise"), [(1, 0.004), (6, 0), (360, 0), (4095, 0), (4000, 9)])
def test_a_gripper_that_snaps_between_its_ends_is_no_angle(top, noise):
    random, episodes = np.random.default_rng(0), [top * (e > 0.0) * 1.0 for e in waves(1, 12)]
    episodes[0][:60, 0] = np.linspace(0, episodes[0][60, 0] or top, 60)
    episodes = [episode + random.normal(0, noise, episode.shape) for episode in episodes]
    episodes = [np.rint(episode) for episode in episodes] if top > 1000 else episodes
    assert kinds(fit(episodes)) == ["position"]


def flipping_quaternions():
    turns = [[0, 0.92, 0.38, 0] + episode / 10 for episode in waves(4)]
    return [q * np.sign(q[:, :1]) / np.linalg.norm(q, axis=1, keepdims=True) for q in turns]


@pytest.mark.parametrize(
    ("tolerance", "degrees"), [("2%", 1), ("1%", 0.5), ({"action.*": 0.001}, 0.115)]
)
def test_a_quaternion_that_flips_is_a_rotation_within_what_was_asked(tolerance, degrees):
    episodes = flipping_quaternions()
    chunks, decoded = round_trip(fit(episodes, "its sign flips", tolerance=tolerance), episodes)
    np.testing.assert_allclose(np.linalg.norm(decoded, axis=2), 1)
    worst = np.degrees(2 * np.arccos(abs((chunks * decoded).sum(axis=2)).clip(0, 1))).max()
    assert degrees / 3 < worst <= degrees


def test_a_quaternion_of_unknown_order_is_not_composed():
    episodes = flipping_quaternions()
    with pytest.raises(DatasetError, match="depends on its convention; add rotations="):
        fit(episodes, states=episodes)
    names = ["qw", "qx", "qy", "qz"]
    assert fit(episodes, "its sign flips", states=episodes, columns=names).rotations


def test_a_rotation_vector_that_passes_half_a_turn_is_no_delta_and_no_angle():
    episodes = []
    for wave in waves(7):
        axis, angle = [1, 1, 0] + wave[:, 3:6] / 10, (math.tau + wave[:, 6:] / 30) % math.tau
        vector = axis / np.linalg.norm(axis, axis=1, keepdims=True) * (angle - math.pi)
        episodes.append(np.hstack([wave[:, :3] / 10 + 0.5, vector]))
    assert [one.kind for one in inspect(episodes).columns] == ["position"] * 3 + ["rotation"] * 3
    (group,) = fit(episodes, "flips at half a turn").rotations
    assert (group.kind, group.columns, group.delta) == ("rotvec", (3, 4, 5), False)


def test_spikes_of_a_whole_turn_set_no_tolerance():
    episodes = [np.diff(e / 5 % math.tau, axis=0, prepend=e[:1] / 5 % math.tau) for e in waves(1)]
    found = inspect(episodes)
    assert "spikes of a whole turn" in found.warnings[0]
    assert found.columns[0].kind == "delta"
    assert found.columns[0].tolerance < 0.01
    assert fit(episodes, "spikes of a whole turn").tolerance[0] < 0.005


def test_the_default_tolerance_keeps_a_motion_that_is_small_beside_its_range():
    episodes = [np.add(episode, [100 * place + 100, 0]) for place, episode in enumerate(waves(2))]
    tok = fit(episodes, "action.0 moves by only about")
    assert tok.tolerance == pytest.approx([0.2, 0.04], rel=0.05)
    assert fit(episodes, tolerance="3%").tolerance[0] == pytest.approx(15, rel=0.05)

    noise = np.random.default_rng(0).normal(0, 0.01, (6, 150, 1))
    parked = [episode + 100 * place for place, episode in enumerate(noise)]
    assert fit(parked).tolerance[0] == pytest.approx(10, rel=0.05)


def test_a_gripper_in_metres_is_not_taken_for_part_of_an_idle_arm():
    scale, rest = np.repeat([1.2, 0.01, 0.001], [6, 1, 6]), np.repeat([0, 0.01, 0.5], [6, 1, 6])
    found = inspect([episode * scale + rest for episode in waves(13)])
    assert [one.tolerance_from for one in found.columns] == ["motion"] * 7 + ["idle"] * 6
    assert found.columns[6].tolerance == pytest.approx(0.0004, rel=0.1)


def test_two_robots_in_one_dataset_are_refused_and_can_be_told_apart(tmp_path):
    radians = [np.pad(episode, [(0, 0), (0, 1)]) for episode in waves(3, seed=1)]
    folder = write_dataset(tmp_path / "merged", [90 * episode for episode in waves(4)] + radians)
    assert "two robots" in inspect(folder).warnings[0]
    with pytest.raises(DatasetError, match=r"episodes 6, 7, 8, ....*--robot merged=merged"):
        fit(folder)
    fit(Source(folder, robot="one"), "They are pooled")
    large = Source(folder, episodes=range(6), robot="large")
    small = Source(folder, episodes=range(6, 12), robot="small", column="action[0:3]")
    assert fit([large, small]).tolerance == pytest.approx([3.6] * 4 + [0.04] * 3, rel=0.05)


def test_inspect_finds_a_rotation_in_a_long_episode():
    (wave,) = waves(4, 1, 3000)
    turns = [1, 0, 0, 0] + 0.3 * wave
    found = inspect([turns / np.linalg.norm(turns, axis=1, keepdims=True)])
    assert "--rotation 'wxyz:action.*'" in suggest_fit(found)


def test_a_budget_that_would_erase_the_motion_is_refused():
    with pytest.raises(MotionPieceError, match="the loosest that keeps the motion takes"):
        fit(waves(6), max_tokens=1)
