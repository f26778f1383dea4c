"""Looks at a sample of each dataset before a fit, for what would make a wrong tokenizer."""

from __future__ import annotations

import itertools
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from motionpiece import shell
from motionpiece.datasets import Dataset
from motionpiece.datasets.sampling import Sample
from motionpiece.errors import DatasetError, MotionPieceWarning
from motionpiece.fit.options import FitPlan
from motionpiece.fit.pooling import (
    Difference,
    Pair,
    Profile,
    other_robots,
    other_units,
    profiles_of,
)
from motionpiece.quantize.arrays import Used
from motionpiece.quantize.recognition import LikelyRotation, find_rotations
from motionpiece.shell import flag_for

_MOST_WARNINGS = 5


class Finding(NamedTuple):
    message: str
    refuses: bool  # Otherwise it is a warning.


class _Seen(NamedTuple):
    dataset: Dataset
    used: Used
    profiles: dict[int, Profile]  # by the tokenizer's column


class Screening:
    """It keeps a few figures of each sample, so a mixture may have any number of datasets."""

    def __init__(self, plan: FitPlan) -> None:
        self._plan = plan
        self._seen: list[_Seen] = []
        self._rotations: dict[Used, Finding] = {}

    def add(self, dataset: Dataset, used: Used, sample: Sample) -> None:
        if not len(sample.actions):
            return
        declared = [group.columns for group in self._plan.windowing.rotations]
        taken = [p for p, index in enumerate(used) if any(index in group for group in declared)]
        # A quaternion has no unit, and a part of it may be near zero in one dataset alone.
        unitless = {index for group in declared if len(group) > 3 for index in group}
        for group in find_rotations(sample.actions, dataset.own_columns, taken):
            if group.constrained:
                columns = tuple(used[place] for place in group.columns)
                self._rotations.setdefault(columns, self._undeclared(dataset, group, columns))
                unitless.update(columns)
        profiles = zip(
            used, profiles_of(np.split(sample.actions, sample.starts[1:-1])), strict=True
        )
        self._seen.append(
            _Seen(dataset, used, {i: one for i, one in profiles if i not in unitless})
        )

    def findings(self) -> list[Finding]:
        """Refusals first."""
        pooled = sorted(self._pooled(), key=lambda finding: not finding.refuses)[:_MOST_WARNINGS]
        return sorted([*pooled, *self._rotations.values()], key=lambda one: not one.refuses)

    def report(self, refusing: bool) -> None:
        for finding in self.findings():
            if finding.refuses and refusing:
                raise DatasetError(finding.message)
            warnings.warn(finding.message, MotionPieceWarning, stacklevel=4)

    def _undeclared(self, dataset: Dataset, group: LikelyRotation, columns: Used) -> Finding:
        names, windowing = self._plan.names.names, self._plan.windowing
        text = LikelyRotation(group.kind, columns).text(names)
        flag = shell.join("--rotation", text) + (f" ({group.guess})" if group.guess else "")
        seen = f"{dataset.name}: {names[columns[0]]} to {names[columns[-1]]} hold a {group.noun}"
        if any(windowing.kinds[index].from_zero for index in columns):
            fault = "which --delta would add up number by number and pad with zeros"
            return Finding(f"{seen}, {fault}; to compose it instead, add {flag}", True)
        if any(windowing.relative[index] for index in columns):
            fault = "which --relative-to would subtract number by number"
            advice = f"to compose it instead, add {flag}, or name its columns with --absolute"
            return Finding(f"{seen}, {fault}; {advice}", True)
        return Finding(f"{seen}, fitted as separate numbers; to bound its angle, add {flag}", False)

    def _pooled(self) -> Iterator[Finding]:
        differing = {
            (first.dataset, second.dataset): difference
            for first, second in itertools.combinations(self._seen, 2)
            if (difference := self._compare(first, second))
        }
        refused = [two for two, one in differing.items() if one.certain and not two[0].robot]
        for (first, second), difference in differing.items():
            shared = (
                "columns of the same name" if first.named and second.named else "as many columns"
            )
            seen = (
                f"{first.name} and {second.name} have {shared}, but "
                f"{difference.described(first.name, second.name)}"
            )
            if first.robot:
                yield Finding(f"{seen}. They are pooled, since both are robot {first.robot}", False)
            elif difference.certain:
                yield Finding(f"{seen}. {self._advice(refused)}", True)
                return
            else:
                yield Finding(f"{seen}. {self._advice([(first, second)])}", False)

    def _compare(self, first: _Seen, second: _Seen) -> Difference | None:
        pairs = [
            Pair(name, first.profiles[index], second.profiles[index])
            for index, name in zip(first.used, first.dataset.columns, strict=True)
            if index in first.profiles and index in second.profiles
        ]
        found = [other_units(pairs)]
        if not (first.dataset.robot or (first.dataset.named and second.dataset.named)):
            found.append(other_robots(pairs))
        return max(filter(None, found), key=lambda one: one.certain, default=None)

    def _advice(self, differing: Sequence[tuple[Dataset, Dataset]]) -> str:
        """Flags for all that share those datasets' columns, so that one more run is enough."""
        blamed = [seen for seen in self._seen if any(seen.dataset in two for two in differing)]
        columns = {index for seen in blamed for index in seen.profiles}
        taken, robots = {seen.dataset.robot for seen in self._seen}, dict[Dataset, str]()
        for dataset in (seen.dataset for seen in self._seen if columns & seen.profiles.keys()):
            unlike = {robots[other] for other in robots if (other, dataset) in differing}
            fresh = robot_name_for(dataset.name)
            while fresh in taken:
                fresh += "2"
            robots[dataset] = next((name for name in robots.values() if name not in unlike), fresh)
            taken.add(robots[dataset])
        one = next(iter(robots.values()))
        apart = " ".join(flag_for("--robot", d.name, name) for d, name in robots.items())
        together = " ".join(flag_for("--robot", dataset.name, one) for dataset in robots)
        return f"To keep them apart, pass {apart}; to pool them on purpose, {together}"


def robot_name_for(dataset: str) -> str:
    return re.sub(r"[^\w.+-]+", "-", dataset).strip(".+-") or "robot"
