"""Writes a folder that a host (LeRobot or openpi) loads in place of the FAST tokenizer.

The host passes normalized and perhaps padded actions, so the folder records how to undo both.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from motionpiece.adapters.normalization import Normalization
from motionpiece.adapters.processor import MAX_WIDTH, MotionPieceProcessor
from motionpiece.cells.arguments import whole
from motionpiece.errors import MotionPieceError, MotionPieceWarning
from motionpiece.tokenizer.tokenizer import Tokenizer, Where

_NEAR_ZERO = 2e-6  # the statistics of a column of zeros are no larger than a host's epsilon
_ROUNDING_WORTH_A_WARNING = 0.25  # as a share of the tolerance


def export(
    tokenizer: Tokenizer,
    folder: Where,
    normalization: Normalization | None = None,
    *,
    pad_to: int | None = None,
    columns: Sequence[str] | None = None,
    action_steps: int | None = None,
) -> MotionPieceProcessor:
    """Writes a folder for `AutoProcessor.from_pretrained(folder, trust_remote_code=True)`.

    Args:
        normalization: what the host applies before it calls; None if it passes actions in the
            units that the tokenizer was fitted on.
        pad_to: the host's number of columns, if it pads actions with zeros.
        columns: the names of the tokenizer's columns that the host has, in the host's order.
        action_steps: LeRobot's `n_action_steps`, where that is below the horizon.
    """
    width = len(columns or tokenizer.column_names)
    normalization = normalization or Normalization.identity(width)
    # A host that pads before it normalizes has statistics for the padding too.
    extra = np.abs([normalization.centre[width:], normalization.spread[width:]])
    if normalization.width < width or (extra > _NEAR_ZERO).any():
        raise MotionPieceError(
            f"the statistics describe {normalization.width} columns, and the tokenizer has "
            f"{width}; pass those of the actions that it was fitted on"
        )
    if pad_to is not None:
        normalization = normalization.resized(whole("pad_to", pad_to, width, MAX_WIDTH))
    processor = MotionPieceProcessor(tokenizer, normalization, columns, action_steps)
    for doubt in _doubts(processor):
        warnings.warn(doubt, MotionPieceWarning, stacklevel=2)
    processor.save_pretrained(folder)
    return processor


def _doubts(processor: MotionPieceProcessor) -> Iterator[str]:
    """Warnings about statistics that do not suit the tokenizer, and about added rounding."""
    normalization = processor.normalization
    identity = normalization == Normalization.identity(normalization.width)
    foreign, blurred = [], []
    for place, column in enumerate(processor.columns):
        centre, spread = normalization.centre[place], normalization.spread[place]
        rounding = processor.bpe_tokenizer.rounding(place, column.kind.from_zero) * spread
        if not identity and not column.lowest <= centre <= column.highest:
            foreign.append(column.name)
        if rounding > _ROUNDING_WORTH_A_WARNING * column.tolerance:
            blurred.append(f"{rounding / column.tolerance:.0%} in {column.name}")
    if foreign:
        yield (
            f"the statistics of {', '.join(foreign)} lie far from the tokenizer's training data; "
            "check that both have the same columns and units, and are both relative or absolute"
        )
    if blurred:
        yield (
            "LeRobot's own decoding can add to the error, as a share of the tolerance, up to "
            f"{', '.join(blurred)}; `decode`, which openpi calls, adds none"
        )
