"""A simulated mixture of a 2-column and a 10-column robot, which take one and two turns."""

import functools

import numpy as np

from motionpiece import Tokenizer

WIDTHS, HORIZON = {"arm": 2, "hand": 10}, 6


def episodes(robot, count=4, frames=30):
    random, time = np.random.default_rng(WIDTHS[robot]), np.arange(frames)[:, None]
    return [np.sin(time / 6 + random.uniform(0, 6, WIDTHS[robot])) for _ in range(count)]


def chunk(robot, start=0):
    return episodes(robot)[0][start : start + HORIZON]


@functools.cache
def tokenizer(layout="lanes"):
    """Its robots share their tokens on "lanes", and have their own in "time"."""
    names = [[f"{robot}/{n}" for n in range(WIDTHS[robot])] for robot in WIDTHS for _ in range(4)]
    options = {"vocabulary": "universal"} if layout == "lanes" else {"basis": "time"}
    data = [episode for robot in WIDTHS for episode in episodes(robot)]
    return Tokenizer.fit(data, HORIZON, "5%", columns=names, **options)
