"""The cosine decoder, from the codec's integer cells to actions, and its rounding without a search.

It is built from the fields of `tokenizer.json` alone, with the system's sine and a QR
decomposition, so it agrees with the product to rounding and not to the last bit.
"""

import math

import numpy as np

from tests.reference import head

GRID_PER_TOLERANCE = 0.5 * (1 - 1 / 1024)
MOST_SHAPES = 128


def shapes(frames, from_zero):
    """Orthonormal rows: a constant unless the path starts at zero, a ramp, and half sine waves."""
    time = np.arange(frames) + from_zero
    curves = [np.ones(frames)] * (not from_zero) + [time]
    curves += [np.sin(np.pi * n * time / time[-1]) for n in range(1, time[-1])]
    columns, lengths = np.linalg.qr(np.transpose(curves[: min(frames, MOST_SHAPES)]))
    return (columns * np.sign(np.diag(lengths))).T


class CosineColumn:
    def __init__(self, stored, horizon):
        self.horizon, self.kind, self.scheme = horizon, stored["kind"], stored["scheme"]
        self.levels, self.bases, self.rounding = (
            stored[f] for f in ("levels", "bases", "rounding")
        )
        self.delta = self.kind["name"] == "delta"
        self.step = stored["tolerance"] * GRID_PER_TOLERANCE
        self.origin = 0 if self.delta else stored["median"]
        self.states_level = not self.delta and (self.scheme != "discrete" or len(self.levels) > 1)
        self.stored, self.has_head = stored, bool(stored.get("head"))
        self.states_level &= not (self.has_head and self.scheme == "cosine")
        self.slot_count = self.states_level + len(self.bases)
        self.shapes = shapes(horizon, self.delta)

    def numbers(self, cells):
        """Each tier's number. Its digits follow the level's slot, the highest first."""
        numbers = np.zeros(len(cells), np.int64)
        for base, digits in zip(self.bases[::-1], cells.T[self.states_level :], strict=True):
            numbers = numbers * base + digits - base // 2
        return numbers

    def stated(self, cells, said):
        """Each tier's level and number, from (2 * horizon, slots) cells and the head's values."""
        cells = head.in_own_order(self.stored, cells)
        numbers = self.numbers(cells)
        if not self.states_level:
            return np.zeros(len(cells), int), head.added(self.stored, numbers, said)
        if not self.has_head:
            return cells[:, 0], numbers
        middle = np.abs(np.subtract(self.levels, self.origin * (self.scheme == "discrete")))
        levels = [middle.argmin() + said[0]]
        for cell in cells[1:, 0]:
            levels.append(cell - 1 if cell else levels[-1])
        return levels, numbers

    def restore(self, levels, numbers):
        """The value on each frame."""
        values = (self.sum if self.scheme == "cosine" else self.jumps)(levels, numbers)
        if self.kind["name"] == "angle":
            return self.kind["wrap_from"] + (values - self.kind["wrap_from"]) % self.kind["period"]
        return np.diff(values, prepend=0) if self.delta else values

    def sum(self, levels, numbers):
        count = len(self.shapes)
        coefficients, corrections = numbers[:count].copy(), numbers[count : count + self.horizon]
        coefficients[0] += self.levels[levels[0]] if self.states_level else 0
        path = self.rounding["unit"] * coefficients @ self.shapes + 2 * corrections
        return self.origin + self.step * path

    def jumps(self, levels, numbers):
        def value(level):
            point = self.levels[level]
            return point if self.scheme == "discrete" else self.origin + point * self.step

        rest = numbers[0]
        values = np.full(self.horizon, value(levels[0]) + rest * self.step)
        for tier in range(1, len(numbers) - 1, 2):
            new_level = levels[tier] != levels[tier - 1]
            if new_level or numbers[tier] or numbers[tier + 1]:
                rest = numbers[tier + 1] + (0 if new_level else rest)
                values[self.horizon // 2 + numbers[tier] :] = value(levels[tier]) + rest * self.step
        return values

    def rounded(self, values):
        """The coefficients before the search, and whether they keep the bound and so are final."""
        if self.kind["name"] == "angle":
            period, start = self.kind["period"], self.kind["wrap_from"]
            values = np.unwrap(values, period=period)
            values = values - period * math.floor((values[0] - start) / period)
        path = ((values.cumsum() if self.delta else values) - self.origin) / self.step
        units = self.shapes @ path / self.rounding["unit"]
        is_wave = np.arange(len(units)) >= 2 - self.delta
        whole = np.where(is_wave & (abs(units) < self.rounding["dead_zone"]), 0, np.round(units))
        return whole, abs(self.rounding["unit"] * whole @ self.shapes - path).max() < 1.999


def columns_with_cells(document, cells, used):
    """For each column in use: its twin, and its own slots of (2 * horizon, slots) cells."""
    columns = [CosineColumn(stored, document["horizon"]) for stored in document["columns"]]
    own = np.split(cells, np.cumsum([column.slot_count for column in columns]), axis=1)
    return [(columns[index], own[index]) for index in used]
