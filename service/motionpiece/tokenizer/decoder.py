"""The calls of a `Tokenizer` that read rows, whole or token by token."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from motionpiece.cells.arguments import flatten_rows, id_array, thread_count, whole
from motionpiece.errors import MotionPieceError
from motionpiece.quantize.arrays import Used
from motionpiece.quantize.rotations import in_use
from motionpiece.tokenizer.explaining import Explanation, explain
from motionpiece.tokenizer.facts import Actions, Facts
from motionpiece.tokenizer.joining import joined
from motionpiece.tokenizer.limits import Limits
from motionpiece.tokenizer.mixed import decode_mixed
from motionpiece.tokenizer.repair import RowStatus, cut_flags, repair_chunks, whole_rows
from motionpiece.tokenizer.rows import by_row, read_rows
from motionpiece.tokenizer.selection import Columns, Robots, for_rows, is_per_row
from motionpiece.tokenizer.stream import HeadPlace, Stream


class Decoder(Facts):
    def head(self, *, columns: Columns = None, robot: str | None = None) -> tuple[HeadPlace, ...]:
        """Returns what each of a row's first tokens says: a column, a shape and a range of ids.

        Those tokens and then `end_token` are a whole row, which gives the motion without its
        detail. The time basis and formats 1 and 2 have no head.
        """
        return self.stream(columns=columns, robot=robot).rules().head

    @overload
    def decode(
        self,
        rows: Any,
        repair: bool = False,
        *,
        columns: Columns = None,
        robot: Robots = None,
        cut_off: ArrayLike = False,
        fallback: ArrayLike | None = None,
        limits: Limits | None = None,
        end: bool = False,
        frames: int | None = None,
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
        robot: Robots = None,
        cut_off: ArrayLike = False,
        fallback: ArrayLike | None = None,
        limits: Limits | None = None,
        end: bool = False,
        frames: int | None = None,
        return_status: Literal[True],
        threads: int = 1,
    ) -> tuple[Actions, list[RowStatus]]: ...

    def decode(
        self,
        rows: Any,
        repair: bool = False,
        *,
        columns: Columns = None,
        robot: Robots = None,
        cut_off: ArrayLike = False,
        fallback: ArrayLike | None = None,
        limits: Limits | None = None,
        end: bool = False,
        frames: int | None = None,
        return_status: bool = False,
        threads: int = 1,
    ) -> Actions | tuple[Actions, list[RowStatus]]:
        """Turns a list of ids into float64 (H, D) actions, or lists of rows into (..., H, D).

        Ids after a row's end token are ignored. `rows` may also be all that `pad_rows` returned. An
        empty list is a row that was cut off, so give no rows as a (0, n) array. In formats 1 and 2
        without `repair`, an empty list is no rows.

        Args:
            repair: take any integers. A row is read up to its first illegal token. Its chunk is
                then coarser or, in the time basis, holds the last settled frame. If too little is
                left and there is no `fallback`, it raises a RepairError. Without `repair`, any
                illegal or cut-off row raises a ValueError.
            robot: a robot's name, or one for each row. For several widths, see `decode_padded`.
            cut_off: with `repair` in formats 1 and 2, whose rows have no end token: one flag or
                one per row, which says that generation was stopped.
            fallback: with `repair`, the (D,) or (..., D) pose to hold if a row says too little.
            limits: bounds on position and on change per frame, applied last.
            end: in formats 1 and 2, rows were written by `encode(end=True)`.
            frames: return only so many leading frames, as for a chunk that was that short.
            return_status: also return a flat list with a RowStatus for each row. In place of a
                RepairError, a row that places the robot only roughly then has `held="rough"`.
        """
        if not repair and (fallback is not None or (cut_off is not False and np.any(cut_off))):
            raise MotionPieceError("cut_off and fallback need repair=True")
        each = self.columns_of(robot, columns)
        if is_per_row(robot):
            if len(set(map(len, each))) > 1:
                raise MotionPieceError("these robots differ in width; call decode_padded")
            if limits is not None:
                raise MotionPieceError("limits are for one robot; decode each one's rows apart")
            given = repair, cut_off, fallback, end, frames, return_status, threads
            padded, _, found = self._decode_mixed(rows, each, *given)
            return (padded, found) if return_status else padded
        model, (used,), ends = self._model, each, self.end_token is not None
        added_end = self.vocab_size if end and not ends else None
        tokens, offsets, batch, unended = read_rows(rows, repair, ends, added_end)
        if batch == (0,) and not (ends or end) and self.stream(columns=used).complete:
            offsets, batch = np.zeros(2, np.int64), ()  # Deltas at rest have no token in format 1.
        if len(batch) > 1:
            cut_off, fallback = by_row(cut_off, batch), by_row(fallback, batch)
        cut = cut_flags(cut_off, len(offsets) - 1) if repair else None
        if cut is not None and unended is not None:
            cut |= unended
        chunks, reports = model.native.decode(tokens, offsets, used, cut, thread_count(threads))
        statuses = []
        if repair:
            statuses = repair_chunks(model, used, chunks, reports, offsets, fallback, return_status)
        elif return_status:
            statuses = whole_rows(model, used, tokens, offsets)
        if limits is not None:
            limits.apply([self.columns[n] for n in used], chunks, in_use(self.rotations, used))
        if frames is not None:
            chunks = chunks[:, : whole("frames", frames, 1, self.horizon)]
        actions: Actions = chunks.reshape(batch + chunks.shape[1:])
        return (actions, statuses) if return_status else actions

    def decode_padded(
        self,
        rows: Any,
        repair: bool = False,
        *,
        robot: Robots = None,
        cut_off: ArrayLike = False,
        fallback: ArrayLike | Sequence[ArrayLike] | None = None,
        end: bool = False,
        frames: int | None = None,
        return_status: bool = False,
        threads: int = 1,
    ) -> tuple[Any, ...]:
        """Decodes a list of rows of several robots, with the options of `decode`.

        It returns (B, H, widest) actions, in which each robot's columns come first and zeros
        follow, and a (B, widest) mask that is True on those columns. `return_status` adds a third
        item. `fallback` has one pose for each row.
        """
        each = self.columns_of(robot)
        if not is_per_row(robot):
            rows = rows if hasattr(rows, "__len__") else list(rows)
            each = for_rows(each, len(getattr(rows, "ids", rows)))
        given = repair, cut_off, fallback, end, frames, return_status, threads
        return self._decode_mixed(rows, each, *given)[: 3 if return_status else 2]

    def decode_flat(
        self, tokens: ArrayLike, offsets: ArrayLike, *, columns: Columns = None, threads: int = 1
    ) -> Actions:
        """Decodes what `encode_flat` returns to float64 (B, H, D), without repair."""
        flat = id_array("tokens", tokens), id_array("offsets", offsets)
        return self._model.native.decode(
            *flat, self._select.read_as(columns), None, thread_count(threads)
        )[0]

    def error(
        self,
        chunks: ArrayLike,
        decoded: ArrayLike,
        *,
        columns: Columns = None,
        robot: str | None = None,
    ) -> Actions:
        """Returns the error of each value, as `tolerance` bounds it.

        It is taken around the circle for an angle, and on the running sum for a delta. Each column
        of a rotation gets the angle between the two rotations, in degrees.
        """
        return self._model.error(self._used(columns, robot), chunks, decoded)

    def join(
        self,
        chunks: ArrayLike,
        committed: ArrayLike,
        frames: int | None = None,
        *,
        columns: Columns = None,
        robot: str | None = None,
        limits: Limits | None = None,
    ) -> Actions:
        """Makes decoded (..., H, D) chunks begin with the (..., k, D) frames of an earlier one.

        The robot runs those frames while the policy thinks. Their difference from the new chunk, in
        position and velocity, fades over `frames` more frames, by default k. `limits` come last,
        and could move a committed frame that is outside them.
        """
        return joined(self._model, self._used(columns, robot), chunks, committed, frames, limits)

    def most_agreed(self, rows: Any, *, columns: Columns = None, robot: str | None = None) -> int:
        """Takes rows sampled for one observation, and returns the index of the most central one.

        The distance is `error` in tolerances, summed over the chunk. Unlike an average of the
        chunks, the result is one that the policy proposed, and never a way between two of them.
        """
        (columns,) = self.columns_of(robot, columns)
        chunks = self.decode_flat(*flatten_rows(rows), columns=columns)
        if not len(chunks):
            raise MotionPieceError("there are no rows to choose from")
        tolerance = self.tolerance[list(columns)]
        # One row at a time, since all pairs at once take memory as the square of their number.
        distances = [(self._model.error(columns, one, chunks) / tolerance).sum() for one in chunks]
        return int(np.argmin(distances))

    def stream(
        self,
        *,
        columns: Columns = None,
        robot: str | None = None,
        max_tokens: int | None = None,
        limits: Limits | None = None,
    ) -> Stream:
        """Starts a row that is read token by token. It can always end within `max_tokens`."""
        return Stream(self._model, self._select.read_as(columns, robot), max_tokens, limits)

    def streams(self, robot: Robots, *, max_tokens: int | None = None) -> list[Stream]:
        """Returns a stream for each row's robot. `fill_masks` takes them as one batch."""
        return [Stream(self._model, used, max_tokens, None) for used in self.columns_of(robot)]

    def explain(
        self, ids: ArrayLike, *, columns: Columns = None, robot: str | None = None
    ) -> Explanation:
        """Says what each token of one row does, in words and in the columns' units."""
        return explain(self._model, self._select.read_as(columns, robot), ids)

    def _decode_mixed(
        self,
        rows: Any,
        robots: list[Used],
        repair: bool,
        cut_off: ArrayLike,
        fallback: Any,
        end: bool,
        frames: int | None,
        return_status: bool,
        threads: int,
    ) -> tuple[Actions, NDArray[np.bool_], list[RowStatus]]:
        def decode(own: list[list[int]], **options: Any) -> tuple[Actions, list[RowStatus]]:
            options.update(frames=frames, return_status=return_status, threads=threads)
            decoded: Any = self.decode(own, repair, **options)
            return decoded if return_status else (decoded, [])

        ends = self.end_token is not None
        added_end = self.vocab_size if end and not ends else None
        read = read_rows(rows, repair, ends, added_end, is_batch=True)
        horizon = self.horizon if frames is None else whole("frames", frames, 1, self.horizon)
        return decode_mixed(decode, horizon, read, robots, cut_off, fallback)
