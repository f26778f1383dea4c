"""The settings of a server's mask. They come from its environment, so no client can name a file."""

from __future__ import annotations

import functools
import json
import os

from motionpiece.adapters.ids import IdMap
from motionpiece.adapters.row_masks import RowMasks
from motionpiece.errors import MotionPieceError
from motionpiece.tokenizer.tokenizer import Tokenizer

VARIABLE = "MOTIONPIECE_SERVING"
_EXAMPLE = '{"tokenizer": "tokenizer.json", "first_id": 100, "max_tokens": 64}'


def served_masks() -> RowMasks:
    return _masks(os.environ.get(VARIABLE, ""))


@functools.cache
def _masks(settings: str) -> RowMasks:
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
) -> RowMasks:
    loaded = Tokenizer.load(tokenizer)
    if end_id is None:
        ids = IdMap.of(loaded, first_id, reverse)
    else:
        ids = IdMap(loaded.vocab_size, first_id, end_id, reverse)
    return RowMasks(loaded, ids, max_tokens, columns)
