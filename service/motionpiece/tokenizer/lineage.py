"""Telling whether a tokenizer extends another, of which only the fingerprint is known.

Format 3 lists its ancestors. For formats 1 and 2 it must be worked out.
Extending only appends columns, atoms and merges. So an ancestor is this tokenizer cut short, and a
cut whose fingerprint matches proves that each of the ancestor's ids means the same here.
"""

from __future__ import annotations

import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence

from motionpiece import documents
from motionpiece.cells import CellCodec
from motionpiece.tokenizer.formats import VERSION_1
from motionpiece.tokenizer.model import Model, _runs

_MERGES = '"merges": ['


def descends_from(
    model: Model, fingerprint: str, state_columns: Iterable[tuple[str, ...]] = ()
) -> bool:
    """True for the model's own fingerprint too.

    An extension may forget where datasets keep the state; `state_columns` says what it might be.
    """
    if fingerprint == model.fingerprint or model.version.basis.marks_end:
        return fingerprint in (model.fingerprint, *model.ancestors)
    content = model.content()
    states = {model.state_columns, (), *state_columns}
    merges = [json.dumps(merge) for merge in content["merges"]]
    return any(fingerprint in _fingerprints(cut, merges) for cut in _cuts(model, states))


def _cuts(model: Model, states: set[tuple[str, ...]]) -> Iterator[documents.Document]:
    """What an ancestor's content may have been, apart from its merges."""
    content, atoms, total = model.content(), model.codec.atom_ids, len(model.columns)
    last = 1 + model.quantizer.has_gate  # These atoms stay at the end.
    for count in range(total, total - 1 if model.names.one_layout else 0, -1):
        slots = model.version.basis.quantizer(model.columns[:count], model.horizon).slots
        own = CellCodec(*slots, (), model.codec.lookahead, []).vocab_size
        runs = _runs([*atoms[: own - last], *atoms[-last:]])
        robots = [robot for robot in model.names.unnamed if max(robot) < count]
        layouts: list[tuple[bool, list[tuple[int, ...]]]]
        layouts = [(False, robots), (True, []), (True, [tuple(range(count))])]
        for (one_layout, unnamed), state in itertools.product(layouts, states):
            cut = {
                **content,
                "columns": content["columns"][:count],
                "unnamed_robots": unnamed,
                "one_layout": one_layout,
                "state_columns": state,
                "merges": [],
            }
            if model.version.layout == "time":
                yield VERSION_1.content({**cut, "format_version": VERSION_1.number})
            if "atom_ids" in cut:
                rotations = [g.to_json() for g in model.rotations if max(g.columns) < count]
                yield {**cut, "atom_ids": runs, "rotations": rotations}


def _fingerprints(cut: documents.Document, merges: Sequence[str]) -> Iterator[str]:
    """`documents.digest` with no merge, with the first, and so on, hashing each merge once."""
    before, _, after = json.dumps(cut, sort_keys=True).partition(_MERGES)
    so_far, ending = hashlib.sha256((before + _MERGES).encode()), after.encode()
    for number, merge in enumerate(["", *merges]):
        so_far.update((f", {merge}" if number > 1 else merge).encode())
        whole = so_far.copy()
        whole.update(ending)
        yield whole.hexdigest()
