"""Restricts Hugging Face `generate` to token sequences that decode to a chunk."""

from __future__ import annotations

import copy
import math
from typing import TYPE_CHECKING, Any

from motionpiece.adapters.ids import IdMap
from motionpiece.adapters.row_masks import RowMasks
from motionpiece.cells.arguments import whole
from motionpiece.errors import MotionPieceError
from motionpiece.tokenizer.selection import Columns, Robots, for_rows
from motionpiece.tokenizer.stream import Stream
from motionpiece.tokenizer.tokenizer import Tokenizer

if TYPE_CHECKING:
    import torch

_PROMPTS_KEPT = 64  # more than the ids of any draft


class ActionLogitsProcessor:
    """Allows the tokens that lead to a chunk, and `ids.end_id` wherever the chunk may end.

    Call `model.generate(..., **this.options())`. It serves any number of calls, one at a time.
    Passed by itself as a logits processor, it only masks.

    Args:
        max_tokens: every chunk ends within this many tokens. An `end_id` that is not the
            tokenizer's own takes one more step.
        robot: a robot's name, or one for each prompt. Or give the `columns` in use.
        prompt_length: where the chunk starts in `input_ids`. By default it starts after any input
            that is not an earlier prompt followed by an unfinished row.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        ids: IdMap,
        *,
        max_tokens: int | None = None,
        columns: Columns = None,
        robot: Robots = None,
        prompt_length: int | None = None,
    ) -> None:
        self._masks = RowMasks(tokenizer, ids, max_tokens)
        self._robots = tokenizer.columns_of(robot, columns)
        for used in set(self._robots):
            self._masks.start(used)
        self._start = None if prompt_length is None else whole("prompt_length", prompt_length, 0)
        self._prompts: list[torch.Tensor] = []  # Each one begins with the one before.

    def options(self, temperature: float = 0.0) -> dict[str, Any]:
        """Returns the arguments with which `generate` masks, chooses and ends its rows.

        A temperature of 0 takes the median at the head's graded places, and elsewhere the likeliest
        id. Any other samples from exactly the distribution that `masked_log_probs` gives.
        """
        if not 0 <= temperature < math.inf:
            raise MotionPieceError(f"temperature must be 0 or more, not {temperature}")
        ids, budget = self._masks.ids, self._masks.max_tokens
        # A checkpoint's own settings are for text, and would change the distribution.
        sampling = {"temperature": float(temperature), "top_k": 0, "top_p": 1.0, "min_p": None}
        return {
            "logits_processor": [self if temperature else self.greedy],
            "do_sample": temperature > 0,
            **(sampling if temperature else {}),
            "repetition_penalty": 1.0,
            "no_repeat_ngram_size": 0,
            "stopping_criteria": [],  # Paged generation refuses these, but drops a processor.
            "eos_token_id": ids.end_id,
            **({} if budget is None else {"max_new_tokens": budget + (not ids.own_end)}),
        }

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """(B, N) ids so far and (B, V) scores to new scores, with -inf for what may not follow."""
        return self._masks.masked(self._streams(input_ids.cpu()), scores)

    def greedy(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """Masks likewise, and at the head's graded places leaves only the median id."""
        return self._masks.masked(self._streams(input_ids.cpu()), scores, [True] * len(scores))

    def __copy__(self) -> ActionLogitsProcessor:
        """The copy follows a `generate` call of its own."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, _masks=copy.copy(self._masks))
        return twin

    def _streams(self, input_ids: torch.Tensor) -> list[Stream | None]:
        """Assisted generation adds several ids at once and takes some back.

        A draft that runs past the end of its row looks like a new prompt. So earlier prompts are
        remembered for as long as the input begins with them.
        """
        if self._start is not None:
            return self._follow(input_ids, self._start)
        self._prompts = [p for p in self._prompts if p.equal(input_ids[:, : p.shape[1]])]
        if self._prompts:
            streams = self._follow(input_ids, self._prompts[-1].shape[1])
            # `generate` stops once all rows have ended, so such an input is a new call's prompt.
            if any(stream is not None for stream in streams):
                return streams
        self._prompts = [*self._prompts[-_PROMPTS_KEPT:], input_ids.clone()]
        return self._follow(input_ids, input_ids.shape[1])

    def _follow(self, input_ids: torch.Tensor, start: int) -> list[Stream | None]:
        rows = [tuple(row) for row in input_ids[:, start:].tolist()]
        return self._masks.follow(rows, for_rows(self._robots, len(rows)))
