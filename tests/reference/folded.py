"""The decoder of format 2's folded layout, from the codec's cells to actions, far values apart."""

import numpy as np

from tests.reference.cosine import GRID_PER_TOLERANCE, shapes

MARK_BASES, BASES = (65, 7, 5), (129, 17, *[3] * 18)  # lowest first


def numbers_of(cells, bases):
    numbers = np.zeros(len(cells), np.int64)
    for base, digits in zip(bases[::-1], cells.T, strict=True):
        numbers = numbers * base + digits - base // 2
    return numbers


def restore(document, cells):
    """(2 * horizon * columns, slots) cells to a (horizon, columns) chunk."""
    marks, numbers = numbers_of(cells[:, :3], MARK_BASES), numbers_of(cells[:, 3:-1], BASES)
    width = len(document["columns"])
    return np.transpose(
        [
            column_values(column, document["horizon"], marks[n::width], numbers[n::width])
            for n, column in enumerate(document["columns"])
        ]
    )


def column_values(column, horizon, marks, numbers):
    kind, step = column["kind"], column["tolerance"] * GRID_PER_TOLERANCE
    curves = shapes(horizon, kind["name"] == "delta")
    waves, events = np.zeros(horizon), np.zeros(horizon, np.int64)
    for tier, (mark, number) in enumerate(zip(marks, numbers, strict=True)):
        if mark > 0 or (kind["name"] == "discrete" and mark == tier == 0):
            events[mark:] += number
        elif mark == 0 and tier < len(curves):
            waves += number * column["rounding"]["unit"] * curves[tier]
        else:
            frame = -mark - 1 if mark else tier - len(curves)
            events[frame : frame + 1] += number
    if kind["name"] == "discrete":
        return [discrete_value(column, step, code) for code in events]
    path = step * (waves + 2 * events)
    if kind["name"] == "delta":
        return np.diff(path, prepend=0)
    if kind["name"] == "angle":
        return kind["wrap_from"] + (column["median"] + path - kind["wrap_from"]) % kind["period"]
    return column["median"] + path


def discrete_value(column, step, code):
    levels = column["levels"]
    index = code + levels.index(column["median"])
    if 0 <= index < len(levels):
        return levels[index]
    return column["median"] + 2 * step * (index if index < 0 else index - len(levels))
