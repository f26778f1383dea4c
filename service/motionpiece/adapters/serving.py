"""The settings of a server's mask. They come from its environment, so no client can name a file."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from motionpiece.adapters.ids import IdMap
from motionpiece.adapters.row_masks import RowMasks
from motionpiece.errors import MotionPieceError
from motionpiece.quantize.arrays import Used
from motionpiece.tokenizer.tokenizer import Tokenizer

VARIABLE = "MOTIONPIECE_SERVING"
_EXAMPLE = '{"tokenizer": "tokenizer.json", "first_id": 100, "max_tokens": 64}'


@dataclass(frozen=True)
class Served:
    masks: RowMasks
    robot: str | None
    columns: list[str] | None

    def robot_of(self, arguments: Mapping[str, Any] | None) -> Used | None:
        """Returns the columns that a request is masked for, or None if it opts out."""
        asked = (arguments or {}).get("motionpiece", True)
        if asked in (False, True):
            if not asked:
                return None
            (used,) = self.masks.tokenizer.columns_of(self.robot, self.columns)
        else:
            (used,) = self.masks.tokenizer.columns_of(str(asked))
        self.masks.start(used)
        return used


def served() -> Served:
    return _served(os.environ.get(VARIABLE, ""))


@functools.cache
def _served(settings: str) -> Served:
    try:
        return _from_fields(**json.loads(settings))
    except (json.JSONDecodeError, TypeError) as error:
        raise MotionPieceError(f"set {VARIABLE} to JSON such as {_EXAMPLE}: {error}") from None


def _from_fields(
    tokenizer: str,
    first_id: int,
    end_id: int | None = None,
    reverse: bool = False,
    max_tokens: int | None = None,
    columns: list[str] | None = None,
    robot: str | None = None,
) -> Served:
    loaded = Tokenizer.load(tokenizer)
    if end_id is None:
        ids = IdMap.of(loaded, first_id, reverse)
    else:
        ids = IdMap(loaded.vocab_size, first_id, end_id, reverse)
    settings = Served(RowMasks(loaded, ids, max_tokens), robot, columns)
    if robot or columns or not loaded.robots:
        settings.robot_of(None)  # so that bad settings stop the server as it starts
    return settings
