"""Choosing a token without sampling."""

from __future__ import annotations

from typing import Any


def choose(probabilities: Any, graded: Any = True) -> Any:
    """Returns each row's median id at a graded place of the head, and elsewhere its likeliest.

    A graded place spreads its probability over many near values, so the likeliest is partly chance.
    The median has the least expected error. This takes arrays of NumPy, torch or JAX.

    Args:
        probabilities: (B, V), with 0 for the ids that the mask forbids. They need not sum to 1.
        graded: (B,) flags, or one for all rows, as `Stream.graded` gives them.
    """
    summed, likeliest = probabilities.cumsum(-1), probabilities.argmax(-1)
    median = (summed < summed[:, -1:] / 2).sum(-1)
    return likeliest + (median - likeliest) * graded
