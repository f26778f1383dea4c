"""Columns that differ are never pooled in silence, and those that do not are left alone."""

import itertools
import shlex
import warnings

import numpy as np
import pytest

from motionpiece import Tokenizer
from motionpiece.datasets import Selection, open_dataset
from motionpiece.datasets.sampling import read_sample
from motionpiece.errors import MotionPieceWarning
from motionpiece.fit.checkpoint import Checkpoint
from motionpiece.fit.pooling import Pair, other_robots, other_units, profiles_of
from motionpiece.fit.screening import Screening
from tests.mixtures.making import QUICK, arm, write
from tests.shared_data import shared_path


def paired(first, second):
    return list(map(Pair, map(str, itertools.count()), profiles_of(first), profiles_of(second)))


def test_the_flags_in_a_refusal_do_what_it_says(call):
    write("in degrees", arm(0, 180 / np.pi))
    write("radians", arm(1))
    fit = ["fit", "in degrees", "radians", *QUICK, "-o", "t.json"]
    refusal = call(*fit, ok=False)
    assert "as degrees are to radians (hip spans -57.2 to 57." in refusal
    apart, together = refusal.split("keep them apart, pass ")[1].split("; to pool them on purpose,")

    assert "warning" not in call(*fit, *shlex.split(apart))
    assert sorted(Tokenizer.load("t.json").tolerance.round(1)) == [0, 0, 0, 2.3, 2.3, 2.3]
    assert "They are pooled, since both are robot" in call(*fit, *shlex.split(together))
    assert Tokenizer.load("t.json").action_dim == 3


@pytest.mark.parametrize(
    ("scale", "shift", "columns", "cause"),
    [
        (1000, 0, "012", "millimetres"),
        ([1, 1, 100], 0, "2", "percent"),
        ([1, 1 / 57.3, 1], 0, "1", "degrees"),
        (500, 2048, "012", "factor"),
        ([0.8, 1.2, 0.3], [-1.5, 2, 0], "01", "normalized"),
    ],
)
def test_other_units_are_found_in_one_column_or_all(scale, shift, columns, cause):
    other = [episode + shift for episode in arm(1, np.array(scale))]
    for sets in itertools.permutations([arm(0), other]):
        found = other_units(paired(*sets))
        assert found.certain
        assert cause in found.cause
        assert "".join(pair.name for pair in found.pairs) == columns


@pytest.mark.parametrize(("rest", "noise"), [(0, 0), (0, 1e-3), (0.7, 1e-3)])
def test_an_idle_joint_is_not_another_unit(rest, noise):
    idle = arm(1, 2.0)
    for episode in idle:
        episode[:, 1] = rest + np.random.default_rng(0).normal(0, noise, len(episode))
    assert other_units(paired(arm(0, 2.0), idle)) is None
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        Tokenizer.fit(arm(0, 2.0) + idle, 4, vocab_size=300, stride=8)


def test_the_same_motion_in_far_places_is_not_another_unit():
    spread = [episode + 100 * number for number, episode in enumerate(arm(1))]
    assert other_units(paired([episode / 2 for episode in arm(0)], spread[1:])) is None


def test_deltas_are_compared_at_the_rate_of_the_fit(call):
    write("slow", arm(0, 2.0, frames=40), fps=5)
    write("fast", [episode.repeat(40, axis=0) / 40 for episode in arm(1, 2.0, frames=40)], fps=200)
    fit = ["fit", "slow", "fast", *QUICK, "-o", "t.json", "--delta", "*"]
    assert "factor of about 40" in call(*fit, ok=False)
    assert "warning" not in call(*fit, "--fps", 5)


def test_arms_that_only_share_a_count_are_refused(call):
    write("one", arm(0, 0.6), None)
    write("same", arm(1, 0.6), None)
    write("other", [episode + np.array([2, 0, -1.5]) for episode in arm(2, 0.6)], None)
    assert "warning" not in call("fit", "one", "same", *QUICK, "-o", "t.json")
    refusal = call("fit", "one", "other", *QUICK, "-o", "t.json", ok=False)
    assert "have as many columns, but 2 of 3 columns move in different ranges" in refusal
    assert "--robot one=one --robot other=other" in refusal
    assert "warning" not in call("fit", "one", "other", *QUICK, "-o", "t.json", "--robot", "arm")


def test_one_refusal_sorts_all_the_datasets(call):
    for seed, (name, scale) in enumerate({"m": 2, "mm": 2000, "m2": 2, "cm": 200 / 3}.items()):
        write(name, arm(seed, scale))
    write("head", arm(width=2), ["pan", "tilt"])
    refusal = call("fit", "m", "mm", "head", "m2", "cm", *QUICK, "-o", "t.json", ok=False)
    assert "pass --robot m=m --robot mm=mm --robot m2=m --robot cm=cm; to pool" in refusal


def test_a_fit_that_began_before_these_checks_resumes_with_a_warning(call, monkeypatch):
    write("m", arm(0, 2))
    write("mm", arm(1, 2000))
    fit = ["fit", "m", "mm", *QUICK, "-o", "t.json"]
    with monkeypatch.context() as older:
        older.setattr(Screening, "findings", lambda self: [])
        older.setattr(Checkpoint, "remove", lambda self: None)
        call(*fit)
    resumed = call(*fit)
    assert "warning: m and mm have columns of the same name" in resumed
    assert "from a checkpoint" in resumed


def test_arrays_of_two_scales_get_a_warning():
    with pytest.warns(MotionPieceWarning, match="degrees are to radians.*episodes 6, 7, 8, ..."):
        Tokenizer.fit(arm(0, 57.3) + arm(1), 4, vocab_size=300, stride=8)


def test_the_sample_is_bounded_and_spread(call):
    write("long", [np.full((3000, 1), float(n)) for n in range(64)], None)
    sample = read_sample(open_dataset("long"))
    assert np.unique(sample.actions).tolist() == list(range(2, 64, 4))


def real(name, episodes=None):
    sample = read_sample(open_dataset(str(shared_path("data", name)), Selection(episodes=episodes)))
    return np.split(sample.actions, sample.starts[1:-1])


def test_real_arms_differ_from_each_other_and_not_from_themselves():
    names = ["franka-lila", "droid-subset", "bridge-octo", "rebot-devarm", "cr5-banana"]
    arms = [real(name) for name in names]

    def refused(first, second):
        pairs = paired(first, second)
        return any(found and found.certain for found in (other_units(pairs), other_robots(pairs)))

    assert all(refused(*two) for two in itertools.combinations(arms, 2))
    assert not any(refused(a[: len(a) // 2], a[len(a) // 2 :]) for a in arms if len(a) > 1)
