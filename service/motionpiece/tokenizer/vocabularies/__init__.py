"""The pretrained vocabularies. Policies were trained on their ids, so no file here may change.

A file holds merges for format 2's folded layout, and made-up chunks with their tokens.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from importlib import resources

from motionpiece import _native, documents
from motionpiece.cells import CellCodec
from motionpiece.quantize.column import Outline
from motionpiece.quantize.kinds import Position
from motionpiece.tokenizer.formats import version_2, version_3
from motionpiece.tokenizer.formats.version_2 import FOLDED_BASIS
from motionpiece.tokenizer.model import Model
from motionpiece.tokenizer.robots import ColumnNames, Robot

FORMAT, VERSION = "motionpiece_vocabulary", 1
FILES = {"universal": "universal-1.json", "universal-1": "universal-1.json"}
VERSIONS = {"universal": version_3.FOLDED, "universal-1": version_2.FOLDED}
"""By the name that users give. A name with a number always gives the same ids."""

_CHECK_HORIZON, _CHECK_ROBOT = 16, Robot.unnamed(5)


@functools.cache
def load_vocabulary(name: str) -> CellCodec:
    file = resources.files(__name__) / FILES[name]
    with documents.parsing(file.read_bytes(), file, FORMAT, [VERSION]) as stored:
        model = _check_model(stored["merges"])
        model.replay(stored["checks"], file)
    return (
        with_markers(model.codec.temporal_merges) if VERSIONS[name].basis.marks_end else model.codec
    )


def with_markers(stored: Sequence[Sequence[int]]) -> CellCodec:
    """Gives stored merges format 3's ids. The new markers take the place of the last two."""
    model = _check_model(stored)
    codec, gate = model.codec, len(model.codec.atom_ids) - 2
    added = _native.MARKERS - 1

    def moved(token: int) -> int:
        return token + added + (token < gate)

    merges = [(moved(a), moved(b), offset) for a, b, offset in codec.temporal_merges[:-added]]
    slots = version_3.FOLDED.basis.quantizer(model.columns, model.horizon).slots
    return CellCodec(*slots, (), codec.lookahead, merges)


def vocabulary_bytes(merges: Sequence[Sequence[int]]) -> bytes:
    content = {"merges": merges, "checks": _check_model(merges).checks()}
    return documents.to_bytes({"format": FORMAT, "format_version": VERSION, **content})


def _check_model(merges: Sequence[Sequence[int]]) -> Model:
    outlines = [
        Outline(n, Position(), 0.04, -9.0, 9.0, 0.0, False, (0,)) for n in _CHECK_ROBOT.names
    ]
    columns = tuple(FOLDED_BASIS.column(outline, _CHECK_HORIZON) for outline in outlines)
    bins, zero = FOLDED_BASIS.quantizer(columns, _CHECK_HORIZON).slots
    codec = CellCodec(bins, zero, (), FOLDED_BASIS.lookahead, merges)
    return Model(version_2.FOLDED, _CHECK_HORIZON, columns, ColumnNames.of([_CHECK_ROBOT]), codec)
