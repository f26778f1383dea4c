"""The options of a fit. `Tokenizer.fit`, the command and the checkpoint all take them from here."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from motionpiece import _native
from motionpiece.cells import CellCodec
from motionpiece.cells.arguments import whole
from motionpiece.errors import MotionPieceError, MotionPieceWarning
from motionpiece.fit.extension import Declared, joined
from motionpiece.quantize import rules
from motionpiece.quantize.chunks import Windowing
from motionpiece.quantize.column import Column
from motionpiece.quantize.rotations import SYNTAX
from motionpiece.storage import Location
from motionpiece.tokenizer import vocabularies
from motionpiece.tokenizer.formats import BASES, FOLDED, Version
from motionpiece.tokenizer.model import Model, checked_rate
from motionpiece.tokenizer.robots import ColumnNames, Robot

DEFAULT_BASIS, DEFAULT_HORIZON, DEFAULT_MAX_CHUNKS = "cosine", 30, 2**20
_MOST_COLUMNS_APART, _FEWEST_IDS_TO_SHARE = 16, 1024


@dataclass(frozen=True)
class Option:
    """How an option appears on the command line."""

    flag: str
    help: str
    highest: int | None = None  # given for an option that is a whole number from 1 up
    metavar: str | None = None  # given for an option about columns, which can be repeated
    choices: tuple[str, ...] = ()
    type: Any = None  # of any other option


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
        f"[default: {DEFAULT_BASIS}, or that of --vocabulary]",
        choices=tuple(BASES),
    )
    rotations: rules.RotationsOption = _option(
        (),
        "--rotation",
        "These columns are one rotation, kept within DEGREES [default: 1]. KIND is wxyz, xyzw, "
        "rotvec, 6d, matrix or euler-xyz and the like, as in --rotation 'wxyz:qw,qx,qy,qz=0.5'.",
        metavar=SYNTAX,
    )
    vocabulary: Any = _option(
        None,
        "--vocabulary",
        "'universal' takes the pretrained merges and learns none. A tokenizer's file is extended "
        "to --vocab-size, and each of its ids keeps its meaning.",
        type=str,
    )
    fps: float | None = _option(None, "--fps", "Resample every dataset to this rate.", type=float)
    plain: rules.PatternsOption = _option(
        (),
        "--plain",
        "These columns are plain numbers, whatever the dataset states or their values suggest.",
        metavar="PATTERN",
    )
    max_chunks: int = _option(
        DEFAULT_MAX_CHUNKS,
        "--max-chunks",
        "Of more chunks than this, draw about this many to learn the merges from.",
        2**53,
    )

    def inheriting(self) -> FitRequest:
        """With the tokenizer to extend loaded, and the options that it settles filled in."""
        old = self.vocabulary
        checked_rate(self.fps)
        if old is None or (isinstance(old, str) and old in vocabularies.FILES):
            return self
        if not isinstance(old, (Model, str, os.PathLike, Location)):
            raise MotionPieceError(
                f'vocabulary is "universal", a tokenizer or its file, not {old!r:.40}'
            )
        old = old if isinstance(old, Model) else Model.load(old)
        settled: dict[str, Any] = {
            "horizon": old.horizon,
            "basis": old.version.basis.name,
            "fps": old.fps,
        }
        for name, value in settled.items():
            if getattr(self, name) not in (None, value) and value is not None:
                raise MotionPieceError(
                    f"{name} is {value} in the vocabulary's tokenizer, not {getattr(self, name)}"
                )
        if self.max_tokens is not None:
            raise MotionPieceError("max_tokens would change the vocabulary's tolerances")
        return replace(self, vocabulary=old, **{**settled, "fps": old.fps or self.fps})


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
    by_count: frozenset[int]  # the columns of robots that have no names

    @classmethod
    def of(
        cls,
        request: FitRequest,
        robots: Iterable[Robot],
        has_state: bool,
        state_columns: tuple[str, ...] = (),
    ) -> FitPlan:
        """`request` has been through `inheriting`."""
        robots = list(dict.fromkeys(robots))
        for robot in robots:
            whole("the number of a robot's columns", len(robot.names), 1, rules.MAX_COLUMNS)
        declared = declared_by(request, robots, has_state)
        if isinstance(old := request.vocabulary, Model):
            declared = joined(old, declared, robots)
            # Where robots keep their state in different columns, each job must be told again.
            agree = declared.names == old.names or state_columns == old.state_columns
            state_columns = old.state_columns if agree else ()
        request, version = _checked(request), _version(request, declared, robots)
        kinds = [rule.kind for rule in declared.rules]
        return cls(
            replace(request, basis=version.basis.name),
            version,
            declared.names,
            declared.rules,
            Windowing(
                request.horizon or DEFAULT_HORIZON,
                request.stride,
                kinds,
                declared.relative,
                declared.rotations,
            ),
            state_columns,
            by_count=frozenset(n for r in robots if not r.named for n in declared.names.match(r)),
        )

    def at_stride(self, stride: int) -> FitPlan:
        request = replace(self.request, stride=stride)
        return replace(self, request=request, windowing=replace(self.windowing, stride=stride))

    def drawing(self, max_chunks: int) -> FitPlan:
        return replace(self, request=replace(self.request, max_chunks=max_chunks))

    @property
    def horizon(self) -> int:
        return self.windowing.horizon

    @property
    def old(self) -> Model | None:
        """The tokenizer that the fit extends."""
        return self.request.vocabulary if isinstance(self.request.vocabulary, Model) else None

    @property
    def known(self) -> Sequence[Column]:
        """The columns of that tokenizer."""
        return self.old.columns if self.old else ()

    @property
    def pretrained(self) -> CellCodec | None:
        """The merges that the fit takes as they are."""
        name = self.request.vocabulary
        return vocabularies.load_vocabulary(name).codec if isinstance(name, str) else None

    def described(self) -> dict[str, Any]:
        """As a checkpoint stores it, to tell whether it belongs to this fit."""
        return {
            "format": self.version.number,
            **{
                o.flag: getattr(self.request, n)
                for n, o in OPTIONS.items()
                if o.highest or o.choices
            },
            "--vocabulary": self.old.fingerprint if self.old else self.request.vocabulary,
            "--fps": self.request.fps,
            "--rotation": [group.to_json() for group in self.windowing.rotations],
            "column": {
                rule.name: {**rule.described(), "relative": relative}
                for rule, relative in zip(self.rules, self.windowing.relative, strict=True)
            },
        }


def _checked(request: FitRequest) -> FitRequest:
    """With its numbers as plain ones, which suit each other and the vocabulary."""
    if request.horizon is None:
        request = replace(request, horizon=DEFAULT_HORIZON)
    numbers: dict[str, Any] = {
        name: whole(name, getattr(request, name), 1, option.highest)
        for name, option in OPTIONS.items()
        if option.highest and (name != "max_tokens" or request.max_tokens is not None)
    }
    request, old = replace(request, fps=checked_rate(request.fps), **numbers), request.vocabulary
    if old is None:
        return request
    given = (old if isinstance(old, Model) else vocabularies.load_vocabulary(old)).codec
    if request.vocab_size < given.vocab_size:
        raise MotionPieceError(
            f"the vocabulary has {given.vocab_size} ids, so vocab_size cannot be "
            f"{request.vocab_size}"
        )
    if isinstance(old, Model) and request.fps != old.fps:
        message = (
            "the vocabulary's tokenizer has no rate, and the new one resamples its old datasets "
            f"too; a trained policy stays right only if those ran at {request.fps:g} Hz"
        )
        warnings.warn(message, MotionPieceWarning, stacklevel=3)
    return request


def declared_by(request: FitRequest, robots: Iterable[Robot], has_state: bool) -> Declared:
    names = ColumnNames.of(robots)
    plain = rules.resolve_rules(names.names, request.tolerance, request.delta, request.angles)
    relative = rules.relative_columns(plain, has_state, request.absolute)
    resolved, groups = rules.resolve_rotations(plain, relative, request.rotations)
    for pattern in request.tolerance if isinstance(request.tolerance, Mapping) else ():
        if pattern != "*" and all(
            resolved[n].kind.grouped for n in rules.matching(pattern, names.names)
        ):
            raise MotionPieceError(
                f"{pattern} names a rotation, whose tolerance is given with it, in degrees"
            )
    return Declared(names, resolved, relative, groups)


def _version(request: FitRequest, declared: Declared, robots: Sequence[Robot]) -> Version:
    if request.basis not in (None, *BASES):
        raise MotionPieceError(f"basis must be one of {list(BASES)}, not {request.basis!r}")
    universal, many = isinstance(request.vocabulary, str), len(declared.rules) > rules.MAX_COLUMNS
    if request.basis == "time" and (universal or declared.rotations):
        what = "the universal vocabulary needs" if universal else "rotations need"
        raise MotionPieceError(f"{what} the cosine basis, not the time basis")
    if isinstance(request.vocabulary, Model):
        version = request.vocabulary.version
    elif universal:
        version = vocabularies.load_vocabulary(request.vocabulary).version
    else:
        # Columns that share lanes share their atoms and merges, which shortens such robots' rows.
        widest = max(len(robot.names) for robot in robots)
        crowded = widest < len(declared.rules) or widest > _MOST_COLUMNS_APART
        shares = many or (crowded and request.vocab_size >= _FEWEST_IDS_TO_SHARE)
        version = (
            FOLDED if shares and request.basis != "time" else BASES[request.basis or DEFAULT_BASIS]
        )
    if many and version.layout != FOLDED.layout:
        raise MotionPieceError(
            f"these robots have {len(declared.rules)} columns in all; only a new fit in the cosine "
            f"basis, or one on the universal vocabulary, takes more than {rules.MAX_COLUMNS}"
        )
    return version
