"""Masks a model's scores, for hosts that give each row's ids so far at every step."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from motionpiece.adapters.ids import IdMap
from motionpiece.tokenizer.stream import Stream, fill_masks
from motionpiece.tokenizer.tokenizer import Columns, Tokenizer

if TYPE_CHECKING:
    import torch

Generated = tuple[int, ...]  # a row's ids after the prompt
Streams = dict[Generated, Stream | None]  # None stands for a row that has ended


class RowMasks:
    """Streams are found by their ids and not by their row, because hosts reorder rows.

    A row that adds one id to a row of the last call costs one step. Any other is read again.
    """

    def __init__(
        self, tokenizer: Tokenizer, ids: IdMap, max_tokens: int | None, columns: Columns
    ) -> None:
        ids.require_room(tokenizer.vocab_size)
        self._ids, self._words = ids, -(-tokenizer.vocab_size // 32)
        self._empty = tokenizer.stream(columns=columns, max_tokens=max_tokens)
        self.last: Streams = {}

    def follow(self, rows: Sequence[Generated]) -> list[Stream | None]:
        self.last = {row: self._stream(row) for row in set(rows)}
        return [self.last[row] for row in rows]

    def masked(self, streams: Sequence[Stream | None], scores: torch.Tensor) -> torch.Tensor:
        """New (B, V) scores, with -inf for what may not follow. An ended row can only end."""
        import torch

        span, end_id = self._ids.span, self._ids.end_id
        self._ids.require_within(scores.shape[-1])
        choices = torch.from_numpy(self._choices(streams)).to(scores.device)
        allowed = torch.zeros_like(scores, dtype=torch.bool)
        allowed[:, span.start : span.stop] = choices[:, :-1]
        allowed[:, end_id] |= choices[:, -1]

        # Earlier processors, such as a minimum length, can ban every id that we allow. Their ban
        # is then lifted, because the chunk must stay decodable.
        masked = scores.masked_fill(~allowed, -math.inf)
        stuck = masked.isneginf().all(dim=-1, keepdim=True)
        return masked.masked_fill_(stuck & allowed, 0)

    def _stream(self, row: Generated) -> Stream | None:
        known = len(row) - 1 if row and row[:-1] in self.last else 0
        parent = self.last[row[:known]] if known else self._empty
        if parent is None:
            return None
        stream = parent.copy()
        try:
            for model_id in row[known:]:
                stream.push(self._ids.token(model_id))
        except ValueError:
            # The end id, or a banned one: beam search fills spare beams with those, at -inf.
            return None
        return None if self._ids.own_end and stream.complete else stream

    def _choices(self, streams: Sequence[Stream | None]) -> NDArray[np.bool_]:
        """(B, len(span) + 1): the action ids in the model's order, then the end id."""
        masks = np.empty((len(streams), self._words), np.int32)
        fill_masks([self._empty if stream is None else stream for stream in streams], masks)
        masks[[stream is None for stream in streams]] = 0
        octets = masks.astype("<i4", copy=False).view(np.uint8)
        tokens = np.unpackbits(octets, axis=1, count=self._ids.vocab_size, bitorder="little")
        may_end = [stream is None or stream.complete for stream in streams]
        choices = np.column_stack([tokens[:, ::-1] if self._ids.reverse else tokens, may_end])
        return choices.astype(np.bool_)
