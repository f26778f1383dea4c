"""What each token of a row does, in words. docs/algorithm.md says what the tiers hold."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

import numpy as np

from motionpiece import _native
from motionpiece.cells.arguments import flatten_rows, id_array
from motionpiece.errors import MotionPieceError
from motionpiece.quantize.bases.cosine.column import COSINE, CosineColumn
from motionpiece.quantize.bases.cosine.folded import FoldedBasis
from motionpiece.quantize.bases.time.column import LINES
from motionpiece.quantize.column import Column
from motionpiece.shell import printable
from motionpiece.tokenizer.model import Model
from motionpiece.tokenizer.signals import SIGNAL_PER_DEGREE, signal_names
from motionpiece.tokenizer.stream import Stream

_MOST_SHAPES = 128
_BOUND = 2  # in grid steps: the unit of a correction, and of a jump on shared lanes

Place = tuple[int, int]  # a column, and a tier


class Explanation(list[str]):
    """A line for each token. It prints and displays as those lines."""

    def __repr__(self) -> str:
        return "\n".join(self)


class _Slot(NamedTuple):
    lane: int
    unit: int  # of its digit; 0 for a level, or on shared lanes for the flag


@dataclass
class _Said:
    """What one token, or a whole row, states."""

    levels: dict[Place, int] = field(default_factory=dict)
    numbers: Counter[Place] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)


def explain(model: Model, used: Sequence[int], ids: Any) -> Explanation:
    row = id_array("ids", ids.tolist() if hasattr(ids, "tolist") else ids)
    if row.ndim != 1:
        raise MotionPieceError(f"explain takes one row of ids, not an array of shape {row.shape}")
    tokens = row.tolist()
    said = list(_Reader(model, used).read(tokens))
    wording = _Wording(model, used, said)
    lines = (
        "; ".join([*wording.of(one), *one.notes]) or "says nothing of these columns" for one in said
    )
    width = len(str(model.codec.vocab_size))
    return Explanation(
        printable(f"{n:>{width}}  {line}") for n, line in zip(tokens, lines, strict=True)
    )


class _Reader:
    """Places each token on the first open frame of the codec, as the decoder does."""

    def __init__(self, model: Model, used: Sequence[int]) -> None:
        self._model, self._used = model, used
        self._slots = dict(enumerate(_slots(model), model.version.basis.marks_end))
        rules = Stream(model, used, None, None).rules()
        self._zero, self._gate, self._head = model.codec.zero, rules.gate, list(rules.head)
        self._closed: set[int] = set()
        self._open = 0
        basis = model.version.basis
        # The columns that write on each frame of a tier, by lane.
        self._turns: list[Sequence[int]] = [range(len(model.columns))]
        if isinstance(basis, FoldedBasis):
            speaking = sorted(index for index in used if not model.columns[index].kind.silent)
            lanes = math.ceil(len(speaking) / math.ceil(len(speaking) / basis.lanes))
            self._turns = [speaking[n : n + lanes] for n in range(0, len(speaking), lanes)]

    def read(self, tokens: Sequence[int]) -> Iterator[_Said]:
        model, size = self._model, self._model.codec.vocab_size
        end = size if model.end_token is None else model.end_token
        _, reports = model.native.decode(*flatten_rows([tokens]), self._used, np.zeros(1, bool), 1)
        rejection, legal = reports[0, :2].tolist()
        seal, stopped = len(tokens), ""
        if model.end_token and not rejection and _native.GATE_TOKEN in tokens[:legal]:
            seal = legal - 1 - tokens[legal - 1 :: -1].index(_native.GATE_TOKEN)
        for position, token in enumerate(tokens):
            if stopped:
                yield _Said(notes=[f"is ignored, since it follows {stopped}"])
            elif token == end and (position < legal or end == size):
                stopped = "the end token"
                yield _Said(notes=["ends the row"])
            elif position >= seal:
                yield _Said(notes=["is part of the seal: the chunk lies outside the envelope"])
            elif not 0 <= token < size:
                stopped = "an illegal token"
                yield _Said(notes=["is not in the vocabulary"])
            else:
                in_head = self._head and token != self._gate
                said = self._place_in_head(token) if in_head else self._place(token)
                if position == legal:
                    stopped = "an illegal token"
                    said.notes.append(f"is illegal here ({_native.describe_rejection(rejection)})")
                yield said

    def _place_in_head(self, token: int) -> _Said:
        said, (index, shape, first, last, _) = _Said(), self._head.pop(0)
        column = self._model.columns[index]
        if first <= token <= last and column.states_level:
            said.levels[index, 0] = token - first
        elif first <= token <= last:
            said.numbers[index, shape] = (
                token - _native.MARKERS - column.head_reach
            ) * column.head[shape]
        return said

    def _own_tier(self, index: int, tier: int) -> int:
        """A column's tiers that the head has told come last in the codec."""
        tiers = self._model.horizon * (1 + (self._model.version.basis.name != "time"))
        return tier if tier >= tiers else (tier + self._model.quantizer.head_shift(index)) % tiers

    def _place(self, token: int) -> _Said:
        said, first = _Said(), self._open
        for offset, slot, cell in self._model.codec.spell(token):
            tier, turn = divmod(first + offset, len(self._turns))
            if slot == len(self._zero):
                self._closed.add(first + offset)
            elif (own := self._slots.get(slot)) is None:
                if token == self._gate:
                    said.notes.append("opens the gate: the row has values beyond reach")
            elif own.lane < len(self._turns[turn]):
                index = self._turns[turn][own.lane]
                place = index, self._own_tier(index, tier)
                if unit := own.unit:
                    said.numbers[place] += (cell - self._zero[slot]) * unit
                else:
                    said.levels[place] = cell - (self._zero[slot] == 0)
        while self._open in self._closed:
            self._open += 1
        before, after = first // len(self._turns), self._open // len(self._turns)
        if after > before:
            noun = "frame" if self._model.version.basis.name == "time" else "tier"
            said.notes.append(f"moves on to {noun} {after}")
        elif self._open > first:
            said.notes.append("moves on to the next group of columns")
        return said


def _slots(model: Model) -> Iterator[_Slot]:
    """The codec's slots in order, without the markers. `native/quantize/slots.h` lays them out."""
    basis = model.version.basis
    lanes = [(column.states_level, column.bases) for column in model.columns]
    if isinstance(basis, FoldedBasis):
        lanes = [(True, basis.bases)] * basis.lanes
    for lane, (has_level, bases) in enumerate(lanes):
        units = [math.prod(bases[:place]) for place in range(len(bases))]
        for unit in [0] * has_level + (units if basis.name == "time" else units[::-1]):
            yield _Slot(lane, unit)


class _Wording:
    """Some atoms can only be put in words with others of the row, such as the frame of a jump."""

    def __init__(self, model: Model, used: Sequence[int], tokens: Sequence[_Said]) -> None:
        self._model, self._horizon, self._row = model, model.horizon, _Said()
        self._names = {**dict(enumerate(model.names.names)), **signal_names(model, used)}
        for said in tokens:
            self._row.levels.update(said.levels)
            self._row.numbers.update(said.numbers)

    def of(self, said: _Said) -> Iterator[str]:
        for place in sorted({*said.levels, *said.numbers}, key=lambda place: place[::-1]):
            name = self._names[place[0]]
            name = f"({name})" if self._model.columns[place[0]].kind.grouped else name
            if place in said.levels:
                yield f"{name} {self._level(*place, said.levels[place])}"
            if place in said.numbers:
                yield f"{name} {self._number(*place, said.numbers[place])}"

    def _level(self, index: int, tier: int, level: int) -> str:
        column, layout = self._model.columns[index], self._model.version.layout
        if layout == "folded":
            return "has jumps, which those shapes include" if column.head else "is written in jumps"
        point = column.levels[level]
        if column.scheme == COSINE:
            mean = column.origin + point * cast(CosineColumn, column).level_unit(self._horizon)
            return f"has a mean of {mean / _scale(column):.4g}"
        value = point if column.kind.exact else column.origin + point * column.step
        frame = self._jump_frame(index, tier)
        if layout == "time":  # where earlier moves outlast a change of level
            frame, value = tier, value + self._summed(index, tier) * column.step
        value /= _scale(column)
        return f"goes to {value:.4g} on frame {frame}" if tier else f"starts at {value:.4g}"

    def _number(self, index: int, tier: int, number: int) -> str:
        column, layout = self._model.columns[index], self._model.version.layout
        size = number * column.step / _scale(column)
        if layout == "time" and tier < self._horizon:
            return _in_time(column, tier, size)
        if layout == "time" or tier >= 2 * self._horizon:
            return f"gets a part of a value beyond reach on frame {tier % self._horizon}"
        flagged = (index, self._model.quantizer.head_shift(index)) in self._row.levels
        if layout == "folded" and (flagged or column.kind.exact):
            frames = self._jump_frames(index)
            if tier in frames and column.kind.exact:
                return f"goes to {self._coded(index, frames[tier]):.4g} on frame {frames[tier]}"
            if tier in frames:
                return f"jumps by {_BOUND * size:+.3g} on frame {frames[tier]}"
            if tier - 1 in frames:
                return f"has its jump on frame {frames[tier - 1]}"
        if column.scheme == COSINE:
            return self._in_shapes(cast(CosineColumn, column), tier, size)
        if tier % 2:
            return f"has its jump on frame {self._jump_frame(index, tier)}"
        return f"moves by {size:+.3g} on frame {self._jump_frame(index, tier - 1) if tier else 0}"

    def _in_shapes(self, column: CosineColumn, tier: int, size: float) -> str:
        frames, shapes = self._horizon, min(self._horizon, _MOST_SHAPES)
        if tier >= shapes:
            return f"is corrected by {_BOUND * size:+.3g} on frame {tier - shapes}"
        size *= column.rounding.unit
        halves = tier + column.delta - 1  # of a sine wave; the ramp has none
        if halves < 0:
            origin = " from its median" if not column.states_level else ""
            return f"has its mean moved by {size / math.sqrt(frames):+.3g}{origin}"
        if halves:
            cycles = f"{halves / 2:g} cycle{'s' * (halves != 2)}"
            return f"gets a wave of {cycles}, {size / math.sqrt(frames):+.3g} RMS"
        if column.delta:
            rise = frames / math.sqrt(frames * (frames + 1) * (2 * frames + 1) / 6)
        else:
            rise = (frames - 1) / math.sqrt(frames * (frames**2 - 1) / 12)
        return f"ramps by {size * rise:+.3g} over the chunk"

    def _jump_frame(self, index: int, tier: int) -> int:
        return self._horizon // 2 + self._row.numbers[index, tier]

    def _jump_frames(self, index: int) -> dict[int, int]:
        """On shared lanes: the frame of each tier that holds the size of a jump."""
        column, frames = self._model.columns[index], self._horizon
        found = {0: 0} if column.kind.exact else {}
        if not column.head_reach:
            return found | {tier: tier for tier in range(1, frames)}
        tiers = range(max(len(column.head), 1), 2 * frames - 1, 2)
        return found | {tier: self._jump_frame(index, tier + 1) for tier in tiers}

    def _summed(self, index: int, tiers: int) -> int:
        return sum(self._row.numbers[index, tier] for tier in range(tiers))

    def _coded(self, index: int, frame: int) -> float:
        """A discrete column's value on shared lanes, where numbers count through its levels."""
        column = self._model.columns[index]
        so_far = (tier for tier, own in self._jump_frames(index).items() if own <= frame)
        code = sum(self._row.numbers[index, tier] for tier in so_far)
        code += column.levels.index(column.median)
        if 0 <= code < len(column.levels):
            return column.levels[code]
        return column.median + _BOUND * column.step * (code - len(column.levels) * (code > 0))


def _in_time(column: Column, frame: int, size: float) -> str:
    if column.scheme == LINES and (frame or column.delta):
        return f"changes speed by {size:+.3g} a frame on frame {frame}"
    return f"moves by {size:+.3g} on frame {frame}"


def _scale(column: Column) -> float:
    """A rotation's signals are told in degrees."""
    return SIGNAL_PER_DEGREE if column.kind.grouped else 1.0
