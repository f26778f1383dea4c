"""Checks that a host's statistics describe the data that a tokenizer was fitted on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from motionpiece.adapters.normalization import Normalization
from motionpiece.errors import MotionPieceError
from motionpiece.fit.pretrained import takes_normalized
from motionpiece.fit.tolerances import REACH
from motionpiece.quantize.column import Column
from motionpiece.sources.units import Difference, Pair, Spread, other_units
from motionpiece.tokenizer.envelope import MARGIN
from motionpiece.tokenizer.facts import Actions

_NAMES = "the tokenizer", "the statistics"
_AGREEING = 0.02  # how far factors may differ, as a share, and still be one factor
_LEAST_FACTOR = 1.5


def check_units(
    columns: Sequence[Column], envelope: Actions, normalization: Normalization, given: Normalization
) -> Iterator[str]:
    """Raises if the statistics are clearly of other data, and yields any lesser doubts.

    `given` holds the host's statistics, and `normalization` is it in the tokenizer's units.
    """
    advice = "check that both have the same columns and units, and are both relative or absolute"
    if all(map(takes_normalized, columns)):
        advice += "; a pretrained tokenizer takes normalized chunks, and needs no --stats"
    mean, usual, extremes = _hosts_values(normalization, given)
    names, (low, high) = [column.name for column in columns], envelope
    medians = np.array([column.median for column in columns])
    ranges = np.abs([column.highest for column in columns] - high) / REACH
    bulk = np.clip([medians - ranges, medians + ranges], low, high)

    # Outliers are no other unit, so one side's usual values are set against all of the other's.
    measurable = [not (column.kind.grouped or column.period) for column in columns]
    larger = _grown(names, envelope, usual, [True] * len(columns))
    smaller = _grown(names, extremes, bulk, measurable)
    for found, certain, sides in (
        (larger, larger and larger.certain, _NAMES),
        (smaller, smaller and smaller.in_nearly_all, _NAMES[::-1]),
    ):
        if found:
            seen = f"the statistics are in other units than the fit: {found.described(*sides)}"
            if certain:
                raise MotionPieceError(f"{seen}; {advice}")
            yield f"it may be that {seen}; {advice}"

    spans = (high - low) / (1 + 2 * MARGIN)
    if factor := _one_factor(spans, ranges, normalization, given):
        raise MotionPieceError(
            "the statistics are in other units than the fit: they describe the same ranges, "
            f"multiplied by {factor:.3g}; {advice}"
        )

    least, most = usual[:, : len(low)] if given.statistics else (mean[: len(low)],) * 2
    # A standard deviation of 1 is the usual stand-in for that of a column that never moves.
    still = (low == high) & np.isclose(most - least, 2)
    least, most = (np.where(still, mean[: len(low)], end) for end in (least, most))
    room = np.where([column.kind.grouped for column in columns], 0.5, 2) * (
        high - low + [column.tolerance for column in columns]
    )
    apart = np.maximum(low - least, most - high) > room
    if apart.any():
        raise MotionPieceError(
            f"the statistics of {', '.join(np.compress(apart, names))} lie far outside the "
            f"tokenizer's envelope, so a policy could not follow them; {advice}"
        )


def _one_factor(
    spans: Actions, ranges: Actions, normalization: Normalization, given: Normalization
) -> float | None:
    """Finds the fit's own data in a unit that is too near for the values' size to tell.

    Another task changes each column's range by a factor of its own. A unit, such as inches for
    centimetres, changes some by exactly one factor and leaves the rest as they are.
    """
    if (statistics := given.statistics) is None:
        return None
    ours, ends = (spans, ("min", "max")) if "max" in statistics.values else (ranges, ("q01", "q99"))
    values = np.array([statistics.get(name, given.width) for name in ends])
    theirs = np.ptp(normalization.restore(given.normalize(values)), axis=0)[: len(ours)]
    moving = (theirs > 0) & (spans > 0)
    logs = np.log(theirs[moving] / ours[moving])
    changed = logs[np.abs(logs) > np.log(_LEAST_FACTOR)]
    if len(changed) < max(2, min(3, len(logs))):
        return None
    same, scaled = (np.abs(logs - log) < _AGREEING for log in (0, np.median(changed)))
    explained = (same | scaled).mean() >= 0.75 and scaled.sum() >= min(3, len(logs))
    return float(np.exp(np.median(changed))) if explained else None


def _hosts_values(
    normalization: Normalization, given: Normalization
) -> tuple[Actions, Actions, Actions]:
    """Returns each column's mean, and (2, D) ranges of its usual values and of all of them."""
    statistics, centre, spread = given.statistics, np.array(given.centre), np.array(given.spread)
    mean, std, low, high, q01, q99 = (
        statistics.get(name, given.width) if statistics else np.full(given.width, np.nan)
        for name in ("mean", "std", "min", "max", "q01", "q99")
    )
    mean, std = np.where(np.isnan(mean), centre, mean), np.where(np.isnan(std), spread, std)
    usual = np.where(np.isnan(q99 - q01), [mean - std, mean + std], [q01, q99])
    wide = np.fmin(usual[0], mean - 3 * std), np.fmax(usual[1], mean + 3 * std)
    # Nothing tells the size of a column that moves only rarely, or whose spread may be an epsilon.
    told = (q99 != q01) & bool(statistics)
    extremes = np.where(np.isnan(high - low), np.where(told, wide, mean), [low, high])
    mean, usual, extremes = (
        normalization.restore(given.normalize(values)) for values in (mean, usual, extremes)
    )
    return mean, np.sort(usual, axis=0), np.sort(extremes, axis=0)


def _grown(
    names: Sequence[str], before: Actions, after: Actions, counted: Sequence[bool]
) -> Difference | None:
    """Finds other units among the columns whose range is the larger in `after`."""
    pairs = []
    for name, first, second, counts in zip(names, before.T, after.T, counted, strict=False):
        if counts:
            grew = np.abs(second).max() > np.abs(first).max()
            pairs.append(
                Pair(name, Spread.between(*first), Spread.between(*(second if grew else first)))
            )
    return other_units(pairs)
