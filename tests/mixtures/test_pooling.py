"""Columns that differ are never pooled in silence, and those that do not are left alone."""

import itertools
import shlex
import warnings

import numpy as np
import pytest

from motionpiece import Tokenizer
from motionpiece.datasets import scan
from motionpiece.errors import DatasetError
from motionpiece.sources.units import Pair, Spread, other_robots, other_units, spreads_of
from tests.mixtures.making import QUICK, arm, write
from tests.shared_data import shared_path


def paired(first, second):
    return list(map(Pair, map(str, itertools.count()), spreads_of(first), spreads_of(second)))


def test_the_flags_in_a_refusal_do_what_it_says(call):
    write("in degrees", arm(0, 180 / np.pi))
    write("radians", arm(1))
    fit = ["fit", "in degrees", "radians", *QUICK, "-o", "t.json"]
    refusal = call(*fit, ok=False)
    assert "as degrees are to radians (hip spans -57.2 to 57." in refusal
    apart, together = refusal.split("keep them apart, pass ")[1].split("; to pool them on purpose,")

    assert "warning" not in call(*fit, *shlex.split(apart))
    assert sorted(Tokenizer.load("t.json").tolerance.round(1)) == [0, 0, 0, 2.3, 2.3, 2.3]
    pooled = call(*fit, *shlex.split(together), "--overwrite")
    assert "They are pooled, since both are robot" in pooled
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
    assert "warning" not in call("fit", "one", "other", *QUICK, "-o", "u.json", "--robot", "arm")


def test_one_refusal_sorts_all_the_datasets(call):
    for seed, (name, scale) in enumerate({"m": 2, "mm": 2000, "m2": 2, "cm": 200 / 3}.items()):
        write(name, arm(seed, scale))
    write("head", arm(width=2), ["pan", "tilt"])
    refusal = call("fit", "m", "mm", "head", "m2", "cm", *QUICK, "-o", "t.json", ok=False)
    assert "pass --robot m=m --robot mm=mm --robot m2=m --robot cm=cm; to pool" in refusal


def test_arrays_of_two_scales_are_refused_unless_that_is_meant():
    episodes = arm(0, 57.3) + arm(1)
    with pytest.raises(DatasetError, match=r"degrees are to radians.*episodes 6, 7, 8, ..."):
        Tokenizer.fit(episodes, 4, vocab_size=300, stride=8)
    assert Tokenizer.fit(episodes, 4, vocab_size=300, stride=8, plain="*").tolerance[0] > 2


def test_a_known_range_can_stand_for_a_column():
    radians, degrees = Spread.between(-1.5, 2), Spread.between(-80, 120)
    assert other_units([Pair("hip", radians, Spread.between(-0.4, 0.3))]) is None
    assert "degrees are to radians" in other_units([Pair("hip", radians, degrees)]).cause


def real(name):
    return scan(shared_path("data", name), warn=False)[0].profile.motions


def test_real_arms_differ_from_each_other_and_not_from_themselves():
    names = ["franka-lila", "droid-subset", "bridge-octo", "rebot-devarm", "cr5-banana"]
    arms = [real(name) for name in names]

    def refused(first, second):
        pairs = paired(first, second)
        return any(found and found.certain for found in (other_units(pairs), other_robots(pairs)))

    assert all(refused(*two) for two in itertools.combinations(arms, 2))
    assert not any(refused(a[: len(a) // 2], a[len(a) // 2 :]) for a in arms if len(a) > 1)
