"""Format 1: the time basis. Policies were trained on its ids, so nothing here may change."""

from __future__ import annotations

from functools import partial

from motionpiece.quantize.bases.time import TimeBasis
from motionpiece.quantize.bases.time.column import Constants, TimeColumn
from motionpiece.tokenizer.formats.version import Version

CONSTANTS = Constants(
    grid_per_tolerance=0.5 * (1 - 1 / 1024),
    timing_bits=4,
    shared_timing_bits=1,
    large_change_bits=16,
    correction_bits=4,
    error_bits=0.8,
)

VERSION_1 = Version(
    number=1,
    layout="time",
    basis=TimeBasis(CONSTANTS),
    read_column=partial(TimeColumn.from_json, constants=CONSTANTS),
    fields=(
        "format",
        "format_version",
        "horizon",
        "columns",
        "unnamed_robots",
        "one_layout",
        "state_columns",
        "lookahead",
        "merges",
    ),
)
