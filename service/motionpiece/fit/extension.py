"""Adding robots and merges to a tokenizer, so that each of its ids keeps its meaning."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from motionpiece.cells import CellCodec
from motionpiece.cells.trainer import Merge
from motionpiece.errors import MotionPieceError
from motionpiece.quantize.bases.basis import Counts, SampleChunks
from motionpiece.quantize.kinds import Position
from motionpiece.quantize.rotations import RotationGroup
from motionpiece.quantize.rules import ColumnRule
from motionpiece.tokenizer.model import Model
from motionpiece.tokenizer.robots import ColumnNames, Robot

OWN_NAMES = "give the new robot's columns names of their own, with --robot NAME or columns="


@dataclass(frozen=True)
class Declared:
    """What the options say of each of the data's columns."""

    names: ColumnNames
    rules: list[ColumnRule]
    relative: list[bool]
    rotations: tuple[RotationGroup, ...]


def joined(old: Model, new: Declared, robots: Sequence[Robot]) -> Declared:
    """The old tokenizer's columns as they are, and then those that only the new data has."""
    names, known = old.names.extended(robots), len(old.columns)
    moves = {a: b for r in robots for a, b in zip(new.names.match(r), names.match(r), strict=True)}
    if {*moves.values()} != {column for robot in robots for column in names.match(robot)}:
        raise MotionPieceError(f"named and unnamed columns cannot be told apart; {OWN_NAMES}")
    rules = {n: ColumnRule(c.name, c.tolerance, False, c.kind) for n, c in enumerate(old.columns)}
    relative = {n: column.relative for n, column in enumerate(old.columns)}
    for source, target in moves.items():
        if target >= known:
            rules[target] = replace(new.rules[source], name=names.names[target])
            relative[target] = new.relative[source]
        else:
            _require_same(rules[target], new.rules[source])
            if relative[target] and not new.relative[source]:
                raise MotionPieceError(
                    f"column {rules[target].name} is relative in the vocabulary's tokenizer; "
                    "give the state, with --relative-to or states=, and leave the column relative"
                )
    if any(new.relative) and not any(relative[target] for target in moves.values()):
        raise MotionPieceError(
            "these columns are absolute in the vocabulary's tokenizer, so leave out the state"
        )

    groups = list(old.rotations)
    for group in (group.moved([moves[n] for n in sorted(moves)]) for group in new.rotations):
        if min(group.columns) >= known:
            groups.append(group)
        elif not any(replace(group, reference=g.reference) == g for g in old.rotations):
            name = names.names[min(group.columns)]
            raise MotionPieceError(f"the vocabulary's tokenizer has no such rotation at {name}")
    order = range(len(names.names))
    return Declared(names, [rules[n] for n in order], [relative[n] for n in order], tuple(groups))


def _require_same(old: ColumnRule, asked: ColumnRule) -> None:
    if asked.kind != Position() and asked.described_kind() != old.described_kind():
        problem = f"is of kind {old.kind.name}, not {asked.kind.name}"
    elif not asked.percent and asked.tolerance < old.tolerance:
        problem = f"has a tolerance of {old.tolerance:.4g}, not {asked.tolerance:.4g}"
    else:
        return
    raise MotionPieceError(
        f"column {old.name} {problem}, and its ids must keep their meaning; if this is another "
        f"robot, {OWN_NAMES}"
    )


def on_new_columns(
    known: int, count: Callable[[SampleChunks], Counts], sample: SampleChunks
) -> Counts:
    """Calls `count` as if the columns after the `known` ones were all there is."""
    parts = []
    for used, chunks in sample:
        if places := [place for place, column in enumerate(used) if column >= known]:
            parts.append((tuple(used[p] - known for p in places), chunks.take(places, axis=-1)))
    return count(parts)


class Renumbering:
    """The trainer counts all atoms and then all merges. The result keeps the old ids instead.

    New columns' atoms come after the old columns' in the layout, and after all old tokens in ids.
    """

    def __init__(self, old: Model, atoms: int) -> None:
        known, size = old.codec.atom_ids, old.codec.vocab_size
        # E stays at the end of the layout, and so does the gate of format 2.
        last = 1 + (old.quantizer.has_gate and old.end_token is None)
        self._atoms = [*known[:-last], *range(size, size + atoms - len(known)), *known[-last:]]
        self._ids = self._atoms + sorted({*range(size)} - {*known})
        place = {token: index for index, token in enumerate(self._ids)}
        self.merges: list[Merge] = [
            (place[a], place[b], c) for a, b, c in old.codec.temporal_merges
        ]

    def restored(self, trained: CellCodec) -> CellCodec:
        ids = [*self._ids, *range(len(self._ids), trained.vocab_size)]
        merges = [(ids[a], ids[b], offset) for a, b, offset in trained.temporal_merges]
        return CellCodec(trained.bins, trained.zero, (), trained.lookahead, merges, self._atoms)
