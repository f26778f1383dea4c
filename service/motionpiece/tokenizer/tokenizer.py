"""The Tokenizer class."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from motionpiece import _native, documents
from motionpiece.cells import CellCodec
from motionpiece.cells.arguments import flatten_rows, id_array, thread_count, whole
from motionpiece.errors import MotionPieceError, OutOfReachError
from motionpiece.fit.from_arrays import EpisodeList
from motionpiece.fit.options import DEFAULT_BASIS, FitRequest
from motionpiece.quantize import rules
from motionpiece.quantize.arrays import Floats, float_array
from motionpiece.quantize.chunks import Windowing
from motionpiece.quantize.column import Column, bounded_error
from motionpiece.storage import Location
from motionpiece.tokenizer.limits import Limits
from motionpiece.tokenizer.model import Model
from motionpiece.tokenizer.repair import RowStatus, cut_flags, repair_chunks
from motionpiece.tokenizer.robots import Robot
from motionpiece.tokenizer.stream import Stream

Actions = NDArray[np.float64]
Columns = Sequence[str] | Sequence[int] | None
"""The columns in use, by name or position and in the order of the caller's arrays; None for all."""
Where = str | os.PathLike[str] | Location


class Tokenizer:
    """Chunks of actions to token ids and back, within `tolerance`.

    Made by `fit` or `load`. It is immutable, safe to share between threads, and can be pickled.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._all = tuple(range(len(model.columns)))

    @classmethod
    def fit(
        cls,
        episodes: Iterable[ArrayLike],
        horizon: int = 30,
        tolerance: rules.ToleranceOption = rules.DEFAULT_TOLERANCE,
        vocab_size: int = 2048,
        stride: int = 1,
        *,
        columns: Sequence[str] | Sequence[Sequence[str]] | None = None,
        delta: rules.PatternsOption = (),
        angles: rules.AnglesOption = (),
        max_tokens: int | None = None,
        states: Iterable[ArrayLike] | None = None,
        absolute: rules.PatternsOption = (),
        shards: int = 1,
        threads: int = 1,
        basis: str = DEFAULT_BASIS,
    ) -> Tokenizer:
        """Learns from a sequence of (T, D) episodes, cut into a chunk at every `stride`-th frame.

        Args:
            tolerance: a number in the data's units or a share of the column's range such as "2%";
                or one of those per column; or {pattern: one of those}, with 2% for the rest.
            columns: the columns' names or, for several robots, one list of names per episode.
            delta: patterns of the columns whose running sum the tolerance bounds.
            angles: patterns of the columns that wrap at 2π, or {pattern: period}.
            max_tokens: scales all tolerances to the tightest at which 99.9% of the training chunks
                take at most this many tokens.
            states: one (T, D) array per episode. Chunks are then relative to the state on their
                first frame, apart from the columns that `absolute` or `delta` name.
            shards, threads: how the work is split. They never change the result.
            basis: "cosine" says the whole motion first and its detail later, which trains better
                policies. "time" goes frame by frame, so a stream settles its first frames early.
        """
        given = EpisodeList(episodes, columns, states)
        request = FitRequest(
            horizon, tolerance, vocab_size, stride, delta, angles, absolute, max_tokens, basis
        )
        fitted = given.fit(given.plan(request), whole("shards", shards, 1), thread_count(threads))
        return cls(fitted.model)

    @property
    def horizon(self) -> int:
        return self._model.horizon

    @property
    def basis(self) -> str:
        """Either "cosine" or "time"."""
        return self._model.version.basis.name

    @property
    def action_dim(self) -> int:
        return len(self._all)

    @property
    def vocab_size(self) -> int:
        """The number of ids. A small corpus can leave it below what `fit` was allowed."""
        return self._model.codec.vocab_size

    @property
    def tolerance(self) -> Actions:
        """(D,), in the data's units."""
        return np.array([column.tolerance for column in self._model.columns])

    @property
    def column_names(self) -> tuple[str, ...]:
        return self._model.names.names

    @property
    def columns(self) -> tuple[Column, ...]:
        """Each column's name, scheme, tolerance, reach, median and kind."""
        return self._model.columns

    @property
    def state_columns(self) -> tuple[str, ...]:
        """Where the training datasets kept the state that relative columns refer to."""
        return self._model.state_columns

    @property
    def codec(self) -> CellCodec:
        """The lossless layer. Each column has `slot_count` slots of it, in order."""
        return self._model.codec

    @property
    def tiers(self) -> int:
        """The horizon that `codec.decode` needs. In the time basis a tier is a frame."""
        return self._model.quantizer.tiers

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that affects tokens."""
        return documents.digest(self._model.content())

    def match_columns(self, names: Sequence[str], named: bool = True) -> tuple[int, ...]:
        """The position here of each of a dataset's columns. Raises unless all can be matched."""
        return self._model.names.match(Robot(tuple(names), named))

    def windowing(self, stride: int = 1) -> Windowing:
        """What cuts episodes into this tokenizer's chunks."""
        kinds, relative = zip(*((c.kind, c.relative) for c in self.columns), strict=True)
        return Windowing(self.horizon, whole("stride", stride, 1), kinds, relative)

    def encode(self, chunks: ArrayLike, *, columns: Columns = None, threads: int = 1) -> list[Any]:
        """(B, H, D) to one list of ids per chunk, or (H, D) to one list."""
        array = float_array(chunks, "chunks")
        if array.ndim == 2:
            return list(self._encode(self._model.native.encode, array[None], columns, threads)[0])
        rows: list[Any] = self._encode(self._model.native.encode, array, columns, threads)
        return rows

    def encode_flat(
        self, chunks: ArrayLike, *, columns: Columns = None, threads: int = 1
    ) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """(B, H, D) to `(tokens, offsets)`, the two buffers of an Arrow list array."""
        array = float_array(chunks, "chunks")
        tokens, offsets = self._encode(self._model.native.encode_flat, array, columns, threads)
        return tokens, offsets

    @overload
    def decode(
        self,
        rows: Any,
        repair: bool = False,
        *,
        columns: Columns = None,
        cut_off: ArrayLike = False,
        fallback: ArrayLike | None = None,
        limits: Limits | None = None,
        return_status: Literal[False] = False,
        threads: int = 1,
    ) -> Actions: ...

    @overload
    def decode(
        self,
        rows: Any,
        repair: bool = False,
        *,
        columns: Columns = None,
        cut_off: ArrayLike = False,
        fallback: ArrayLike | None = None,
        limits: Limits | None = None,
        return_status: Literal[True],
        threads: int = 1,
    ) -> tuple[Actions, list[RowStatus]]: ...

    def decode(
        self,
        rows: Any,
        repair: bool = False,
        *,
        columns: Columns = None,
        cut_off: ArrayLike = False,
        fallback: ArrayLike | None = None,
        limits: Limits | None = None,
        return_status: bool = False,
        threads: int = 1,
    ) -> Actions | tuple[Actions, list[RowStatus]]:
        """Rows of ids to float64 (B, H, D), or one list of ids to (H, D).

        An empty list is no rows or, with `repair`, one empty row.

        Args:
            repair: take any integers. A row is read up to its first illegal token. Its chunk is
                then coarser or, in the time basis, holds the last settled frame. Otherwise such a
                row raises a ValueError.
            cut_off: with `repair`, one flag or one per row: generation was stopped, so repair it
                even if it is legal.
            fallback: with `repair`, the (D,) or (B, D) pose to hold if a row says too little.
            limits: bounds on position and on change per frame, applied last.
            return_status: also return a RowStatus for each row.
        """
        if not repair and (fallback is not None or np.any(cut_off)):
            raise MotionPieceError("cut_off and fallback need repair=True")
        if not isinstance(rows, Iterable):
            raise MotionPieceError(f"rows must be lists of integer ids, not {rows!r:.60}")
        rows = rows.tolist() if hasattr(rows, "tolist") else list(rows)
        single = repair  # an empty list is then a policy that said nothing
        if rows:
            single = isinstance(rows[0], Integral) or getattr(rows[0], "ndim", 1) == 0
        tokens, offsets = flatten_rows([rows] if single else rows)
        used, lengths = self._used(columns), np.diff(offsets)
        specs = [self.columns[index] for index in used]

        cut = cut_flags(cut_off, len(lengths)) if repair else None
        native = self._model.native
        chunks, outcomes = native.decode(tokens, offsets, used, cut, thread_count(threads))
        statuses = []
        if cut is not None:
            basis = self._model.version.basis
            statuses = repair_chunks(basis, specs, chunks, outcomes, lengths, cut, fallback)
        elif return_status:
            statuses = [RowStatus(n, 0, self.horizon, "nothing", "") for n in lengths.tolist()]
        if limits is not None:
            limits.apply(specs, chunks)
        actions: Actions = chunks[0] if single else chunks
        return (actions, statuses) if return_status else actions

    def decode_flat(
        self, tokens: ArrayLike, offsets: ArrayLike, *, columns: Columns = None, threads: int = 1
    ) -> Actions:
        """Strict decoding of what `encode_flat` returns."""
        flat = id_array("tokens", tokens), id_array("offsets", offsets)
        return self._model.native.decode(*flat, self._used(columns), None, thread_count(threads))[0]

    def error(self, chunks: ArrayLike, decoded: ArrayLike, *, columns: Columns = None) -> Actions:
        """What `tolerance` bounds, per value: around the circle for angles, summed for deltas."""
        return bounded_error([self.columns[i] for i in self._used(columns)], chunks, decoded)

    def largest_errors(
        self, chunks: ArrayLike, tokens: ArrayLike, offsets: ArrayLike, *, columns: Columns = None
    ) -> Actions:
        """By column, the largest `error` of `decode_flat`, without making the decoded array."""
        flat = id_array("tokens", tokens), id_array("offsets", offsets)
        array = float_array(chunks, "chunks")
        return self._model.native.largest_errors(array, *flat, self._used(columns))

    def most_agreed(self, rows: Any, *, columns: Columns = None) -> int:
        """Of several rows sampled for one observation, the index of the one nearest to the rest.

        The distance is `error` in tolerances, summed over the chunk. Unlike an average of the
        chunks, the result is one that the policy proposed, and never a way between two of them.
        """
        chunks = self.decode_flat(*flatten_rows(rows), columns=columns)
        if not len(chunks):
            raise MotionPieceError("there are no rows to choose from")
        tolerance = self.tolerance[list(self._used(columns))]
        distances = self.error(chunks[:, None], chunks, columns=columns) / tolerance
        return int(distances.sum(axis=(1, 2, 3)).argmin())

    def stream(
        self,
        *,
        columns: Columns = None,
        max_tokens: int | None = None,
        limits: Limits | None = None,
    ) -> Stream:
        """One chunk, token by token. With `max_tokens`, it can always end within that many."""
        return Stream(self._model, self._used(columns), max_tokens, limits)

    def save(self, path: Where) -> None:
        """Writes one JSON file, whole or not at all, to a path or a `pyarrow.fs` URI."""
        Location.of(path).write_bytes(self._model.to_bytes())

    @classmethod
    def load(cls, path: Where) -> Tokenizer:
        location = Location.of(path)
        return cls(Model.from_bytes(location.read_bytes(documents.MAX_BYTES), location))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._model.to_bytes(),)

    def __repr__(self) -> str:
        return (
            f"Tokenizer(horizon={self.horizon}, action_dim={self.action_dim}, "
            f"vocab_size={self.vocab_size})"
        )

    def _used(self, columns: Columns) -> Sequence[int]:
        if columns is None:
            return self._all
        if all(isinstance(column, str) for column in columns):
            return self.match_columns([str(column) for column in columns])
        return [whole("a column", column, 0, self.action_dim - 1) for column in columns]

    def _encode(self, method: Any, chunks: Floats, columns: Columns, threads: int) -> Any:
        used = self._used(columns)
        if chunks.shape[1:] != (self.horizon, len(used)):
            advice = "" if self._model.names.one_layout else "; pass columns= to name those in use"
            raise MotionPieceError(
                f"chunks must have shape ({self.horizon}, {len(used)}) or "
                f"(B, {self.horizon}, {len(used)}), not {chunks.shape}{advice}"
            )
        try:
            return method(chunks, used, thread_count(threads))
        except _native.OutOfReach as error:
            chunk, frame, place = error.args
            column, value = self.columns[used[place]], chunks[chunk, frame, place]
            problem = f"column {column.name} is {value:.6g}"
            if np.isfinite(value):
                problem += f", beyond its reach of {column.lowest:.6g} to {column.highest:.6g}"
            raise OutOfReachError(problem, chunk, frame) from None


def _unpickle(data: bytes) -> Tokenizer:
    """A pickle holds the file's bytes, so it opens in every release that the file does."""
    return Tokenizer(Model.from_bytes(data, "a pickled tokenizer"))
