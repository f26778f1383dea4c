"""The kinds, noise and tolerances that `inspect` finds, on simulated data where they are known."""

import json
import shlex

import numpy as np
import pytest

from motionpiece import Tokenizer
from motionpiece.cli import main
from motionpiece.datasets import describe, open_dataset, suggest_fit
from motionpiece.sources.noise import estimate_noise
from tests.evaluation.making import waves, write_dataset
from tests.shared_data import shared_path


def described(folder, episodes, names=None, **more):
    return describe(open_dataset(write_dataset(folder, episodes, names, **more)))


def noisy(episodes, sigma, seed=0):
    random = np.random.default_rng(seed)
    return [episode + random.normal(0, sigma, episode.shape) for episode in episodes]


@pytest.mark.parametrize(("sigma", "frames"), [(1e-4, 400), (1e-2, 400), (1, 400), (1e-2, 10)])
@pytest.mark.parametrize("jumps", [0, 5])
def test_known_noise_is_found_under_motion_and_jumps(sigma, frames, jumps):
    clean = [
        e[:, 0] + jumps * (np.arange(frames) // 200) for e in waves([frames] * (8000 // frames))
    ]
    assert estimate_noise(noisy(clean, sigma)) == pytest.approx(sigma, rel=0.2)


def test_rough_motion_is_not_noise_and_a_few_frames_say_nothing():
    walk = np.random.default_rng(0).normal(size=(8, 1000)).cumsum(axis=1)
    assert estimate_noise(list(walk)) < 0.25
    assert estimate_noise([walk[0, :20]]) is None


def test_a_tolerance_follows_the_motion_or_the_noise_in_any_unit(tmp_path):
    episodes = noisy(waves([300] * 8, 4), [0, 0.05, 0, 0])
    for number, episode in enumerate(episodes):
        episode[:, 2] = 1000 * (episode[:, 2] + 10 * number)  # each episode is somewhere else
        episode[:, 3] = np.round(episode[:, 3] * 12) / 12  # a coarse encoder
    columns = described(tmp_path, episodes).columns
    assert [one.tolerance_from for one in columns] == ["motion", "noise", "motion", "noise"]
    assert [one.tolerance for one in columns] == pytest.approx([0.04, 0.15, 40, 0.072], rel=0.15)


@pytest.mark.parametrize("rest", [0, 2])
def test_a_joint_that_only_jitters_gets_a_tolerance_above_that(tmp_path, rest):
    (column,) = described(tmp_path, noisy([np.full((500, 1), rest)] * 4, 0.001)).columns
    assert (column.noise, column.tolerance) == pytest.approx((0.001, 0.003), rel=0.2)


def test_an_idle_limb_follows_the_one_that_moves_but_not_one_in_other_units(tmp_path):
    episodes = waves([200] * 3, 12)
    idle = [e * np.repeat([0.01, 1], 6) + 0.8 for e in episodes]
    columns = described(tmp_path / "idle", idle).columns
    assert [one.tolerance_from for one in columns] == ["idle"] * 6 + ["motion"] * 6
    assert columns[0].tolerance == pytest.approx(0.04, rel=0.1)

    hand = [e * np.repeat([1, 500], 6) for e in episodes]
    assert {one.tolerance_from for one in described(tmp_path / "hand", hand).columns} == {"motion"}

    small = [e[:, :3] * [1, 0.01, 0.01] for e in episodes]
    columns = described(tmp_path / "named", small, ["right_hip", "left_hip", "gripper"]).columns
    assert [one.tolerance_from for one in columns] == ["motion", "idle", "motion"]


def test_a_noisy_rotation_gets_more_degrees(tmp_path):
    episodes = noisy([e / 4 + 0.5 for e in waves([300] * 4)], np.radians(1))
    found = described(tmp_path, episodes, ["rotvec_x", "rotvec_y", "rotvec_z"])
    assert found.columns[0].noise == pytest.approx(3**0.5, rel=0.2)
    assert f"'rotvec:rotvec_*={found.columns[0].tolerance:g}'" in suggest_fit(found)


def test_inspect_and_fit_agree_on_what_is_discrete(tmp_path):
    episodes = [np.arange(200.0)[:, None] // 4 % [2, 8, 9, 16, 17]]
    kinds = [one.kind for one in described(tmp_path, episodes).columns]
    fitted = Tokenizer.fit(episodes, 4, vocab_size=300).columns
    assert kinds == [one.kind.name for one in fitted] == ["discrete"] * 4 + ["position"]


def test_a_delta_that_is_off_centre_goes_with_its_neighbours(tmp_path):
    episodes = noisy([np.tile([0, 0, -1.0, 0, 0], (300, 1))], [1, 1, 1, 1, 0])
    episodes[0][:, 4] = np.sin(np.arange(300) / 20)
    kinds = [one.kind for one in described(tmp_path, episodes).columns]
    assert kinds == ["delta"] * 4 + ["position"]


def test_what_metadata_states_is_believed(tmp_path):
    folder = write_dataset(tmp_path, noisy(waves([200], 2), [0, 3]), ["x", "delta_y"])
    parts = {"a": {"start": 0, "end": 1, "absolute": False}}
    parts["b"] = {"start": 1, "end": 2, "absolute": True}
    (tmp_path / "meta/modality.json").write_text(json.dumps({"action": parts}))
    assert [one.kind for one in describe(open_dataset(folder)).columns] == ["delta", "position"]


def test_the_printed_command_gives_the_printed_tolerances(tmp_path, capsys, monkeypatch):
    episodes = waves([150] * 2, 4)
    for episode in episodes:
        episode[:, 2], episode[:, 3] = (400 * episode[:, 2]) % 360, episode[:, 3] > 0
    names = ["it's [x]*", "-delta, y", "yaw=z", "夹爪"]
    folder = write_dataset(tmp_path / "left\u3000arm", episodes, names, **{"action.base": episodes})
    monkeypatch.chdir(tmp_path)

    def run(*words):
        with pytest.raises(SystemExit) as stopped:
            main(words)
        assert not stopped.value.code
        return capsys.readouterr().out

    printed = run("inspect", folder)
    assert "not used  action.base" in printed
    run(*shlex.split(printed.strip().splitlines()[-1])[1:], "--vocab-size", "300")
    (found,), fitted = (
        json.loads(run("inspect", folder, "--json")),
        Tokenizer.load("tokenizer.json"),
    )
    assert [one["tolerance"] for one in found["columns"]] == [*fitted.tolerance[:3], None]
    assert [one.kind.name for one in fitted.columns] == ["position", "delta", "angle", "discrete"]


@pytest.mark.parametrize("place", ["data/bridge-octo", "formats/bridge-rlds"])
def test_bridges_pose_is_six_deltas(place):
    columns = describe(open_dataset(str(shared_path(*place.split("/"))))).columns
    assert [one.kind for one in columns] == ["delta"] * 6 + ["discrete"]
