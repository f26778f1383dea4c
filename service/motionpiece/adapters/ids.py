"""Where a tokenizer's ids lie in a language model's vocabulary."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from motionpiece.cells.arguments import flatten_rows, whole, wholes
from motionpiece.errors import MotionPieceError
from motionpiece.tokenizer.tokenizer import Tokenizer


@dataclass(frozen=True)
class IdMap:
    """Token `t` is the model's id `first_id + t`, or `first_id - t` with `reverse`.

    LeRobot and openpi reverse from `first_id = model_vocab_size - 1 - 128`. `end_id` is the
    model's id that ends a chunk, after the row's own end token. `IdMap.of` needs no such id.
    """

    vocab_size: int
    first_id: int
    end_id: int
    reverse: bool = False
    own_end: bool = field(default=False, kw_only=True)  # is `end_id` the row's end token?

    @classmethod
    def of(cls, tokenizer: Tokenizer, first_id: int, reverse: bool = False) -> IdMap:
        """Makes the tokenizer's end token the `end_id`, so the model takes no step after it."""
        if tokenizer.end_token is None:
            raise MotionPieceError("formats 1 and 2 have no end token; give IdMap an end_id")
        end_id = whole("first_id", first_id) + (-1 if reverse else 1) * tokenizer.end_token
        return cls(tokenizer.vocab_size, first_id, end_id, reverse, own_end=True)

    def __post_init__(self) -> None:
        whole("vocab_size", self.vocab_size, 1)
        whole("first_id", self.first_id, self.vocab_size - 1 if self.reverse else 0)
        if whole("end_id", self.end_id, 0) in self.span and not self.own_end:
            raise MotionPieceError(
                f"end_id {self.end_id} is also an action id: those run from {self.span[0]} to "
                f"{self.span[-1]}"
            )

    @property
    def span(self) -> range:
        """The model's ids that stand for action tokens, rising."""
        lowest = self.first_id - self.vocab_size + 1 if self.reverse else self.first_id
        return range(lowest, lowest + self.vocab_size)

    def require_room(self, vocab_size: int) -> None:
        if self.vocab_size < vocab_size:
            raise MotionPieceError(
                f"the id map has {self.vocab_size} ids, and the tokenizer {vocab_size}"
            )

    def require_within(self, model_ids: int) -> None:
        if (highest := max(self.span[-1], self.end_id)) >= model_ids:
            raise MotionPieceError(
                f"the id map reaches id {highest}, and the model has {model_ids} ids; "
                "resize its embeddings or move first_id"
            )

    def token(self, model_id: int) -> int:
        """An id outside `span` gives a token outside the vocabulary, which decoding rejects."""
        return self.first_id - model_id if self.reverse else model_id - self.first_id

    def model_id(self, token: int) -> int:
        return self.first_id - token if self.reverse else self.first_id + token

    def to_model(self, rows: Iterable[Iterable[int]]) -> list[list[int]]:
        """Rows of tokens as training targets: the model's ids, each row with `end_id` last."""
        tokens, offsets = flatten_rows(rows)
        if (foreign := tokens[(tokens < 0) | (tokens >= self.vocab_size)]).size:
            raise MotionPieceError(f"{foreign[0]} is not a token from 0 to {self.vocab_size - 1}")
        ids = self.first_id - tokens if self.reverse else self.first_id + tokens
        ending = [] if self.own_end else [self.end_id]
        return [[*row.tolist(), *ending] for row in np.split(ids, offsets[1:])[:-1]]

    def from_model(
        self, sequences: Any, prompt_length: int = 0
    ) -> tuple[list[list[int]], list[bool]]:
        """The model's (B, N) output as `rows` and `cut_off` for `Tokenizer.decode`.

        A row runs from `prompt_length` to the first `end_id`. It is cut off if there is none.
        """
        start = whole("prompt_length", prompt_length, 0)
        rows, cut_off = [], []
        for sequence in sequences.tolist() if hasattr(sequences, "tolist") else sequences:
            ids = wholes("a sequence", sequence)[start:]
            ended = self.end_id in ids
            length = ids.index(self.end_id) + self.own_end if ended else len(ids)
            rows.append([self.token(model_id) for model_id in ids[:length]])
            cut_off.append(not ended)
        return rows, cut_off
