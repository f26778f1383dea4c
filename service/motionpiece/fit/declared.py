"""What the user's options say of each of the data's columns."""

from __future__ import annotations

from dataclasses import dataclass

from motionpiece.quantize.rotations import RotationGroup
from motionpiece.quantize.rules import ColumnRule
from motionpiece.tokenizer.robots import ColumnNames


@dataclass(frozen=True)
class Declared:
    names: ColumnNames
    rules: list[ColumnRule]
    relative: list[bool]
    rotations: tuple[RotationGroup, ...]
