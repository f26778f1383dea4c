"""The options of a fit. `Tokenizer.fit`, the command and the checkpoint all take them from here."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any

from motionpiece import _native
from motionpiece.cells.arguments import whole
from motionpiece.cells.trainer import Schedule
from motionpiece.errors import MotionPieceError
from motionpiece.quantize import rules
from motionpiece.quantize.chunks import Windowing
from motionpiece.tokenizer.formats import NEWEST_OF_BASIS, Version
from motionpiece.tokenizer.robots import ColumnNames, Robot

DEFAULT_BASIS = "time"


@dataclass(frozen=True)
class Option:
    """How an option appears on the command line."""

    flag: str
    help: str
    highest: int | None = None  # given for an option that is a whole number from 1 up
    metavar: str | None = None  # given for an option about columns, which can be repeated
    choices: tuple[str, ...] = ()


def _option(default: Any, *arguments: Any, **options: Any) -> Any:
    return field(default=default, metadata={"option": Option(*arguments, **options)})


@dataclass(frozen=True)
class FitRequest:
    """What the user asks for. `Tokenizer.fit` describes each option."""

    horizon: int | None = _option(
        None, "--horizon", "Frames in a chunk. [default: one second]", _native.MAX_HORIZON
    )
    tolerance: rules.ToleranceOption = _option(
        rules.DEFAULT_TOLERANCE,
        "--tolerance",
        "The largest error, in the column's unit or as a share of its range. Repeat it for "
        "exceptions, as in --tolerance 1% --tolerance 'gripper*=0.5'. [default: 2%]",
        metavar="[PATTERN=]AMOUNT",
    )
    vocab_size: int = _option(2048, "--vocab-size", "The most ids.", _native.MAX_VOCABULARY)
    stride: int = _option(1, "--stride", "Frames from one chunk to the next.", 2**31 - 1)
    delta: rules.PatternsOption = _option(
        (), "--delta", "Bound these columns' running sum.", metavar="PATTERN"
    )
    angles: rules.AnglesOption = _option(
        (), "--angle", "These columns wrap around, at 2π or at PERIOD.", metavar="PATTERN[=PERIOD]"
    )
    absolute: rules.PatternsOption = _option(
        (), "--absolute", "With --relative-to: leave these as they are.", metavar="PATTERN"
    )
    max_tokens: int | None = _option(
        None,
        "--max-tokens",
        "Scale the tolerances to the tightest at which 99.9% of chunks take at most this many.",
        2**31 - 1,
    )
    basis: str | None = _option(
        None,
        "--basis",
        "cosine says the whole motion first and its detail later, which trains better policies. "
        "time goes frame by frame, so a robot can start on the first frames early. "
        f"[default: {DEFAULT_BASIS}, or that of an interrupted fit]",
        choices=tuple(NEWEST_OF_BASIS),
    )


OPTIONS: dict[str, Option] = {entry.name: entry.metadata["option"] for entry in fields(FitRequest)}


@dataclass(frozen=True)
class FitPlan:
    """A request, checked and resolved against the data's columns."""

    request: FitRequest
    version: Version
    names: ColumnNames
    rules: list[rules.ColumnRule]
    windowing: Windowing
    state_columns: tuple[str, ...]
    schedule: Schedule = field(default_factory=Schedule)

    @classmethod
    def of(
        cls,
        request: FitRequest,
        robots: Iterable[Robot],
        has_state: bool,
        state_columns: tuple[str, ...] = (),
    ) -> FitPlan:
        names = ColumnNames.of(robots)
        resolved = rules.resolve_rules(
            names.names, request.tolerance, request.delta, request.angles
        )
        relative = rules.relative_columns(resolved, has_state, request.absolute)
        numbers: dict[str, Any] = {
            name: whole(name, getattr(request, name), 1, option.highest)
            for name, option in OPTIONS.items()
            if option.highest and (name != "max_tokens" or request.max_tokens is not None)
        }
        kinds = [rule.kind for rule in resolved]
        windowing = Windowing(numbers["horizon"], numbers["stride"], kinds, relative)
        if request.basis is None:
            request = replace(request, basis=DEFAULT_BASIS)
        if request.basis not in OPTIONS["basis"].choices:
            raise MotionPieceError(
                f"basis must be one of {OPTIONS['basis'].choices}, not {request.basis!r}"
            )
        version = NEWEST_OF_BASIS[request.basis]
        return cls(replace(request, **numbers), version, names, resolved, windowing, state_columns)

    @property
    def horizon(self) -> int:
        return self.windowing.horizon

    def described(self) -> dict[str, Any]:
        """As a checkpoint stores it, to tell whether it belongs to this fit."""
        return {
            **{o.flag: getattr(self.request, name) for name, o in OPTIONS.items() if not o.metavar},
            "column": {
                rule.name: {**rule.described(), "relative": relative}
                for rule, relative in zip(self.rules, self.windowing.relative, strict=True)
            },
        }
