"""Stops a fit from pooling episodes whose columns are in other units, or of another robot."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from motionpiece.fit.inference import Finding
from motionpiece.fit.options import FitPlan
from motionpiece.quantize.arrays import Used
from motionpiece.shell import flag_for
from motionpiece.sources.arrays import ArrayDataset
from motionpiece.sources.scanned import Scanned
from motionpiece.sources.units import (
    Difference,
    Pair,
    Spread,
    other_robots,
    other_units,
    two_scales,
)

_MOST_FINDINGS = 5
_ADVICE_FOR_ARRAYS = (
    "Convert them, or give each robot's episodes names of their own with columns=; to pool them on "
    'purpose, pass plain="*"'
)


class _Columns(NamedTuple):
    dataset: Scanned
    spreads: dict[int, Spread]  # by the tokenizer's column


def check_units(
    plan: FitPlan, datasets: Sequence[Scanned], used: Sequence[Used], places: Sequence[list[int]]
) -> list[Finding]:
    """Compares the columns at each dataset's `places`, within the dataset and with the others."""
    findings, compared = [], []
    for dataset, own, chosen in zip(datasets, used, places, strict=True):
        # Resampling adds deltas up, and so scales them.
        pace = dataset.fps / plan.request.fps if dataset.fps and plan.request.fps else 1
        spreads = {
            own[place]: Spread.of(dataset.profile, place).scaled(
                pace if plan.rules[own[place]].kind.from_zero else 1
            )
            for place in chosen
        }
        compared.append(_Columns(dataset, spreads))
        if found := two_scales(
            dataset.profile, {place: dataset.columns[place] for place in chosen}
        ):
            # A tolerance in the column's own unit does not grow with the larger values.
            matters = any(plan.rules[own[place]].percent for place in chosen)
            findings.append(_of_two_scales(dataset, found[0], found[1] and matters))
    findings += _between_datasets(plan, compared)
    return sorted(findings, key=lambda finding: not finding.refuses)[:_MOST_FINDINGS]


def _of_two_scales(dataset: Scanned, seen: str, certain: bool) -> Finding:
    problem = f"{dataset.name} seems to hold two robots or two units: {seen}"
    if dataset.robot:
        return Finding(f"{problem}. They are pooled, since all are robot {dataset.robot}")
    advice = (
        "To keep them apart, list it twice in a mixture file, with the episodes and the robot of "
        "each; to pool them on purpose, pass "
        f"{flag_for('--robot', dataset.name, _robot_for(dataset))}"
    )
    in_memory = isinstance(dataset, ArrayDataset)
    return Finding(f"{problem}. {_ADVICE_FOR_ARRAYS if in_memory else advice}", certain)


def _between_datasets(plan: FitPlan, compared: Sequence[_Columns]) -> Iterator[Finding]:
    differing = {
        (first.dataset, second.dataset): difference
        for first, second in itertools.combinations(compared, 2)
        if (difference := _compare(plan, first, second))
    }
    refused = [two for two, one in differing.items() if one.certain and not two[0].robot]
    for (first, second), difference in differing.items():
        shared = "columns of the same name" if first.named and second.named else "as many columns"
        seen = (
            f"{first.name} and {second.name} have {shared}, but "
            f"{difference.described(first.name, second.name)}"
        )
        if first.robot:
            yield Finding(f"{seen}. They are pooled, since both are robot {first.robot}")
        elif difference.certain:
            yield Finding(f"{seen}. {_advice(compared, refused)}", True)
            return
        else:
            yield Finding(f"{seen}. {_advice(compared, [(first, second)])}")


def _compare(plan: FitPlan, first: _Columns, second: _Columns) -> Difference | None:
    pairs = [
        Pair(plan.names.names[index], spread, second.spreads[index])
        for index, spread in first.spreads.items()
        if index in second.spreads
    ]
    found = [other_units(pairs)]
    if not (first.dataset.robot or (first.dataset.named and second.dataset.named)):
        found.append(other_robots(pairs))
    return max(filter(None, found), key=lambda one: one.certain, default=None)


def _advice(compared: Sequence[_Columns], differing: Sequence[tuple[Scanned, Scanned]]) -> str:
    """Gives flags for all that share those datasets' columns, so that one more run is enough."""
    if isinstance(compared[0].dataset, ArrayDataset):
        return _ADVICE_FOR_ARRAYS
    blamed = [one for one in compared if any(one.dataset in two for two in differing)]
    columns = {index for one in blamed for index in one.spreads}
    taken, robots = {one.dataset.robot for one in compared}, dict[Scanned, str]()
    for dataset in (one.dataset for one in compared if columns & one.spreads.keys()):
        unlike = {robots[other] for other in robots if (other, dataset) in differing}
        fresh = _robot_for(dataset)
        while fresh in taken:
            fresh += "2"
        robots[dataset] = next((name for name in robots.values() if name not in unlike), fresh)
        taken.add(robots[dataset])
    first = next(iter(robots.values()))
    apart = " ".join(flag_for("--robot", d.name, name) for d, name in robots.items())
    together = " ".join(flag_for("--robot", dataset.name, first) for dataset in robots)
    return f"To keep them apart, pass {apart}; to pool them on purpose, {together}"


def _robot_for(dataset: Scanned) -> str:
    """Returns a robot's name to suggest."""
    return re.sub(r"[^\w.+-]+", "-", dataset.name).strip(".+-") or "robot"
