"""Adds to a fit's options what the datasets state, and what their values put beyond doubt.

What the user says of a column always wins, and `plain` says that there is nothing to find.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from motionpiece import shell
from motionpiece.fit.options import FitPlan, FitRequest, declared_by
from motionpiece.quantize import rules
from motionpiece.quantize.arrays import Used
from motionpiece.quantize.kinds import Position
from motionpiece.quantize.rotations import Rotation
from motionpiece.sources.arrays import ArrayDataset
from motionpiece.sources.evidence import Evidence
from motionpiece.sources.guesses import ERASING_SHARE, rotation_tolerance, travel_beyond_noise
from motionpiece.sources.rotations import LikelyRotation
from motionpiece.sources.scanned import Scanned
from motionpiece.tokenizer.model import Model
from motionpiece.tokenizer.robots import Robot

_DEFAULT_PERCENT = float(rules.DEFAULT_TOLERANCE.removesuffix("%"))
_NEAR_GIMBAL_LOCK = math.radians(75)  # Beyond it, a wrong guess of Euler axes multiplies errors.
_LARGEST_TURN = 0.5  # In radians. Larger deltas are a controller's scaled commands, and no angles.


class Finding(NamedTuple):
    message: str
    refuses: bool = False  # Otherwise it is a warning.


class _Seen(NamedTuple):
    dataset: Scanned
    used: Used
    evidence: Evidence


class Inference:
    """`request` is the given one with the kinds that were found, and `findings` tells of them.

    Columns go by their place among those of all the datasets together.
    """

    def __init__(
        self, request: FitRequest, datasets: Sequence[Scanned], layouts: Sequence[Robot]
    ) -> None:
        has_state = any(dataset.source.relative_to for dataset in datasets)
        self._said = said = declared_by(request, layouts, has_state)
        self._names = names = said.names.names
        self._in_python = isinstance(datasets[0], ArrayDataset)
        self._seen = [
            _Seen(dataset, said.names.match(layout), Evidence.of(dataset))
            for dataset, layout in zip(datasets, layouts, strict=True)
        ]
        self._plain = {
            n for one in rules.patterns_of(request.plain) for n in rules.matching(one, names)
        }
        self.findings = [
            Finding(f"{names[index]} cannot be plain and also {said.rules[index].kind.name}", True)
            for index in sorted(self._plain)
            if said.rules[index].kind != Position()
        ]
        self.findings += [
            Finding(f"{seen.dataset.name}: {note}")
            for seen in self._seen
            for note in seen.evidence.notes
        ]
        self._settled = self._plain | _known_to(request.vocabulary, layouts, self._seen)
        self._deltas = {n for n, rule in enumerate(said.rules) if rule.kind.from_zero}
        self._free = {n for n, rule in enumerate(said.rules) if rule.kind == Position()}
        self._free -= self._settled

        stated = self._stated_deltas()
        rotations = list(self._rotations(request.basis != "time"))
        periods = dict(self._periods())
        given = request.rotations
        angles = request.angles
        if not isinstance(angles, Mapping):
            angles = dict.fromkeys(rules.patterns_of(angles), math.tau)
        self.request = replace(
            request,
            # Column by column, since a pattern may name what has now become a rotation.
            tolerance=rules.per_column(
                request.tolerance, names, rules.DEFAULT_TOLERANCE, "tolerance"
            ),
            delta=[*rules.patterns_of(request.delta), *stated],
            angles={**angles, **periods},
            rotations=[*([given] if isinstance(given, (str, Rotation)) else given), *rotations],
        )

    def comparable(self, number: int) -> list[int]:
        """Returns the places of a dataset's columns whose units can be compared with others'.

        A quaternion has no unit, and a part of it may be near zero in one dataset alone.
        """
        _, used, evidence = self._seen[number]
        unitless = {
            n for group in self._said.rotations if len(group.columns) > 3 for n in group.columns
        }
        unitless |= {used[p] for one in evidence.rotations if one.constrained for p in one.columns}
        return [place for place, index in enumerate(used) if index not in unitless | self._plain]

    def with_travels(self, plan: FitPlan, used: Sequence[Used]) -> FitPlan:
        """Notes how far each column of default tolerance moves, so that this cannot erase it."""
        travels: dict[int, float] = {}
        lowest, highest = np.full((2, len(plan.rules)), [[np.inf], [-np.inf]])
        for seen, own in zip(self._seen, used, strict=True):
            np.minimum.at(lowest, list(own), seen.dataset.profile.percentiles[0])
            np.maximum.at(highest, list(own), seen.dataset.profile.percentiles[100])
        for seen, own in zip(self._seen, used, strict=True):
            for place, index in enumerate(own):
                rule = plan.rules[index]
                default = rule.percent and rule.tolerance == _DEFAULT_PERCENT
                exempt = seen.used[place] in self._settled or plan.windowing.relative[index]
                if default and not (exempt or seen.dataset.profile.levels[place]):
                    most = _DEFAULT_PERCENT / 100 * (highest[index] - lowest[index])
                    period = rule.described_kind()["period"]
                    travel = travel_beyond_noise(seen.evidence, place, period, most / ERASING_SHARE)
                    travels[index] = max(travels.get(index, 0), travel)
        ruled = [replace(rule, travel=travels.get(n, 0.0)) for n, rule in enumerate(plan.rules)]
        return replace(plan, rules=ruled)

    def _stated_deltas(self) -> list[int]:
        stated: dict[int, tuple[bool, str]] = {}
        for dataset, used, _ in self._seen:
            own = {n: d for n, d in zip(used, dataset.stated_deltas, strict=True) if d is not None}
            for index in sorted(own.keys() & self._free):
                delta, other = stated.setdefault(index, (own[index], dataset.name))
                if delta != own[index]:
                    problem = (
                        f"{other} and {dataset.name} state differently whether {self._names[index]}"
                    )
                    self._refuse(f"{problem} is a delta; give each a --robot of its own", [index])
            if deltas := [index for index in own if own[index] and index in self._free]:
                what = "deltas by meta/modality.json, so the tolerance bounds their running sum"
                self._report(dataset, f"{self._listed(deltas)} are {what}", deltas)
        found = sorted(index for index, (delta, _) in stated.items() if delta)
        self._deltas.update(found)
        self._free.difference_update(found)
        return found

    def _rotations(self, possible: bool) -> Iterator[Rotation]:
        candidates = [
            (replace(group, columns=tuple(seen.used[p] for p in group.columns)), group, seen)
            for seen in self._seen
            for group in seen.evidence.rotations
            if group.known or group.constrained
        ]
        # The order of the datasets must not decide between them.
        candidates.sort(key=lambda one: (not one[0].known, one[0].columns, one[0].kind))
        taken = {index for group in self._said.rotations for index in group.columns} | self._settled
        for found, own, seen in candidates:
            columns = found.columns
            if taken & {*columns} or not {*columns} <= self._free | self._deltas:
                continue
            delta = bool(self._deltas & {*columns})
            values = seen.dataset.profile.percentiles[:, list(own.columns)]
            if (
                delta
                and not found.constrained
                and np.abs(_radians(own, values)).max() > _LARGEST_TURN
            ):
                continue
            taken.update(columns)
            what = f"{self._names[columns[0]]} to {self._names[columns[-1]]} hold a {found.noun}"
            add = self._declaring(found) + (f" ({found.guess})" if found.guess else "")
            usable = bool(found.known) and possible
            if fault := self._fault(found, delta, usable, values):
                self._refuse(f"{seen.dataset.name}: {what}, {fault}; add {add}", columns)
            elif not usable:
                advice = f"to bound its angle, add {add}" + " in the cosine basis" * (not possible)
                message = f"{seen.dataset.name}: {what}, fitted as separate numbers; {advice}"
                self.findings.append(Finding(message))
            else:
                alike = [(g, s) for f, g, s in candidates if f.columns == columns]
                degrees = self._degrees(found, delta, alike)
                self._free.difference_update(columns)
                kept = f"its angle is kept within {degrees:g} degrees"
                self._report(seen.dataset, f"{what} ({found.known}), so {kept}", columns)
                unit = "degrees" if found.degrees else "radians"
                yield Rotation(found.kind, columns, degrees, unit=unit)

    def _fault(self, found: LikelyRotation, delta: bool, usable: bool, values: np.ndarray) -> str:
        """Returns why the fit cannot go on without being told more of a rotation, if it cannot."""
        relative = not delta and any(self._said.relative[index] for index in found.columns)
        if not usable and found.constrained and delta:
            return "which --delta would add up number by number and pad with zeros"
        if not usable and found.constrained and relative:
            return "which --relative-to would subtract number by number, unless --absolute names it"
        # Only composing depends on the order of a quaternion, and small turns commute.
        if usable and found.guess and (relative or (delta and found.constrained)):
            return "and composing it depends on its convention"
        if usable and found.kind.startswith("euler") and not delta:
            middle = _radians(found, values[1:-1, 1])
            if np.abs(np.cos(middle)).min() < math.cos(_NEAR_GIMBAL_LOCK):
                return "so near gimbal lock that the bound depends on its convention"
        return ""

    def _degrees(
        self, found: LikelyRotation, delta: bool, alike: Sequence[tuple[LikelyRotation, _Seen]]
    ) -> float:
        """Returns the rotation's tolerance that is nearest to what was asked of its numbers."""
        default = max(
            rotation_tolerance(replace(group, delta=delta), seen.dataset.profile)[0]
            for group, seen in alike
        )
        per_unit = 1 if found.degrees else math.degrees(2 if len(found.columns) == 4 else 1)
        degrees = min(
            rule.tolerance * (default / _DEFAULT_PERCENT if rule.percent else per_unit)
            for rule in (self._said.rules[index] for index in found.columns)
        )
        return min(degrees, 180)

    def _periods(self) -> Iterator[tuple[int, float]]:
        wraps: dict[int, dict[float, tuple[bool, Scanned]]] = {}
        for dataset, used, evidence in self._seen:
            for place, wrap in evidence.wraps.items():
                wraps.setdefault(used[place], {}).setdefault(wrap.period, (wrap.certain, dataset))
        for index in sorted(wraps.keys() & self._free):
            period, (certain, dataset) = max(
                wraps[index].items(), key=lambda one: (one[1][0], one[0])
            )
            name, turn = self._names[index], "2π" if period == math.tau else f"{period:g}"
            if certain and sum(sure for sure, _ in wraps[index].values()) == 1:
                what = (
                    f"{name} wraps at {turn}, so it is an angle, whose error is around the circle"
                )
                self._report(dataset, what, [index])
                yield index, period
            elif self._said.rules[index].percent:  # A number holds with or without the wrap.
                add = shell.join("--angle", f"{name}={period:.10g}")
                add = f"angles={ {name: period} }" if self._in_python else add
                what = f"{name} jumps from end to end as if it wrapped, perhaps at {turn}"
                self._refuse(f"{dataset.name}: {what}; if so, add {add} with its period", [index])

    def _declaring(self, found: LikelyRotation) -> str:
        if self._in_python:
            own = [self._names[index] for index in found.columns]
            unit = ', unit="degrees"' * found.degrees
            return f"rotations=[Rotation({found.kind!r}, {own}{unit})]"
        return shell.join("--rotation", found.text(self._names))

    def _as_plain(self, columns: Sequence[int]) -> str:
        if self._in_python:
            return f"plain={[self._names[index] for index in columns]}"
        patterns = LikelyRotation("", tuple(columns)).patterns(self._names)
        return shell.join(*(word for pattern in patterns for word in ("--plain", pattern)))

    def _listed(self, columns: Sequence[int]) -> str:
        return shell.some((self._names[index] for index in columns), 8)

    def _report(self, dataset: Scanned, what: str, columns: Sequence[int]) -> None:
        undo = self._as_plain(columns) if len(columns) <= 9 else "--plain with their names"
        self.findings.append(Finding(f"{dataset.name}: {what}; for plain numbers, add {undo}"))

    def _refuse(self, problem: str, columns: Sequence[int]) -> None:
        self.findings.append(
            Finding(f"{problem}, or for plain numbers {self._as_plain(columns)}", True)
        )


def _known_to(vocabulary: object, layouts: Sequence[Robot], seen: Sequence[_Seen]) -> set[int]:
    """Returns the columns of a tokenizer that the fit extends, which keep their kinds."""
    if not isinstance(vocabulary, Model):
        return set()
    names = vocabulary.names.extended(layouts)
    return {
        index
        for layout, one in zip(layouts, seen, strict=True)
        for index, there in zip(one.used, names.match(layout), strict=True)
        if there < len(vocabulary.columns)
    }


def _radians(found: LikelyRotation, values: np.ndarray) -> np.ndarray:
    return np.radians(values) if found.degrees else values
