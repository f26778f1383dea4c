"""Format 3, which new fits write: the layouts of format 2, with an envelope and an end to each row.

Ids 0, 1 and 2 are markers: padding, the end token and the gate. `native/quantize/envelope.h` and
`seal.h` say how they keep a policy's rows within the envelope, and any data within tolerance.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from motionpiece.tokenizer.formats import version_2
from motionpiece.tokenizer.formats.version import Version


def _with_markers(version: Version) -> Version:
    basis: Any = version.basis
    fields = (*version.fields, "envelope", "ancestors")
    return replace(version, number=3, basis=replace(basis, marks_end=True), fields=fields)


TIME, COSINE, FOLDED = map(_with_markers, (version_2.TIME, version_2.COSINE, version_2.FOLDED))
