"""The pretrained vocabularies. Policies were trained on their ids, so no file here may change.

A file holds merges for format 2's folded layout, and made-up chunks with their tokens.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from importlib import resources

from motionpiece import documents
from motionpiece.cells import CellCodec
from motionpiece.quantize.column import Outline
from motionpiece.quantize.kinds import Position
from motionpiece.tokenizer.formats.version_2 import FOLDED, FOLDED_BASIS
from motionpiece.tokenizer.model import Model
from motionpiece.tokenizer.robots import ColumnNames, Robot

FORMAT, VERSION = "motionpiece_vocabulary", 1
FILES = {"universal": "universal-1.json", "universal-1": "universal-1.json"}
"""By the name that users give. A better vocabulary would get a new name and leave these."""

_CHECK_HORIZON, _CHECK_ROBOT = 16, Robot.unnamed(5)


@functools.cache
def load_vocabulary(name: str) -> CellCodec:
    file = resources.files(__name__) / FILES[name]
    with documents.parsing(file.read_bytes(), file, FORMAT, [VERSION]) as stored:
        model = _check_model(stored["merges"])
        model.replay(stored["checks"], file)
        return model.codec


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
    return Model(FOLDED, _CHECK_HORIZON, columns, ColumnNames.of([_CHECK_ROBOT]), codec)
