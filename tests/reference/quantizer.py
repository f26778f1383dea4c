"""Format 1's quantizer: from a chunk of actions to the codec's integer cells, and back.

It is built from the fields of `tokenizer.json` alone. Each column has a grid with points a little
under half a tolerance apart. `search.py` picks one point for each frame, and this file writes that
path down as a level and its changes.
"""

import math
from itertools import accumulate, pairwise

from tests.reference.codec import HELD, INACTIVE
from tests.reference.search import cheapest_path, nearest_level

GRID_PER_TOLERANCE = 0.5 * (1 - 1 / 1024)  # the margin absorbs rounding


class ReferenceQuantizer:
    def __init__(self, document):
        self.columns = [ReferenceColumn(stored) for stored in document["columns"]]
        slots = [slot for column in self.columns for slot in column.slots]
        self.bins, self.zero = [bins for bins, _ in slots], [zero for _, zero in slots]

    def quantize(self, values_by_column):
        """{column's number: its value on each frame} to cells[frame][slot]."""
        frames = len(next(iter(values_by_column.values())))
        cells = [[] for _ in range(frames)]
        shared = [False] * frames  # does an earlier column have an atom on this frame?
        for number, column in enumerate(self.columns):
            if number not in values_by_column:
                for row in cells:
                    row += [INACTIVE] * len(column.slots)
                continue
            levels, changes = column.describe(values_by_column[number], shared)
            for t, row in enumerate(cells):
                row += [levels[t]] * column.states_level + column.digits(changes[t])
                new_level = column.states_level and (t == 0 or levels[t] != levels[t - 1])
                shared[t] = shared[t] or new_level or changes[t] != 0
        return cells

    def restore(self, cells, used):
        """cells[frame][slot] to {column's number: its value on each frame}."""
        values_by_column, first = {}, 0
        for number, column in enumerate(self.columns):
            own = [row[first : first + len(column.slots)] for row in cells]
            first += len(column.slots)
            if number in used:
                levels = [row[0] if column.states_level else 0 for row in own]
                changes = [column.change(row[column.states_level :]) for row in own]
                values_by_column[number] = column.restore(levels, changes)
        return values_by_column


class ReferenceColumn:
    def __init__(self, stored):
        self.scheme, self.delta = stored["scheme"], stored["delta"]
        self.period, self.wrap_from = stored["period"], stored["wrap_from"]
        self.levels, self.bases = stored["levels"], stored["bases"]
        self.level_prices, self.change_prices = stored["level_prices"], stored["change_prices"]
        self.step = stored["tolerance"] * GRID_PER_TOLERANCE
        self.origin = 0.0 if self.delta else stored["median"]

        # A running sum starts from 0 and a constant has one level, so neither states a level.
        constant = self.scheme == "discrete" and len(self.levels) == 1
        self.states_level = not self.delta and not constant
        self.slots = [(len(self.levels), HELD)] * self.states_level  # as (bins, zero)
        self.slots += [(base, base // 2) for base in self.bases]

    def describe(self, values, shared):
        """Each frame's level, as an index, and its change, in grid steps."""
        if self.scheme == "discrete":
            levels, offsets = self.follow_levels(values)
            return levels, differences(offsets)

        path = cheapest_path(self, self.on_grid(values), shared)
        if self.scheme == "held":
            levels = [nearest_level(self.levels, point) for point in path]
            offsets = [point - self.levels[n] for point, n in zip(path, levels, strict=True)]
            return levels, differences(offsets)

        level = 0 if self.delta else nearest_level(self.levels, path[0])
        start = 0 if self.delta else self.levels[level]
        changes = differences([point - start for point in path])
        if self.scheme == "lines" and self.delta:
            changes = differences(changes)
        elif self.scheme == "lines":  # frame 0 only corrects the level, and sets no velocity
            changes[1:] = differences(changes[1:])
        return [level] * len(path), changes

    def restore(self, levels, changes):
        moves = changes
        if self.scheme == "lines" and self.delta:
            moves = list(accumulate(changes))
        elif self.scheme == "lines":
            moves = [changes[0], *accumulate(changes[1:])]
        if self.delta:
            return [self.step * move for move in moves]
        values = [
            self.level_value(level) + self.step * offset
            for level, offset in zip(levels, accumulate(moves), strict=True)
        ]
        return [self.wrapped(value) for value in values] if self.period else values

    def on_grid(self, values):
        """Values in grid steps from the origin: unwrapped for an angle, and summed for a delta."""
        if self.period:
            unwrapped = [self.wrapped(values[0])]
            for value in values[1:]:
                turn = value - unwrapped[-1]
                if abs(turn) > self.period / 2:
                    value -= self.period * math.floor(turn / self.period + 0.5)
                unwrapped.append(value)
            values = unwrapped
        targets = [(value - self.origin) * (1 / self.step) for value in values]
        return list(accumulate(targets)) if self.delta else targets

    def follow_levels(self, values):
        """A discrete column needs no search: a known value is its level, with no offset.

        Any other value keeps the last frame's level and offset while that is within tolerance.
        """
        stated = []
        for value in values:
            if stated and value not in self.levels:
                level, offset = stated[-1]
                if abs((value - self.levels[level]) / self.step - offset) <= 2:
                    stated.append((level, offset))
                    continue
            level = nearest_level(self.levels, value)
            stated.append((level, rounded((value - self.levels[level]) / self.step)))
        return [level for level, _ in stated], [offset for _, offset in stated]

    def digits(self, change):
        """Balanced digits, lowest first, as cells: digit d of base b is the cell d + b // 2."""
        cells = []
        for base in self.bases:
            change, cell = divmod(change + base // 2, base)
            cells.append(cell)
        assert change == 0, "the change is beyond the column's reach"
        return cells

    def change(self, cells):
        total = 0
        for base, cell in zip(self.bases[::-1], cells[::-1], strict=True):
            total = total * base + cell - base // 2
        return total

    def level_value(self, level):
        if self.scheme == "discrete":
            return self.levels[level]
        return self.origin + self.levels[level] * self.step

    def wrapped(self, value):
        return value - self.period * math.floor((value - self.wrap_from) / self.period)


def differences(numbers):
    """The first is taken from 0."""
    return [now - before for before, now in pairwise([0, *numbers])]


def rounded(number):
    """Halves go away from zero, where Python's `round` takes them to the even number."""
    fraction, whole = math.modf(number)
    return int(whole) + int(2 * fraction)
