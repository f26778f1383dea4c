"""Format 1's search for the cheapest path of grid points within tolerance, by Viterbi's algorithm.

A path pays, in bits, for each atom that it needs and for its squared error. Two details decide
between paths that are almost equal, so they are part of the format:

- Costs are float32, added in the order written here.
- Of equal costs the lowest grid point wins, on the last frame first and then backwards.
"""

import math
from bisect import bisect

from numpy import float32

TIMING_BITS = 4  # for saying when a change happens
SHARED_TIMING_BITS = 1  # the same, on a frame where an earlier column has an atom
PRICED_CHANGES = 24  # each change up to this size has a price of its own in the file
LARGE_CHANGE_BITS = 16
CORRECTION_BITS = 4  # a start that is no level takes a second atom
ERROR_BITS = 0.8  # for an error of the whole tolerance, which is two grid steps, on one frame


def cheapest_path(column, targets, shared):
    """One grid point for each of `targets`, which are in grid steps."""
    # {(point on the frame before, point on this frame): (cost, path)} of the best way to each pair.
    # Before frame 0 a position stands where it starts, and a running sum stands at 0.
    best = {}
    for point, error in candidates(targets[0]):
        start = change_bits(column, point, True) if column.delta else level_bits(column, point)
        best[0 if column.delta else point, point] = error + start, [point]

    for target, is_shared in zip(targets[1:], shared[1:], strict=True):
        reached = {}
        for point, error in candidates(target):
            ways = {}
            for (earlier, last), (cost, path) in sorted(best.items()):
                cost += move_bits(column, earlier, last, point, is_shared)
                # Only lines look two frames back. The others keep one way to each point.
                state = last if column.scheme == "lines" else 0, point
                if state not in ways or cost < ways[state][0]:
                    ways[state] = cost, [*path, point]
            reached |= {state: (cost + error, path) for state, (cost, path) in ways.items()}
        best = reached

    _, path = min(best.values(), key=lambda way: (way[0], way[1][::-1]))
    return path


def candidates(target):
    """The four grid points within tolerance, each with the cost of its error."""
    # Adding 2^32 rounds the target to about 1e-6 first, which matters just below a grid point.
    lowest = math.floor(target + 2**32) - 2**32 - 1
    for above in range(4):
        miss = float32(above) + float32(lowest - target)
        yield lowest + above, miss * miss * float32(ERROR_BITS / 4)


def move_bits(column, earlier, last, point, shared):
    """The cost of going on to `point`, after `earlier` and `last` on the two frames before."""
    if column.scheme == "lines":
        return change_bits(column, (point - last) - (last - earlier), shared)
    if column.scheme == "held" and point != last:
        return level_bits(column, point) + timing_bits(shared)
    return change_bits(column, point - last, shared)


def change_bits(column, change, shared):
    if change == 0:
        return float32(0)
    if abs(change) > PRICED_CHANGES:
        return float32(LARGE_CHANGE_BITS) + timing_bits(shared)
    return float32(column.change_prices[change + PRICED_CHANGES] / 8) + timing_bits(shared)


def level_bits(column, point):
    """The cost of stating a point outright: the nearest level, and a change for the rest."""
    level = nearest_level(column.levels, point)
    correction = point - column.levels[level]
    bits = float32(column.level_prices[level] / 8) + change_bits(column, correction, True)
    return bits + float32(CORRECTION_BITS if correction else 0)


def timing_bits(shared):
    return float32(SHARED_TIMING_BITS if shared else TIMING_BITS)


def nearest_level(levels, position):
    """Its index. Of two that are equally near, the lower."""
    above = min(bisect(levels, position), len(levels) - 1)
    return min(max(above - 1, 0), above, key=lambda index: abs(levels[index] - position))
