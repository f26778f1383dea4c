"""What openpi asks of a tokenizer, beyond FAST's calls."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from motionpiece import shell
from motionpiece.adapters.normalization import Normalization
from motionpiece.errors import MotionPieceError
from motionpiece.quantize.column import Column

TEXT_SAFE_IDS = 1024
"""openpi turns generated ids into text and back before it decodes them.

So many land on PaliGemma's <loc0000> to <loc1023>, which are never joined or split. The next are
ordinary pieces of text, and some of those come back as other ids.
"""

_ALOHA_WIDTH = 14
_FLIPPED, _GRIPPERS = (1, 2, 8, 9), [6, 13]
# From a gripper's opening, 0 to 1, to radians from pi0's zero.
_CLOSED, _OPEN, _ZERO = -0.6213, 1.4910, 0.5476


def adapted_to_pi(normalization: Normalization, columns: Sequence[Column]) -> Normalization:
    """`normalization` with the ALOHA transform that openpi applies before it."""
    if len(columns) != _ALOHA_WIDTH:
        raise MotionPieceError(
            f"adapt_to_pi is for ALOHA's {_ALOHA_WIDTH} columns, and there are {len(columns)}"
        )
    if normalization.statistics and normalization.statistics.host != "openpi":
        raise MotionPieceError("adapt_to_pi needs openpi's norm_stats.json, not LeRobot's file")
    for place in _GRIPPERS:
        if columns[place].relative:
            raise MotionPieceError(
                "openpi keeps ALOHA's grippers absolute; fit with "
                + shell.join(*(w for at in _GRIPPERS for w in ("--absolute", columns[at].name)))
            )
    centre, spread = np.array(normalization.centre), np.array(normalization.spread)
    centre[list(_FLIPPED)] *= -1
    centre[_GRIPPERS] = (centre[_GRIPPERS] + _ZERO - _CLOSED) / (_OPEN - _CLOSED)
    spread[_GRIPPERS] /= _OPEN - _CLOSED
    return dataclasses.replace(
        normalization, centre=tuple(centre), spread=tuple(spread), flipped=_FLIPPED
    )
