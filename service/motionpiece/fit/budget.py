"""The search for the tightest tolerance that keeps chunks within a number of tokens."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from motionpiece.errors import MotionPieceError
from motionpiece.fit.fitted import Fitted
from motionpiece.quantize.alphabet import TooFineError
from motionpiece.quantize.rules import ColumnRule
from motionpiece.quantize.summary import ColumnStatistics, Histogram

COVERED_PER_THOUSAND = 999
_NOTCHES_PER_DOUBLING = 32  # so neighbouring tolerances differ by 2.2%
_LOOSEST_SHARE = 0.25  # of a column's range; at a half, one value stands for all
_FARTHEST = 16 * _NOTCHES_PER_DOUBLING


def scale_of(notch: int) -> float:
    # Rounded, since the last bit of a power differs between maths libraries.
    return float(f"{2 ** (notch / _NOTCHES_PER_DOUBLING):.6g}")


def covering_length(lengths: Histogram, per_thousand: int = COVERED_PER_THOUSAND) -> int:
    """The fewest tokens that this many in a thousand chunks fit in."""
    enough = np.cumsum(lengths.counts) * 1000 >= per_thousand * lengths.total
    return int(lengths.values[enough.argmax()])


def loosest_scale(rules: Sequence[ColumnRule], statistics: Sequence[ColumnStatistics]) -> float:
    """Returns the scale at which the typical column's tolerance is a quarter of its range."""
    shares = [
        rule.tolerance
        / (100 if rule.percent else 180 if rule.kind.grouped else found.arc or found.range)
        for rule, found in zip(rules, statistics, strict=True)
        if not found.levels
    ]
    return _LOOSEST_SHARE / float(np.median(shares)) if shares else 1.0


def fit_within_budget(
    fit_at: Callable[[float], Fitted], max_tokens: int, tried: dict[int, int], loosest: float
) -> Fitted:
    """Fits at the tightest scale of the tolerances, up to `loosest`, that meets the budget.

    `tried` keeps each notch's covering length.
    """
    fits: dict[int, Fitted] = {}

    def length_at(notch: int) -> int | None:
        if notch not in tried:
            try:
                fits[notch] = fit_at(scale_of(notch))
            except TooFineError:
                return None
            tried[notch] = covering_length(fits[notch].lengths)
        return tried[notch]

    best = tightest_notch(
        length_at, max_tokens, int(_NOTCHES_PER_DOUBLING * math.log2(max(loosest, 1)))
    )
    return fits.get(best) or fit_at(scale_of(best))


def tightest_notch(
    length_at: Callable[[int], int | None], max_tokens: int, loosest: int = _FARTHEST
) -> int:
    """A notch that meets the budget, while the next tighter one does not.

    `length_at` fits at a notch and gives the covering length, or None if it cannot be that fine.
    """

    def fits(notch: int) -> bool:
        length = length_at(notch)
        return length is not None and length <= max_tokens

    starts_within = fits(0)
    loosest = min(loosest, _FARTHEST)
    near, far = 0, -_NOTCHES_PER_DOUBLING if starts_within else min(_NOTCHES_PER_DOUBLING, loosest)
    while fits(far) == starts_within:
        if far == -_FARTHEST:
            return far
        if far == loosest:
            length = length_at(far)
            cause = (
                "vocab_size is too small"
                if length is None
                else f"the loosest that keeps the motion takes {length}"
            )
            raise MotionPieceError(f"no tolerance fits chunks in {max_tokens} tokens: {cause}")
        near, far = far, min(2 * far, loosest)
    tight, loose = sorted((near, far))
    while loose - tight > 1:
        middle = (tight + loose) // 2
        tight, loose = (tight, middle) if fits(middle) else (middle, loose)
    return loose
