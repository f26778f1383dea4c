"""Restricts Hugging Face `generate` to token sequences that decode to a chunk."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from motionpiece.adapters.ids import IdMap
from motionpiece.cells.arguments import whole
from motionpiece.errors import MotionPieceError
from motionpiece.tokenizer.stream import Stream, fill_masks
from motionpiece.tokenizer.tokenizer import Columns, Tokenizer

if TYPE_CHECKING:
    import torch

Generated = tuple[int, ...]  # a row's ids after the prompt


class ActionLogitsProcessor:
    """Allows the tokens that lead to a chunk, and `ids.end_id` wherever the chunk may end.

    Give `generate` `logits_processor=[this]` and `eos_token_id=ids.end_id`. It serves any number
    of `generate` calls, one at a time.

    Args:
        max_tokens: every chunk ends within this many tokens. The end id takes one more, so pass
            `max_new_tokens=max_tokens + 1`.
        columns: the columns in use, for a tokenizer of several robots.
        prompt_length: where the chunk starts in `input_ids`. By default it starts after any input
            that does not add one id to the last step's. Assisted generation takes ids back, and
            so needs it given.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        ids: IdMap,
        *,
        max_tokens: int | None = None,
        columns: Columns = None,
        prompt_length: int | None = None,
    ) -> None:
        if ids.vocab_size < tokenizer.vocab_size:
            raise MotionPieceError(
                f"the id map has {ids.vocab_size} ids, and the tokenizer {tokenizer.vocab_size}"
            )
        self._ids = ids
        self._words = -(-tokenizer.vocab_size // 32)
        self._empty = tokenizer.stream(columns=columns, max_tokens=max_tokens)
        self._fixed_start = prompt_length is not None
        self._start = 0 if prompt_length is None else whole("prompt_length", prompt_length, 0)
        self._prompt: torch.Tensor | None = None
        # Streams are found by their ids and not by their row, because beam search reorders rows.
        # None stands for a row that has ended.
        self._streams: dict[Generated, Stream | None] = {}

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """(B, N) ids so far and (B, V) scores to new scores, with -inf for what may not follow."""
        import torch

        span, end_id = self._ids.span, self._ids.end_id
        if (highest := max(span[-1], end_id)) >= scores.shape[-1]:
            raise MotionPieceError(
                f"the id map reaches id {highest}, and the model has {scores.shape[-1]} ids; "
                "resize its embeddings or move first_id"
            )
        choices = torch.from_numpy(self._choices(self._follow(input_ids.cpu()))).to(scores.device)
        allowed = torch.zeros_like(scores, dtype=torch.bool)
        allowed[:, span.start : span.stop] = choices[:, :-1]
        allowed[:, end_id] = choices[:, -1]

        # Earlier processors, such as a minimum length, can ban every id that we allow. Their ban
        # is then lifted, because the chunk must stay decodable.
        masked = scores.masked_fill(~allowed, -math.inf)
        stuck = masked.isneginf().all(dim=-1, keepdim=True)
        return masked.masked_fill_(stuck & allowed, 0)

    def _follow(self, input_ids: torch.Tensor) -> list[Stream | None]:
        """The stream of each row after its ids so far, or None for a row that has ended."""
        rows = [tuple(row) for row in input_ids[:, self._start :].tolist()]
        if self._fixed_start or self._extends_last_step(input_ids, rows):
            self._streams = {row: self._stream(row) for row in set(rows)}
            # `generate` stops once all rows have ended, so such an input is a new call's prompt.
            if self._fixed_start or any(stream is not None for stream in self._streams.values()):
                return [self._streams[row] for row in rows]
        self._prompt, self._start = input_ids.clone(), input_ids.shape[1]
        self._streams = {(): self._empty}
        return [self._empty] * len(rows)

    def _extends_last_step(self, input_ids: torch.Tensor, rows: list[Generated]) -> bool:
        return (
            self._prompt is not None
            and self._prompt.equal(input_ids[:, : self._start])
            and all(row and row[:-1] in self._streams for row in rows)
        )

    def _stream(self, row: Generated) -> Stream | None:
        known = len(row) - 1 if row and row[:-1] in self._streams else 0
        parent = self._streams[row[:known]] if known else self._empty
        if parent is None:
            return None
        stream = parent.copy()
        try:
            for model_id in row[known:]:
                stream.push(self._ids.token(model_id))
        except ValueError:
            # The end id, or a banned one: beam search fills spare beams with those, at -inf.
            return None
        return stream

    def _choices(self, streams: list[Stream | None]) -> NDArray[np.bool_]:
        """(B, len(span) + 1): the action ids in the model's order, then the end id."""
        masks = np.empty((len(streams), self._words), np.int32)
        fill_masks([self._empty if stream is None else stream for stream in streams], masks)
        masks[[stream is None for stream in streams]] = 0
        octets = masks.astype("<i4", copy=False).view(np.uint8)
        tokens = np.unpackbits(octets, axis=1, count=self._ids.vocab_size, bitorder="little")
        may_end = [stream is None or stream.complete for stream in streams]
        choices = np.column_stack([tokens[:, ::-1] if self._ids.reverse else tokens, may_end])
        return choices.astype(np.bool_)
