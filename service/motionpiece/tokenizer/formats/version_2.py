"""Format 2. Policies were trained on its ids, so nothing here may change.

It has three layouts: the cosine basis with a lane for each column, the same on shared lanes, and
format 1's time basis for a tokenizer that needs one of the newer fields.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from motionpiece.quantize.bases.cosine import CosineBasis
from motionpiece.quantize.bases.cosine.column import CosineColumn, Rounding
from motionpiece.quantize.bases.cosine.folded import FoldedBasis, FoldedColumn
from motionpiece.tokenizer.formats.version import Version
from motionpiece.tokenizer.formats.version_1 import VERSION_1

GRID_PER_TOLERANCE = 0.5 * (1 - 1 / 1024)
FOLDED_BASIS = FoldedBasis(
    GRID_PER_TOLERANCE,
    lanes=8,
    bases=(13, 17, *[3] * 18),
    rounding=Rounding(unit=3.4, dead_zone=0.75, margin=0.8, new_atom=2.0, rounds=12),
)

COSINE = Version(
    number=2,
    layout="cosine",
    basis=CosineBasis(GRID_PER_TOLERANCE),
    read_column=partial(CosineColumn.from_json, grid_per_tolerance=GRID_PER_TOLERANCE),
    fields=(*VERSION_1.fields, "layout", "rotations", "fps", "atom_ids"),
)
FOLDED = replace(
    COSINE,
    layout="folded",
    basis=FOLDED_BASIS,
    read_column=partial(FoldedColumn.from_json, grid_per_tolerance=GRID_PER_TOLERANCE),
)
TIME = replace(VERSION_1, number=2, fields=COSINE.fields)
