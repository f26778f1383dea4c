"""The decoder of format 3's folded layout, from the codec's cells to actions, far values apart."""

import math

import numpy as np

from tests.reference import head
from tests.reference.cosine import GRID_PER_TOLERANCE, shapes

LANES, BASES = 8, (13, 17, *[3] * 18)  # lowest first


def restore(document, said, cells):
    """The head's values and (2 * horizon * frames of a tier, slots) cells to a chunk."""
    width, horizon = len(document["columns"]), document["horizon"]
    frames = math.ceil(width / LANES)
    in_use = math.ceil(width / frames)
    lanes = cells[:, 1:].reshape(len(cells), LANES, -1)[:, :in_use]  # after the markers
    by_column = lanes.reshape(2 * horizon, frames * in_use, -1).swapaxes(0, 1)
    own = zip(document["columns"], said.values(), by_column, strict=False)
    return np.transpose([column_values(horizon, *each) for each in own])


def column_values(horizon, column, said, cells):
    kind, step = column["kind"], column["tolerance"] * GRID_PER_TOLERANCE
    in_steps, cells = cells[0, 0], head.in_own_order(column, cells)
    numbers = np.zeros(len(cells), np.int64)
    for base, digits in zip(BASES[::-1], cells.T[1:], strict=True):
        numbers = numbers * base + digits - base // 2
    numbers = head.added(column, numbers, said)
    if kind["name"] == "discrete":
        codes = numbers[0] + jumps(numbers[1:], horizon)
        return [discrete_value(column, step, code) for code in codes]

    curves = column["rounding"]["unit"] * shapes(horizon, kind["name"] == "delta")
    count = len(curves)
    if in_steps:
        smooth = max(len(said), 1)
        path, slow = (
            2 * jumps(numbers[smooth:], horizon),
            curves[:smooth] / column["rounding"]["unit"],
        )
        path = path - slow @ path @ slow + numbers[:smooth] @ curves[:smooth]
    else:
        path = numbers[:count] @ curves + 2 * numbers[count : count + horizon]
    if kind["name"] == "delta":
        return step * np.diff(path, prepend=0)
    values = column["median"] + step * path
    if kind["name"] == "angle":
        return kind["wrap_from"] + (values - kind["wrap_from"]) % kind["period"]
    return values


def jumps(numbers, horizon):
    """Each pair of numbers is a jump's size, and its frame from the middle of the chunk."""
    pairs = zip(numbers[::2], numbers[1::2] + horizon // 2, strict=False)
    return sum(size * (np.arange(horizon) >= frame) for size, frame in pairs)


def discrete_value(column, step, code):
    levels = column["levels"]
    index = code + levels.index(column["median"])
    if 0 <= index < len(levels):
        return levels[index]
    return column["median"] + 2 * step * (index if index < 0 else index - len(levels))
