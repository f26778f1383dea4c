"""Masks a model's scores, for hosts that give each row's ids so far at every step."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from motionpiece.adapters.choosing import choose
from motionpiece.adapters.ids import IdMap
from motionpiece.quantize.arrays import Used
from motionpiece.tokenizer.stream import Stream, fill_masks
from motionpiece.tokenizer.tokenizer import Tokenizer

if TYPE_CHECKING:
    import torch

Generated = tuple[int, ...]  # a row's ids after the prompt


class RowMasks:
    """Streams are found by their ids and not by their row, because hosts reorder rows.

    A row that adds one id to a row of the last call costs one step. Any other is read again.
    """

    def __init__(self, tokenizer: Tokenizer, ids: IdMap, max_tokens: int | None) -> None:
        ids.require_room(tokenizer.vocab_size)
        self.tokenizer, self.ids, self.max_tokens = tokenizer, ids, max_tokens
        self._empty: dict[Used, Stream] = {}
        self._last: dict[tuple[Used, Generated], Stream | None] = {}

    def start(self, robot: Used) -> Stream:
        """Returns the stream of an empty row, or raises if no row of that robot fits the budget."""
        if robot not in self._empty:
            self._empty[robot] = self.tokenizer.stream(columns=robot, max_tokens=self.max_tokens)
        return self._empty[robot].copy()

    def follow(self, rows: Sequence[Generated], robots: Sequence[Used]) -> list[Stream | None]:
        """Returns the stream of each row after its ids, or None for a row that has ended."""
        keys = list(zip(robots, rows, strict=True))
        self._last = {key: self._stream(*key) for key in set(keys)}
        return [self._last[key] for key in keys]

    def masked(
        self, streams: Sequence[Stream | None], scores: torch.Tensor, greedy: Sequence[bool] = ()
    ) -> torch.Tensor:
        """Returns new (B, V) scores, with -inf for what may not follow. An ended row can only end.

        At a graded place of the head, a row that is flagged as `greedy` keeps only its median id.
        """
        import torch

        span, end_id = self.ids.span, self.ids.end_id
        self.ids.require_within(scores.shape[-1])
        choices = torch.from_numpy(self.choices(streams)).to(scores.device)
        allowed = torch.zeros_like(scores, dtype=torch.bool)
        allowed[:, span.start : span.stop] = choices[:, :-1]
        allowed[:, end_id] |= choices[:, -1]

        # Earlier processors, such as a minimum length, can ban every id that we allow. Their ban
        # is then lifted, because the chunk must stay decodable.
        masked = scores.masked_fill(~allowed, -math.inf)
        stuck = masked.isneginf().all(dim=-1, keepdim=True)
        masked.masked_fill_(stuck & allowed, 0)
        if rows := [n for n, flag in enumerate(greedy) if flag and (s := streams[n]) and s.graded]:
            median = span.start + choose(masked[rows, span.start : span.stop].float().softmax(-1))
            masked[rows] = -math.inf
            masked[rows, median] = 0
        return masked

    def choices(self, streams: Sequence[Stream | None]) -> NDArray[np.bool_]:
        """Returns (B, len(span) + 1) flags: the action ids in the model's order, then the end."""
        live = [stream for stream in streams if stream is not None]
        masks = np.empty((len(live), -(-self.tokenizer.vocab_size // 32)), np.int32)
        fill_masks(live, masks)
        octets = masks.astype("<i4", copy=False).view(np.uint8)
        choices = np.zeros((len(streams), self.ids.vocab_size + 1), bool)
        if live:
            tokens = np.unpackbits(octets, axis=1, count=self.ids.vocab_size, bitorder="little")
            places = [stream is not None for stream in streams]
            choices[places, :-1] = tokens[:, ::-1] if self.ids.reverse else tokens
        choices[:, -1] = [stream is None or stream.complete for stream in streams]
        return choices

    def _stream(self, robot: Used, row: Generated) -> Stream | None:
        known = len(row) - 1 if row and (robot, row[:-1]) in self._last else 0
        parent = self._last[robot, row[:known]] if known else self.start(robot)
        if parent is None:
            return None
        stream = parent.copy()
        try:
            for model_id in row[known:]:
                stream.push(self.ids.token(model_id))
        except ValueError:
            # The end id, or a banned one: beam search fills spare beams with those, at -inf.
            return None
        return None if self.ids.own_end and stream.complete else stream
