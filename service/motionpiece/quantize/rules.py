"""What the user says about columns, resolved to one rule per column."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from numbers import Integral
from typing import Any

import numpy as np

from motionpiece.errors import MotionPieceError
from motionpiece.quantize.kinds import Angle, Delta, Kind, Position
from motionpiece.quantize.rotations import Rotation, RotationGroup

MAX_COLUMNS = 128  # of one robot
MAX_MIXTURE_COLUMNS = 4096  # of all robots together
DEFAULT_TOLERANCE = "2%"

Pattern = str | int
"""A column's name, a shell-style pattern such as "left_*", or a column's position."""
Amount = float | str
ToleranceOption = Amount | Iterable[Amount] | Mapping[Any, Amount]
PatternsOption = Pattern | Iterable[Pattern]
AnglesOption = PatternsOption | Mapping[Any, float]
RotationsOption = Rotation | str | Iterable[Rotation | str]


@dataclass(frozen=True)
class ColumnRule:
    name: str
    tolerance: float
    percent: bool  # is the tolerance a percentage of the column's range?
    kind: Kind
    travel: float = 0.0  # How far it moves in an episode, if a default tolerance might erase that.

    def described(self) -> dict[str, Any]:
        """As a checkpoint stores it."""
        kind = self.described_kind()
        return {"name": self.name, "tolerance": self.tolerance, "percent": self.percent, **kind}

    def described_kind(self) -> dict[str, Any]:
        return {"delta": self.kind.from_zero, "period": self.kind.stored().get("period", 0.0)}


def matching(pattern: Pattern, names: Sequence[str]) -> list[int]:
    """The positions of the columns that a pattern picks. An exact name picks only itself."""
    if pattern in names:
        return [names.index(pattern)]
    if isinstance(pattern, Integral) or (isinstance(pattern, str) and pattern.isdecimal()):
        found = [int(pattern)] if 0 <= int(pattern) < len(names) else []
    else:
        found = [index for index, name in enumerate(names) if fnmatchcase(name, str(pattern))]
    if not found:
        raise MotionPieceError(f"no column matches {pattern!r}; the columns are {list(names)}")
    return found


def per_column(option: Any, names: Sequence[str], default: Any, what: str) -> list[Any]:
    """One value for each column, from one value, a list, or patterns of which later ones win."""
    if isinstance(option, Mapping):
        values = [default] * len(names)
        for pattern, value in option.items():
            for index in matching(pattern, names):
                values[index] = value
        return values
    if (
        isinstance(option, str)
        or not isinstance(option, Iterable)
        or getattr(option, "ndim", 1) == 0
    ):
        return [option] * len(names)
    values = list(option)
    if len(values) != len(names):
        raise MotionPieceError(f"{what} has {len(values)} values for {len(names)} columns")
    return values


def resolve_rules(
    names: Sequence[str],
    tolerance: ToleranceOption = DEFAULT_TOLERANCE,
    delta: PatternsOption = (),
    angles: AnglesOption = (),
) -> list[ColumnRule]:
    if not 1 <= len(names) <= MAX_MIXTURE_COLUMNS:
        raise MotionPieceError(
            f"a tokenizer has 1 to {MAX_MIXTURE_COLUMNS} columns, not {len(names)}"
        )
    if not isinstance(angles, Mapping):
        angles = dict.fromkeys(patterns_of(angles), math.tau)
    amounts = per_column(tolerance, names, DEFAULT_TOLERANCE, "tolerance")
    deltas = per_column(dict.fromkeys(patterns_of(delta), True), names, False, "delta")
    periods = per_column(angles, names, None, "angles")

    rules = []
    for name, amount, is_delta, period in zip(names, amounts, deltas, periods, strict=True):
        if is_delta and period is not None:
            raise MotionPieceError(f"column {name} cannot be both a delta and an angle")
        percent = isinstance(amount, str) and amount.rstrip().endswith("%")
        number = str(amount).rstrip().removesuffix("%") if percent else amount
        size = _positive(number, f"the tolerance of {name}", amount, ' or a share such as "2%"')
        kind: Kind = Delta() if is_delta else Position()
        if period is not None:
            kind = Angle(_positive(period, f"the period of {name}", period))
        rules.append(ColumnRule(name, size, percent, kind))
    return rules


def resolve_rotations(
    rules: Sequence[ColumnRule], relative: Sequence[bool], rotations: RotationsOption
) -> tuple[list[ColumnRule], tuple[RotationGroup, ...]]:
    """The rules with each rotation's kinds and tolerance in its columns, and the rotations."""
    names, resolved, groups = [rule.name for rule in rules], list(rules), []
    for given in [rotations] if isinstance(rotations, (str, Rotation)) else rotations:
        rotation = given if isinstance(given, Rotation) else Rotation.parse(str(given))
        columns = tuple(index for each in rotation.columns for index in matching(each, names))
        delta = any(rules[index].kind.from_zero for index in columns)
        frame = rotation.frame or ("world" if delta else "body")
        group = RotationGroup(rotation.kind, columns, delta, frame, rotation.unit)
        listed = ", ".join(names[index] for index in columns)
        if len(columns) != group.form.width:
            raise MotionPieceError(
                f"{group.kind} has {group.form.width} columns, not {len(columns)}: {listed}"
            )
        if len({(rules[index].kind.from_zero, relative[index]) for index in columns}) > 1:
            raise MotionPieceError(
                f"{listed} are one rotation, so all or none of them are deltas, or absolute"
            )
        for index, kind in zip(columns, group.kinds(), strict=True):
            if resolved[index].kind not in (Position(), Delta()):
                raise MotionPieceError(
                    f"column {names[index]} is already an angle or part of another rotation"
                )
            resolved[index] = replace(
                rules[index], tolerance=rotation.degrees, percent=False, kind=kind
            )
        groups.append(group)
    return resolved, tuple(sorted(groups, key=lambda group: group.columns))


def relative_columns(
    rules: Sequence[ColumnRule], has_state: bool, absolute: PatternsOption
) -> list[bool]:
    """Which columns are taken relative to the state: all but the deltas and the `absolute` ones."""
    kept = dict.fromkeys(patterns_of(absolute), False)
    if kept and not has_state:
        raise MotionPieceError("absolute columns need a state for the others to be relative to")
    chosen = per_column(kept, [rule.name for rule in rules], has_state, "absolute")
    relative = [
        wanted and not rule.kind.from_zero for wanted, rule in zip(chosen, rules, strict=True)
    ]
    if has_state and not any(relative):
        raise MotionPieceError("every column is a delta or absolute, so none needs the state")
    return relative


def patterns_of(option: Any) -> list[Any]:
    """Flags work too: one for all columns, or one for each."""
    if isinstance(option, (bool, np.bool_)):
        return ["*"] if option else []
    patterns = [option] if isinstance(option, (str, Integral)) else list(option)
    if any(isinstance(pattern, (bool, np.bool_)) for pattern in patterns):
        return [column for column, flag in enumerate(patterns) if flag]
    return patterns


def _positive(value: Any, what: str, given: Any, alternative: str = "") -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not 0 < number < math.inf:
        raise MotionPieceError(f"{what} must be a number above 0{alternative}, not {given!r}")
    return number
