"""Seeded layouts, cells and vocabularies for property tests."""

import numpy as np

from tests.reference.codec import DENSE, HELD, INACTIVE, ReferenceCodec


def random_layout(rng, slots, kinds=("motion", "motion", "held", "dense"), most_bins=4):
    bins = rng.integers(2, most_bins + 1, slots).tolist()
    zero = [{"held": HELD, "dense": DENSE}.get(rng.choice(kinds), rng.integers(n)) for n in bins]
    return bins, [int(value) for value in zero]


def random_cells(rng, bins, zero, chunks, horizon):
    cells = rng.integers(0, bins, (chunks, horizon, len(bins)))
    quiet = rng.random(cells.shape) > rng.choice([0.08, 0.25, 0.7])
    for slot, kind in enumerate(zero):
        if kind >= 0:
            cells[:, :, slot][quiet[:, :, slot]] = kind
        else:
            for frame in range(1, horizon):
                still = quiet[:, frame, slot]
                cells[still, frame, slot] = cells[still, frame - 1, slot]
    return np.where(rng.random((chunks, 1, len(bins))) < 0.15, INACTIVE, cells)


def random_rules(rng, bins, zero, lookahead, count):
    """Legal temporal merges, among them ones that no trainer would pick."""
    codec = ReferenceCodec(bins, zero, lookahead=lookahead)
    end = len(codec.tokens) - 1
    for _ in range(count * 20):
        left, right = (end if rng.random() < 0.3 else rng.integers(len(codec.tokens)) for _ in "lr")
        rule = int(left), int(right), int(rng.integers(min(lookahead, 4)))
        places = {atom[:2] for atom in codec.joined(*rule)}
        apart = len(places) == len(codec.tokens[left]) + len(codec.tokens[right])
        if apart and max(places)[0] < lookahead and rule not in codec.rules:
            codec.add_rule(*rule)
        if len(codec.rules) == count:
            break
    return codec.rules
