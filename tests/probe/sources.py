"""Made-up token streams whose entropy is known."""

import numpy as np


def flatten(rows):
    offsets = np.concatenate([[0], np.cumsum([len(row) for row in rows])])
    return np.concatenate([np.zeros(0), *rows]).astype(np.int32), offsets.astype(np.int64)


def walks(count, seed, length=12, states=32):
    """Each walk starts anywhere and moves on by 1 or 2: log2(states) + length - 1 bits."""
    rng = np.random.default_rng(seed)
    moves = rng.integers(1, 3, (count, length))
    moves[:, 0] = rng.integers(0, states, count)
    return flatten(list(np.cumsum(moves, axis=1) % states))


WALK_BITS = 5 + 11
