"""The pretrained vocabularies. Policies were trained on their ids, so no file here may change.

A file holds merges for a folded layout, and made-up chunks with their tokens.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from importlib import resources

from motionpiece import documents
from motionpiece.cells import CellCodec
from motionpiece.quantize.column import Outline
from motionpiece.quantize.kinds import Position
from motionpiece.tokenizer.formats import version_2, version_3
from motionpiece.tokenizer.formats.version_2 import FOLDED_BASIS
from motionpiece.tokenizer.model import Model
from motionpiece.tokenizer.robots import ColumnNames, Robot

FORMAT = "motionpiece_vocabulary"
FILES = {
    "universal": "universal-2.json",
    **{f"universal-{n}": f"universal-{n}.json" for n in (1, 2)},
}
"""By the name that users give. A name with a number always gives the same ids."""

NEWEST, HEAD_REACH = 2, 159
_LAYOUTS = {1: (version_2.FOLDED, 0), NEWEST: (version_3.FOLDED, HEAD_REACH)}  # by file version
_CHECK_HORIZON, _CHECK_ROBOT = 16, Robot.unnamed(5)


@functools.cache
def load_vocabulary(name: str) -> Model:
    """Returns a small tokenizer that has the vocabulary's format and codec."""
    file = resources.files(__name__) / FILES[name]
    with documents.parsing(file.read_bytes(), file, FORMAT, list(_LAYOUTS)) as stored:
        model = check_model(stored["merges"], stored["format_version"])
        model.replay(stored["checks"], file)
    return model


def vocabulary_bytes(merges: Sequence[Sequence[int]]) -> bytes:
    content = {"merges": merges, "checks": check_model(merges).checks()}
    return documents.to_bytes({"format": FORMAT, "format_version": NEWEST, **content})


def check_model(merges: Sequence[Sequence[int]], file_version: int = NEWEST) -> Model:
    version, reach = _LAYOUTS[file_version]
    outlines = (
        Outline(n, Position(), 0.04, -9.0, 9.0, 0.0, False, (0,)) for n in _CHECK_ROBOT.names
    )
    columns = tuple(
        replace(
            FOLDED_BASIS.column(outline, _CHECK_HORIZON),
            head=(1, 1) if reach else (),
            head_reach=reach,
        )
        for outline in outlines
    )
    bins, zero = version.basis.quantizer(columns, _CHECK_HORIZON).slots
    codec = CellCodec(bins, zero, (), FOLDED_BASIS.lookahead, merges)
    return Model(version, _CHECK_HORIZON, columns, ColumnNames.of([_CHECK_ROBOT]), codec)
