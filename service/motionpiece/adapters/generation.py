"""Restricts Hugging Face `generate` to token sequences that decode to a chunk."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

from motionpiece.adapters.ids import IdMap
from motionpiece.adapters.row_masks import Generated, RowMasks
from motionpiece.cells.arguments import whole
from motionpiece.tokenizer.stream import Stream
from motionpiece.tokenizer.tokenizer import Columns, Tokenizer

if TYPE_CHECKING:
    import torch


class ActionLogitsProcessor:
    """Allows the tokens that lead to a chunk, and `ids.end_id` wherever the chunk may end.

    Give `generate` `logits_processor=[this]` and `eos_token_id=ids.end_id`. It serves any number
    of `generate` calls, one at a time.

    Args:
        max_tokens: every chunk ends within this many tokens. An `end_id` that is not the
            tokenizer's own takes one more, so then pass `max_new_tokens=max_tokens + 1`.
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
        self._masks = RowMasks(tokenizer, ids, max_tokens, columns)
        self._fixed_start = prompt_length is not None
        self._start = 0 if prompt_length is None else whole("prompt_length", prompt_length, 0)
        self._prompt: torch.Tensor | None = None

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """(B, N) ids so far and (B, V) scores to new scores, with -inf for what may not follow."""
        return self._masks.masked(self._follow(input_ids.cpu()), scores)

    def __copy__(self) -> ActionLogitsProcessor:
        """The copy follows a `generate` call of its own."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, _masks=copy.copy(self._masks))
        return twin

    def _follow(self, input_ids: torch.Tensor) -> list[Stream | None]:
        """The stream of each row after its ids so far, or None for a row that has ended."""
        rows = [tuple(row) for row in input_ids[:, self._start :].tolist()]
        if self._fixed_start or self._extends_last_step(input_ids, rows):
            streams = self._masks.follow(rows)
            # `generate` stops once all rows have ended, so such an input is a new call's prompt.
            if self._fixed_start or any(stream is not None for stream in streams):
                return streams
        self._prompt, self._start = input_ids.clone(), input_ids.shape[1]
        return self._masks.follow([()] * len(rows))

    def _extends_last_step(self, input_ids: torch.Tensor, rows: list[Generated]) -> bool:
        return (
            self._prompt is not None
            and self._prompt.equal(input_ids[:, : self._start])
            and all(row and row[:-1] in self._masks.last for row in rows)
        )
