"""What a fit needs to know of each column and rotation before it chooses how to write them."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from motionpiece.cells.shards import Shards
from motionpiece.errors import MotionPieceError, MotionPieceWarning
from motionpiece.fit.known_columns import check_known_columns
from motionpiece.fit.options import FitPlan
from motionpiece.fit.orientation import oriented
from motionpiece.fit.percentiles import gather_resting_values, gather_statistics
from motionpiece.fit.shard import Contents, FitShard
from motionpiece.fit.tolerances import signal_statistics
from motionpiece.quantize.rotations import RotationGroup
from motionpiece.quantize.rules import ColumnRule
from motionpiece.quantize.summary import ColumnStatistics


def measure(
    shards: Shards[FitShard], contents: Sequence[Contents], plan: FitPlan
) -> tuple[list[ColumnStatistics], tuple[RotationGroup, ...]]:
    """The statistics of the columns that are new, and every rotation with its reference."""
    known = len(plan.known)
    periods = [rule.described_kind()["period"] for rule in plan.rules]
    statistics = gather_statistics(shards, [part.extremes for part in contents], periods)
    if plan.old:
        check_known_columns(plan.old, statistics, plan.by_count)

    for index, found in enumerate(statistics):
        if found and found.arc:
            statistics[index] = replace(found, median=found.arc_median)

    resting, rotations = gather_resting_values(shards), []
    by_group = np.sum([part.moments for part in contents], axis=0)
    for group, moments in zip(plan.windowing.rotations, by_group, strict=True):
        first = group.columns[0]
        near_identity = group.delta or plan.windowing.relative[first]
        rotations.append(group if first < known or near_identity else oriented(group, moments))
        for column, found in signal_statistics(rotations[-1]).items():
            statistics[column], resting[column] = found, np.zeros(1)
    shards.run(FitShard.prepare, resting, rotations)
    new = [found for found in statistics[known:] if found]
    if len(new) < len(statistics) - known:
        raise MotionPieceError("the episodes are too much alike to sample; leave out the repeats")
    _warn_of_missing_percent(plan.rules[known:], new)
    return new, tuple(rotations)


def _warn_of_missing_percent(
    rules: Sequence[ColumnRule], statistics: Sequence[ColumnStatistics]
) -> None:
    """A few idle columns lie within a small tolerance; most of them, or a large one, is a slip."""
    moving = [
        (rule, found.arc or found.range)
        for rule, found in zip(rules, statistics, strict=True)
        if not (rule.percent or rule.kind.grouped or found.levels)
    ]
    lost = [(rule, size) for rule, size in moving if rule.tolerance >= size / 2]
    if lost and (2 * len(lost) > len(moving) or lost[0][0].tolerance >= 1):
        rule, size = lost[0]
        others = f" and {len(lost) - 1} more" * (len(lost) > 1)
        message = (
            f"a tolerance of {rule.tolerance:g} is in the column's own units, and at least half "
            f"the range of {rule.name} ({size:.3g}){others}; for a share of the range write "
            f"{rule.tolerance:g}%"
        )
        warnings.warn(message, MotionPieceWarning, stacklevel=2)
