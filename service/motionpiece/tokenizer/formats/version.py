"""What a format version defines."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from motionpiece.documents import Document
from motionpiece.quantize.bases.basis import Basis
from motionpiece.quantize.column import Column


@dataclass(frozen=True)
class Version:
    number: int
    layout: str  # one format can have several
    basis: Basis  # with the constants that decide tokens but are not in the file
    read_column: Callable[[Any], Column]
    fields: tuple[str, ...]  # that affect tokens, in the order of the file

    def content(self, available: Document) -> Document:
        """What this version stores and fingerprints. A field added later changes neither."""
        return {field: available[field] for field in self.fields}
