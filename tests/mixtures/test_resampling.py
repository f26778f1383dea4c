"""--fps: each kind of column at another rate."""

from fractions import Fraction
from functools import reduce
from pathlib import Path

import numpy as np
import pyarrow.dataset
import pytest
from scipy.spatial.transform import Rotation as Turn
from scipy.spatial.transform import Slerp

from motionpiece import Rotation, Tokenizer
from motionpiece.fit.options import FitPlan, FitRequest
from motionpiece.quantize.kinds import Angle, Delta, Position
from motionpiece.quantize.resampling import Resampling, Timeline, step_between
from motionpiece.tokenizer.robots import Robot
from tests.mixtures.making import QUICK, arm, numbers, poses, turns_of, write

STEPS = [Fraction(3), Fraction(5, 3), Fraction(2, 7), step_between(29.97, 10)]
KINDS = ["wxyz", "xyzw", "rotvec", "6d", "matrix", "euler-ZYX"]


def resampled(resampling, episodes, method=Resampling.actions):
    timeline = Timeline(np.cumsum([0, *map(len, episodes)]), resampling.step)
    return np.split(method(resampling, np.concatenate(episodes), timeline), timeline.starts[1:-1])


def of_rotation(step, kind, width, frame="body", delta=()):
    rotations = [Rotation(kind, list(range(width)), frame=frame)]
    request = FitRequest(4, delta=delta, rotations=rotations)
    windowing = FitPlan.of(request, [Robot.unnamed(width)], False).windowing
    return Resampling.of(step, windowing, tuple(range(width)), ())


@pytest.mark.parametrize("step", STEPS)
def test_each_kind_keeps_its_meaning_however_episodes_are_grouped(step):
    kinds = (Position(), Angle(360.0), Angle(360.0), Delta(), Position())
    resampling = Resampling(step, kinds, frozenset([4]))
    paths = [
        episode[:length] for episode, length in zip(arm(width=5), [60, 1, 2, 31], strict=False)
    ]
    episodes = [path.copy() for path in paths]
    for episode in episodes:
        episode[:, 1] = (400 * episode[:, 1] + 180) % 360 - 180
        episode[:, 2] = 400 * episode[:, 2] % 360
        episode[:, 4] = np.sign(episode[:, 4])

    for path, old, new in zip(paths, episodes, resampled(resampling, episodes), strict=True):
        assert new.tobytes() == resampled(resampling, [old])[0].tobytes()
        times, frames = np.arange(0, len(old), float(step))[: len(new)], np.arange(len(old))
        assert len(new) == -(-len(old) // step)
        assert new[:, 0] == pytest.approx(np.interp(times, frames, old[:, 0]))
        for place, lowest in ((1, -180), (2, 0)):
            wanted = (np.interp(times, frames, 400 * path[:, place]) - lowest) % 360 + lowest
            assert new[:, place] == pytest.approx(wanted)
        sums = np.interp(times + float(step), [0, *frames + 1], [0, *old[:, 3].cumsum()])
        assert new[:, 3].cumsum() == pytest.approx(sums)
        assert new[:, 3].sum() == pytest.approx(old[:, 3].sum())
        assert new[:, 4].tolist() == old[(times + 1e-9).astype(int), 4].tolist()


def test_the_state_beside_a_delta_is_a_position():
    resampling = Resampling(Fraction(1, 2), (Delta(),))
    (state,) = resampled(resampling, [np.array([[2.0], [4.0]])], Resampling.states)
    assert state.ravel().tolist() == [2, 3, 4, 4]


def test_a_column_that_was_idle_in_the_sample_is_interpolated_where_it_moves():
    resampling = Resampling(Fraction(1, 2), (Position(),), frozenset([0]))
    (ramp,) = resampled(resampling, [np.arange(20.0)[:, None]])
    assert ramp[:39, 0].tolist() == (np.arange(39) / 2).tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_rotations_turn_the_short_way(kind):
    (pose,) = poses(episodes=1)
    values = numbers(pose, kind)
    if len(kind) == 4:
        values[::3] *= -1
    (new,) = resampled(of_rotation(Fraction(2, 7), kind, values.shape[1]), [values])
    wanted = Slerp(range(60), pose)(np.minimum(np.arange(len(new)) * 2 / 7, 59))
    assert np.degrees((turns_of(new, kind) * wanted.inv()).magnitude()).max() < 0.001


@pytest.mark.parametrize("frame", ["body", "world"])
@pytest.mark.parametrize(("kind", "step"), list(zip(KINDS, STEPS * 2, strict=False)))
def test_delta_rotations_compose_to_the_same_turn(kind, step, frame):
    turns = Turn.from_rotvec(np.random.default_rng(0).normal(0, 0.3, (20, 3)))
    values = numbers(turns, kind)
    resampling = of_rotation(step, kind, values.shape[1], frame, delta="*")
    _, new = resampled(resampling, [values[:7], values])

    def total(steps):
        return reduce(lambda pose, turn: pose * turn if frame == "body" else turn * pose, steps)

    assert (total(turns_of(new, kind)) * total(turns).inv()).magnitude() < 1e-12


def test_bad_frames_are_still_named_or_skipped(call):
    episodes = [numbers(pose, "wxyz") for pose in poses()]
    write("good", episodes, None)
    call("fit", "good", *QUICK, "-o", "t.json", "--fps", 10, "--rotation", "wxyz:*")
    episodes[1][30], episodes[2][7] = 0, np.nan
    write("bad", episodes, None)
    encode = ["encode", "bad", "-t", "t.json", "--part-rows", 60, "--skip-bad"]
    assert "episode 1, frame 130: columns" in call(*encode, "-o", "e", ok=False)
    assert "episode 2: frame 107" in call(*encode, "-o", "f", "--episodes", "2-3")


def gripping(seed, frames):
    episodes = [*arm(seed, frames=frames), arm(seed)[0][:2]]
    for episode in episodes:
        episode[:, 2] = episode[:, 2] > 0
    episodes[-1][:, 2] = [0, 1]  # too short to show by itself that the column is discrete
    return episodes


def test_encoded_rows_lie_where_they_say_in_the_source(call):
    write("slow", gripping(0, 30), fps=10)
    write("fast", gripping(1, 90), fps=50)
    write("same", gripping(2, 40), fps=25)
    fit = ["fit", "slow", "fast", "same", "--fps", 25, "--stride", 5, "--vocab-size", 400]
    assert "warning" not in call(*fit, "-o", "t.json", "--shards", 1)
    call(*fit, "-o", "again.json", "--shards", 5)
    assert Path("t.json").read_bytes() == Path("again.json").read_bytes()
    tokenizer = Tokenizer.load("t.json")
    assert (tokenizer.horizon, tokenizer.columns[2].levels) == (25, (0, 1))

    call("encode", "slow", "same", "-t", "t.json", "-o", "e", "--part-rows", 100)
    call("decode", "e", "-t", "t.json", "-o", "d")
    assert max(part.count_rows() for part in pyarrow.dataset.dataset("e").get_fragments()) <= 100
    rows = pyarrow.dataset.dataset("d").to_table().to_pylist()
    assert len(rows) == (6 * 75 + 5) + (6 * 40 + 2)
    sources = {"slow": gripping(0, 30), "same": gripping(2, 40)}
    for row in rows:
        source = sources[row["dataset"]][row["episode_index"]]
        time = row["frame_index"] - 100 + row["frame_offset"]
        wanted = np.interp(time, range(len(source)), source[:, 0])
        assert abs(row["action"][0][0] - wanted) <= tokenizer.tolerance[0] + 1e-9
        assert row["action"][0][2] == source[int(time), 2]
    other = ["encode", "slow", "same", "-t", "t.json", "-o", "e", "--part-rows", 100]
    assert "--source-fps was 10.0" in call(*other, "--source-fps", "slow=12", ok=False)


@pytest.mark.parametrize(("rate", "warned"), [(50, True), (20.4, False)])
def test_rates_that_only_the_timestamps_give_are_compared_too(call, rate, warned):
    for name, hertz in (("slow", 20), ("fast", rate)):
        write(name, arm(), fps=None, timestamp=[np.arange(60) / hertz] * 6)
    said = call("fit", *QUICK, "slow", "fast", "-o", "a.json")
    assert (f"differ in rate (slow 20 Hz, fast {rate} Hz)" in said) == warned


def test_a_rate_comes_from_the_flag_or_the_timestamps_or_is_asked_for(call):
    write("bare", arm(), fps=None)
    write("timed", arm(), fps=None, timestamp=[np.arange(60) / 20] * 6)
    fit = ["fit", *QUICK, "--fps", 10]
    assert "state it with --source-fps bare=HZ" in call(*fit, "bare", "-o", "a.json", ok=False)
    call(*fit, "bare", "-o", "a.json", "--source-fps", 20)
    assert "--source-fps timed=20" in call(*fit, "timed", "-o", "b.json")
    assert Path("a.json").read_bytes() == Path("b.json").read_bytes()
    assert "180 chunks" in call("evaluate", "timed", "-t", "a.json", "--no-probe")
    assert "--source-fps" in call("evaluate", "bare", "-t", "a.json", ok=False)
