"""One chunk, token by token, with a mask of the tokens that may come next."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from motionpiece import _native
from motionpiece.cells.arguments import flatten_rows, whole
from motionpiece.errors import MotionPieceError
from motionpiece.quantize.rotations import in_use
from motionpiece.tokenizer.limits import Limits
from motionpiece.tokenizer.model import Model


class HeadPlace(NamedTuple):
    """One of the first tokens of every row. Its ids say its values in order."""

    column: int  # its position among the tokenizer's
    shape: int  # 0 for the slowest
    first: int  # the lowest id that it takes
    last: int
    stride: int  # the rounding steps from one id to the next; 0 where the ids are a switch's levels

    @property
    def graded(self) -> bool:
        """Whether near ids say near motions."""
        return self.stride > 0

    @property
    def spread(self) -> float:
        """The deviation, in ids, of the Gaussian that a policy should be trained towards here."""
        return 2 / self.stride if self.graded else 0.0


class Rules(NamedTuple):
    """What a mask must know beside the codec. `native/codec/placer.h` says more."""

    active: list[int]  # a flag for each slot
    horizon: int
    ordered: bool
    least_closed: int
    gate: int
    ends: bool  # whether a row has an end token
    head_ids: int = 0  # so many ids after the markers are for the head alone
    head: tuple[HeadPlace, ...] = ()


class Stream:
    """Made by `Tokenizer.stream`. It changes with each `push`, so give each sequence its own."""

    def __init__(
        self, model: Model, used: Sequence[int], max_tokens: int | None, limits: Limits | None
    ) -> None:
        budget = -1 if max_tokens is None else whole("max_tokens", max_tokens, 0)
        self._model, self._used, self._limits = model, used, limits
        self._max_tokens = max_tokens
        self._native = model.native.stream(used, budget)

    def allowed(self) -> NDArray[np.bool_]:
        """(vocab_size,): the tokens after which the chunk can still be completed."""
        size = self._model.codec.vocab_size
        mask = np.empty((1, -(-size // 32)), np.int32)
        _native.fill_masks([self._native], mask)
        octets = mask.astype("<i4", copy=False).view(np.uint8)
        return np.unpackbits(octets, count=size, bitorder="little").view(np.bool_)

    def push(self, token: int) -> None:
        """Adds a token. One that is not allowed raises a ValueError and changes nothing."""
        self._native.push(whole("a token", token))

    @property
    def complete(self) -> bool:
        """Whether the tokens so far are a whole row.

        That is so once the end token is pushed, and nothing may follow it. A row of format 1 or 2
        has no end token, and may go on.
        """
        return self._native.complete

    @property
    def tokens(self) -> list[int]:
        return self._native.tokens

    @property
    def graded(self) -> bool:
        """Whether the next token is at a graded place of the head, for `adapters.choose`."""
        return len(self.tokens) in self._graded_places

    @cached_property
    def _graded_places(self) -> set[int]:
        return {number for number, place in enumerate(self.rules().head) if place.graded}

    def frames(self) -> NDArray[np.float64]:
        """(n, D): the leading frames that no further token can change.

        Only the time basis settles frames early. With the cosine basis n is 0 until the end.
        """
        settled = self._model.version.basis.settled_frames(self._native.settled_frames)
        ended = self.complete and self._model.end_token is not None
        return self._decoded(ended=ended)[: None if ended else settled]

    def finish(self) -> NDArray[np.float64]:
        """(H, D): the chunk, within the envelope. Raises a ValueError unless `complete`."""
        if not self.complete:
            raise MotionPieceError(f"these {len(self.tokens)} tokens are not yet a whole row")
        return self._decoded(ended=True)

    def rules(self) -> Rules:
        """For a mask that is computed elsewhere, as `adapters.ArrayMask` is."""
        rules = Rules(*self._model.native.rules(self._used))
        return rules._replace(head=tuple(map(HeadPlace._make, rules.head)))

    def copy(self) -> Stream:
        """An independent stream with the same tokens, for beam search."""
        twin = object.__new__(Stream)
        twin.__dict__.update(self.__dict__, _native=self._native.copy())
        return twin

    __copy__ = copy

    def __deepcopy__(self, memo: dict[int, Any]) -> Stream:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        given = list(self._used), self._max_tokens, self._limits
        return _unpickle, (self._model.to_bytes(), *given, self.tokens)

    def _decoded(self, ended: bool) -> NDArray[np.float64]:
        cut_off = np.array([not ended])
        chunks, _ = self._model.native.decode(*flatten_rows([self.tokens]), self._used, cut_off, 1)
        if self._limits is not None:
            columns = [self._model.columns[index] for index in self._used]
            self._limits.apply(columns, chunks, in_use(self._model.rotations, self._used))
        chunk: NDArray[np.float64] = chunks[0]
        return chunk


@lru_cache(maxsize=4)
def _pickled_model(data: bytes) -> Model:
    """The streams of a batch share one."""
    return Model.from_bytes(data, "a pickled stream")


def _unpickle(
    data: bytes, used: list[int], max_tokens: int | None, limits: Limits | None, tokens: list[int]
) -> Stream:
    stream = Stream(_pickled_model(data), used, max_tokens, limits)
    for token in tokens:
        stream.push(token)
    return stream


def fill_masks(streams: Sequence[Stream], masks: NDArray[np.int32]) -> None:
    """Fills `masks`, a C-contiguous int32 array of shape (len(streams), ceil(vocab_size / 32)).

    Bit `i % 32` of word `i // 32` is set where token `i` is allowed.
    """
    if not (isinstance(masks, np.ndarray) and masks.dtype == np.int32 and masks.flags.carray):
        raise MotionPieceError("masks must be a writable, C-contiguous int32 NumPy array")
    _native.fill_masks([stream._native for stream in streams], masks)
