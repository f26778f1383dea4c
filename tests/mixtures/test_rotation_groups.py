"""Finding the rotations that nobody declared."""

import json
import shlex

import numpy as np
import pyarrow.dataset
import pytest
from scipy.spatial.transform import Rotation as Turn

from motionpiece import Tokenizer
from motionpiece.datasets import describe, open_dataset
from motionpiece.errors import MotionPieceWarning
from motionpiece.sources.rotations import find_rotations
from tests.mixtures.making import QUICK, arm, numbers, poses, write
from tests.shared_data import shared_path

RANDOM = np.random.default_rng(0)
POSE = Turn.concatenate(poses())
STEPS = Turn.from_rotvec(RANDOM.normal(0, 0.004, (240, 3)))


def found(frames, names=None):
    names = names or [f"action.{place}" for place in range(frames.shape[1])]
    groups = find_rotations(frames.astype(np.float32), names)
    return [(group.kind, group.columns, group.delta) for group in groups]


@pytest.mark.parametrize("kind", ["wxyz", "xyzw", "6d", "matrix"])
@pytest.mark.parametrize("delta", [False, True])
def test_values_alone_show_the_group_among_small_deltas(kind, delta):
    values = numbers(STEPS if delta else POSE, kind)
    if len(kind) == 4:
        values *= np.sign(values[:, [kind.index("w")]])
        values[:, kind.index("x")] *= 1 if delta else np.sign(RANDOM.normal(size=240))
    frames = np.hstack([RANDOM.normal(0, 0.002, (240, 3)), values, RANDOM.integers(0, 2, (240, 1))])
    if len(kind) == 4 and not delta:
        frames[:, 3 + kind.index("z")] *= np.sign(RANDOM.normal(size=240))
    assert found(frames) == [(kind, tuple(range(3, 3 + values.shape[1])), delta)]


def test_names_settle_the_order_and_otherwise_it_is_called_a_guess():
    values = numbers(POSE, "xyzw").round(3)
    (named,) = find_rotations(values, ["ee.qx", "ee.qy", "ee.qz", "ee.qw"])
    (bare,) = find_rotations(values, list("abcd"))
    assert (named.kind, named.guess) == ("xyzw", None)
    assert "is a guess" in bare.guess


@pytest.mark.parametrize(
    ("names", "kind"),
    [
        ("roll pitch yaw", "euler-xyz"),
        ("ee_roll ee_pitch ee_yaw", "euler-xyz"),
        ("action.rpy.0 action.rpy.1 action.rpy.2", "euler-xyz"),
        ("axis_angle_x axis_angle_y axis_angle_z", "rotvec"),
        ("tcp.rx tcp.ry tcp.rz", "rotvec"),
        ("kLeftWristRoll kLeftWristPitch kLeftWristYaw", None),
        ("rot_vel_x rot_vel_y rot_vel_z", None),
        ("x y z", None),
    ],
)
def test_three_numbers_are_known_by_name(names, kind):
    assert found(np.concatenate(arm()), names.split()) == [(kind, (0, 1, 2), False)] * bool(kind)


def test_what_merely_has_unit_length_is_no_quaternion():
    small, angle = RANDOM.normal(0, 0.01, (240, 3)), np.linspace(0, 6, 240)
    assert not found(np.eye(4)[RANDOM.integers(0, 4, 240)])
    assert not found(np.column_stack([small, np.ones(240)]))
    assert not found(np.column_stack([small, np.cos(angle), np.sin(angle), small]))


def test_the_suggested_command_pads_a_delta_quaternion_with_the_identity(call):
    names = ["d x", "delta quat,w", "delta quat,x", "delta quat,y", "delta quat,z"]
    write(
        "d",
        np.split(np.hstack([np.concatenate(arm())[:240, :1], numbers(STEPS, "wxyz")]), 4),
        names,
    )
    (line,) = [x for x in call("inspect", "d", "--robot", "r").splitlines() if "piece fit" in x]
    assert "warning" not in call(*shlex.split(line)[1:], *QUICK)
    call("encode", "d", "-t", "tokenizer.json", "-o", "e")
    last = pyarrow.dataset.dataset("e").to_table()["tokens"][59].as_py()
    padding = Tokenizer.load("tokenizer.json").decode(last)[1:, 1:]
    assert np.linalg.norm(padding, axis=1) == pytest.approx(1)
    assert np.abs(padding[:, 0]).min() > 0.999


@pytest.mark.parametrize("kind", ["xyzw", "6d"])
def test_fit_warns_of_a_group_and_never_subtracts_or_sums_it(call, kind):
    episodes = [np.hstack([w, numbers(p, kind)]) for w, p in zip(arm(), poses(), strict=False)]
    write("a", episodes, None, state=episodes)
    fit = ["fit", "a", *QUICK, "-o", "t.json"]
    assert "warning: a: action.3 to action." in call(*fit)
    assert "pad with zeros" in call(*fit, "--delta", "4", ok=False)
    refusal = call(*fit, "--relative-to", "state", ok=False)
    flag = refusal.split("add ")[1].split()[:2]
    assert flag[0] == "--rotation"
    assert "--rotation" not in call(*fit, "--relative-to", "state", *flag, "-o", "u.json")
    with pytest.warns(MotionPieceWarning, match=r"add rotations=\[Rotation\("):
        Tokenizer.fit(episodes, 4, vocab_size=600, stride=8)


def test_real_groups_are_found():
    chunks = np.load(shared_path("formats", "umi-rot6d-npz", "offline_predictions.npz"))[
        "gt_action"
    ]
    assert found(np.concatenate(chunks)) == [("6d", (3, 4, 5, 6, 7, 8), False)]
    franka = describe(open_dataset(str(shared_path("formats", "intern-franka-quat"))))
    assert [(one.columns[0], one.kind, one.delta) for one in franka.rotations] == [
        ("action.eef_rotation.0", "euler-xyz", False),
        ("action.eef_quaternion.0", "wxyz", False),
        ("action.delta_eef_rotation.0", "rotvec", True),
        ("action.delta_eef_quaternion.0", "wxyz", True),
    ]


@pytest.mark.parametrize("delta", [False, True])
def test_evaluate_measures_and_draws_a_rotation_by_its_angle(call, delta):
    values = numbers(STEPS if delta else POSE, "wxyz") * np.sign(RANDOM.normal(size=(240, 1)))
    write("a", np.split(values, 4), None)
    call("fit", "a", *QUICK, "-o", "t.json", "--rotation", "wxyz:*=0.5", *["--delta", "*"] * delta)
    options = ["--json", "--probe-steps", 2, "--report", "r.html"]
    text = call("evaluate", "a", "-t", "t.json", *options)
    (result,) = json.JSONDecoder().raw_decode(text)[0]["tokenizers"]
    assert 0 < result["largest_error_in_tolerances"] <= 1
    assert result["beyond_reach"] is None
    assert 0 < result["probe"]["generated_error"] < 2
    for example in (result["typical"], result["worst"]):
        gaps = [np.subtract(curve["decoded"], curve["original"]) for curve in example["curves"]]
        assert len(gaps) == 3
        assert 0 < np.linalg.norm(gaps, axis=0).max() <= 0.5
