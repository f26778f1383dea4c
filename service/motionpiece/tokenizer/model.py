"""What a fit produces, and `tokenizer.json`, the file that holds it."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from motionpiece import _native, documents
from motionpiece.cells import CellCodec
from motionpiece.cells.arguments import whole, wholes
from motionpiece.errors import FormatError, MotionPieceError
from motionpiece.quantize.arrays import Floats
from motionpiece.quantize.column import Column, bounded_error
from motionpiece.quantize.hashing import mix
from motionpiece.quantize.rotations import RotationGroup, in_use, no_rotation
from motionpiece.quantize.rules import MAX_MIXTURE_COLUMNS
from motionpiece.storage import Location
from motionpiece.tokenizer.envelope import Span
from motionpiece.tokenizer.formats import FORMAT, NUMBERS, STORED, VERSION_1, Version
from motionpiece.tokenizer.robots import ColumnNames
from motionpiece.tokenizer.seen import Seen

_CHECK_FRAMES, _CHECK_CHUNKS, _CHECK_VALUES = 24, 3, 3072


@dataclass(frozen=True, eq=False)
class Model:
    version: Version
    horizon: int
    columns: tuple[Column, ...]
    names: ColumnNames
    codec: CellCodec
    state_columns: tuple[str, ...] = ()  # where datasets keep the state of relative columns
    rotations: tuple[RotationGroup, ...] = ()
    fps: float | None = None  # what the training data was resampled to
    envelope: tuple[Span, ...] | None = None  # None for a file of format 1 or 2 that has none
    ancestors: tuple[str, ...] = ()  # fingerprints of the tokenizers whose rows mean the same here
    seen: Seen | None = None
    quantizer: _native.Quantizer = field(init=False)
    native: _native.ActionCodec = field(init=False)

    def __post_init__(self) -> None:
        quantizer = self.version.basis.quantizer(self.columns, self.horizon)
        object.__setattr__(self, "quantizer", quantizer)
        groups = [group.to_native() for group in self.rotations]
        object.__setattr__(
            self, "native", _native.ActionCodec(quantizer, self.codec.native, self.spans, groups)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        given = self.horizon, self.columns, self.names, self.codec, self.state_columns
        later = self.rotations, self.fps, self.envelope, self.ancestors, self.seen
        return Model, (self.version, *given, *later)

    @property
    def end_token(self) -> int | None:
        return _native.END_TOKEN if self.version.basis.marks_end else None

    @cached_property
    def spans(self) -> tuple[Span, ...]:
        """The envelope, or an estimate of it if the file has none."""
        if self.envelope is not None:
            return self.envelope
        return tuple(
            self.quantizer.estimate_span(index, c.delta or c.relative, c.kind.grouped)
            for index, c in enumerate(self.columns)
        )

    @cached_property
    def fingerprint(self) -> str:
        return documents.digest(self.content())

    def error(
        self, used: Sequence[int], chunks: ArrayLike, decoded: ArrayLike
    ) -> NDArray[np.float64]:
        """What the tolerance bounds, for each value of (..., frames, columns in use)."""
        errors = bounded_error([self.columns[index] for index in used], chunks, decoded)
        for group, places in in_use(self.rotations, used):
            first, second = np.broadcast_arrays(chunks, decoded)
            errors[..., places] = group.errors(first[..., places], second[..., places])
        return errors

    def problem_with(self, frame: Floats, used: Sequence[int], place: int) -> str:
        """Why a frame's value at this place could not be encoded."""
        for group, places in in_use(self.rotations, used):
            if place in places:
                return no_rotation(
                    group, [self.names.names[n] for n in group.columns], frame[places]
                )
        column, value = self.columns[used[place]], frame[place]
        problem = f"column {column.name} is {value:.6g}"
        if not np.isfinite(value):
            return problem
        if self.quantizer.has_gate:
            return f"{problem}, beyond the limit of 1e148"
        reach = f"{column.lowest:.6g} to {column.highest:.6g}"
        return f"{problem}, beyond its reach of {reach}; a new fit has no such limit"

    def content(self) -> documents.Document:
        """All that affects tokens."""
        available = {
            "format": FORMAT,
            "format_version": self.version.number,
            "horizon": self.horizon,
            "columns": [column.to_json() for column in self.columns],
            "unnamed_robots": self.names.unnamed,
            "one_layout": self.names.one_layout,
            "state_columns": self.state_columns,
            "lookahead": self.codec.lookahead,
            "merges": self.codec.temporal_merges,
            "layout": self.version.layout,
            "rotations": [group.to_json() for group in self.rotations],
            "fps": self.fps,
            "atom_ids": _runs(self.codec.atom_ids),
            "envelope": self.envelope,
            "ancestors": self.ancestors,
        }
        # A file of format 1 keeps its fingerprint.
        plain = self.fps is None and self.codec.atoms_come_first
        if (self.version.number, self.version.layout) == (2, "time") and plain:
            return VERSION_1.content({**available, "format_version": VERSION_1.number})
        return self.version.content(available)

    def to_bytes(self) -> bytes:
        return self._bytes

    @cached_property
    def _bytes(self) -> bytes:
        """One object, so that a pickle of many streams holds it once."""
        document = {**self.content(), "fingerprint": self.fingerprint, "checks": self.checks()}
        if self.envelope is not None:
            document["envelope"] = self.envelope  # Formats 1 and 2 leave it out of the fingerprint.
        if self.seen is not None:
            document["episodes"] = self.seen.to_json()
        return documents.to_bytes(document)

    @property
    def column_names(self) -> tuple[str, ...]:
        return self.names.names

    @classmethod
    def load(cls, where: str | os.PathLike[str] | Location) -> Model:
        location = Location.of(where)
        return cls.from_bytes(location.read_bytes(documents.MAX_BYTES), location)

    @classmethod
    def from_bytes(cls, data: bytes, source: object) -> Model:
        with documents.parsing(data, source, FORMAT, NUMBERS) as stored:
            if stored["format_version"] == VERSION_1.number:
                stored.update(format_version=2, layout="time", rotations=[], fps=None, atom_ids=[])
            version = STORED[stored["format_version"], stored["layout"]]
            whole("the number of columns", len(stored["columns"]), 1, MAX_MIXTURE_COLUMNS)
            whole("the number of merges", len(stored["merges"]), 0, _native.MAX_VOCABULARY)
            whole("the number of checks", len(stored["checks"]), 1, 4 * _CHECK_CHUNKS)
            horizon = whole("horizon", stored["horizon"], 1, _native.MAX_HORIZON)
            columns = tuple(map(version.read_column, stored["columns"]))
            names = tuple(column.name for column in columns)
            unnamed = tuple(tuple(wholes("a robot", robot)) for robot in stored["unnamed_robots"])
            if len(set(names)) != len(names):
                raise ValueError("two columns have one name")
            quantizer = version.basis.quantizer(columns, horizon)
            for robot in unnamed:
                quantizer.active_slots(robot)
            (bins, zero), atom_ids = quantizer.slots, _ids(stored["atom_ids"])
            envelope = stored["envelope"] if version.basis.marks_end else stored.get("envelope")
            model = cls(
                version,
                horizon,
                columns,
                ColumnNames(names, unnamed, bool(stored["one_layout"])),
                CellCodec(bins, zero, (), stored["lookahead"], stored["merges"], atom_ids),
                tuple(map(str, stored["state_columns"])),
                _checked_rotations(stored["rotations"], columns),
                checked_rate(stored["fps"]),
                None if envelope is None else tuple((float(a), float(b)) for a, b in envelope),
                tuple(map(str, stored.get("ancestors", ()))),
                Seen.from_json(stored["episodes"]) if "episodes" in stored else None,
            )
            if model.fingerprint != stored["fingerprint"]:
                raise ValueError("its content does not match its fingerprint")
            model.replay(stored["checks"], source)
            return model

    def checks(self) -> list[documents.Document]:
        return [{"chunk": chunk, "tokens": self._tokens(chunk)} for chunk in self._check_chunks()]

    def replay(self, checks: Sequence[documents.Document], source: object) -> None:
        if any(self._tokens(check["chunk"]) != check["tokens"] for check in checks):
            raise FormatError(
                f"{source} is damaged, or this build tokenizes differently from the one that "
                "wrote it: its sample chunks give other tokens"
            )

    def _tokens(self, chunk: list[list[float]]) -> list[int]:
        return self.native.encode(np.array([chunk], float), range(len(self.columns)), 1)[0]

    def _check_chunks(self) -> list[list[list[float]]]:
        """Made-up motion, slow to fast. Real chunks would put a user's data in the file."""
        frames = min(self.horizon, _CHECK_FRAMES, -(-_CHECK_VALUES // len(self.columns)))
        shape = (_CHECK_CHUNKS, frames, len(self.columns))
        noise = (mix(np.arange(np.prod(shape), dtype=np.uint64)) % np.uint64(9)).astype(
            np.int64
        ) - 4
        pace = 6 ** np.arange(_CHECK_CHUNKS)[:, None, None]
        sixteenths = noise.reshape(shape).cumsum(axis=1).cumsum(axis=1) * pace
        median, tolerance, lowest, highest = np.array(
            [
                (0 if c.kind.grouped else c.median, c.tolerance, c.lowest, c.highest)
                for c in self.columns
            ]
        ).T
        chunks = np.clip(median + sixteenths / 16 * tolerance, lowest, highest)
        for group in self.rotations:
            own = chunks.take(group.columns, axis=-1)
            chunks[..., group.columns] = group.to_native().from_signals(own)
        return list(chunks.tolist())


def head_reach(version: Version, codec: CellCodec) -> int:
    """Of the head's alphabet, which in format 3 follows the markers in the first slot."""
    return (codec.bins[0] - 1 - _native.MARKERS) // 2 if version.basis.marks_end else 0


def checked_rate(fps: Any) -> float | None:
    if fps is not None and not (isinstance(fps, Real) and 0 < float(fps) < math.inf):
        raise MotionPieceError(f"fps must be a number above 0, not {fps!r:.20}")
    return None if fps is None else float(fps)


def _checked_rotations(stored: Any, columns: Sequence[Column]) -> tuple[RotationGroup, ...]:
    groups = tuple(map(RotationGroup.from_json, stored))
    wanted = [pair for group in groups for pair in zip(group.columns, group.kinds(), strict=True)]
    found = [(index, column.kind) for index, column in enumerate(columns) if column.kind.grouped]
    if sorted(wanted, key=lambda pair: pair[0]) != found:
        raise ValueError("its rotations and their columns disagree")
    return groups


def _runs(ids: Sequence[int]) -> list[tuple[int, int]]:
    """As (first, end) ranges."""
    runs = np.split(np.array(ids), np.flatnonzero(np.diff(ids) != 1) + 1)
    return [(int(run[0]), int(run[-1]) + 1) for run in runs]


def _ids(runs: Sequence[Sequence[int]]) -> list[int]:
    ranges = [range(first, end) for first, end in runs]
    whole("the number of atoms", sum(map(len, ranges)), 0, _native.MAX_VOCABULARY)
    return [token for run in ranges for token in run]
