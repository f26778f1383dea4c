"""Format 2: the cosine basis. Policies were trained on its ids, so nothing here may change."""

from __future__ import annotations

from functools import partial

from motionpiece.quantize.bases.cosine import CosineBasis
from motionpiece.quantize.bases.cosine.column import CosineColumn
from motionpiece.tokenizer.formats.version import Version
from motionpiece.tokenizer.formats.version_1 import VERSION_1

GRID_PER_TOLERANCE = 0.5 * (1 - 1 / 1024)

VERSION_2 = Version(
    number=2,
    basis=CosineBasis(GRID_PER_TOLERANCE),
    read_column=partial(CosineColumn.from_json, grid_per_tolerance=GRID_PER_TOLERANCE),
    fields=VERSION_1.fields,
)
