"""The Tokenizer class."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from motionpiece import _native
from motionpiece.cells import CellCodec
from motionpiece.cells.arguments import flatten_rows, id_array, thread_count, whole
from motionpiece.errors import MotionPieceError, OutOfReachError
from motionpiece.fit.calls import fit_on
from motionpiece.fit.options import DEFAULT_MAX_CHUNKS, FitRequest
from motionpiece.fit.pretrained import pretrained_model
from motionpiece.quantize import rules
from motionpiece.quantize.arrays import Floats, Used, float_array
from motionpiece.quantize.chunks import Recording, Windowing
from motionpiece.quantize.column import Column
from motionpiece.quantize.rotations import RotationGroup, in_use
from motionpiece.storage import Location
from motionpiece.tokenizer import envelope as envelopes
from motionpiece.tokenizer import hub
from motionpiece.tokenizer.display import as_html, plot_curves
from motionpiece.tokenizer.explaining import Explanation, explain
from motionpiece.tokenizer.joining import joined
from motionpiece.tokenizer.limits import Limits
from motionpiece.tokenizer.mixed import decode_mixed, encode_mixed
from motionpiece.tokenizer.model import Model
from motionpiece.tokenizer.relative import with_states
from motionpiece.tokenizer.repair import RowStatus, cut_flags, repair_chunks, whole_rows
from motionpiece.tokenizer.robots import Robot
from motionpiece.tokenizer.rows import by_row, nested, read_rows
from motionpiece.tokenizer.seen import episode_hash
from motionpiece.tokenizer.selection import Columns, Robots, Selector, for_rows, is_per_row
from motionpiece.tokenizer.signals import curves_of
from motionpiece.tokenizer.stream import HeadPlace, Stream

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Actions = NDArray[np.float64]
Where = str | os.PathLike[str] | Location


class Tokenizer:
    """Turns chunks of actions into rows of token ids, and back to within `tolerance`.

    Get one from `fit`, `pretrained`, `load` or `from_pretrained`. It is immutable and thread-safe,
    and can be pickled.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._select = Selector(model)
        self._all, self._used = self._select.used(None), self._select.used

    @classmethod
    def fit(
        cls,
        episodes: Iterable[ArrayLike] | Where | Any,
        horizon: int | None = None,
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
        shards: int | None = None,
        threads: int = 1,
        basis: str | None = None,
        rotations: rules.RotationsOption = (),
        vocabulary: Tokenizer | Where | None = None,
        weights: Iterable[float] | Mapping[str, float] | str | None = None,
        fps: float | None = None,
        plain: rules.PatternsOption = (),
        max_chunks: int = DEFAULT_MAX_CHUNKS,
        **options: Any,
    ) -> Tokenizer:
        """Learns from episodes, cut into a chunk at every `stride`-th frame.

        Args:
            episodes: a sequence of (T, D) arrays. Or a dataset, or a list of them: a `Source`, a
                path or URI, a Hub name, a `LeRobotDataset` or a Ray dataset. A dataset gives the
                same tokenizer as `motionpiece fit`, and has its own `columns` and `states`.
            horizon: frames in a chunk; by default those of `vocabulary`, else one second of a
                dataset, or 30 for arrays.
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
            basis: "cosine", the default, says the whole motion first and its detail later, which
                trains better policies. "time" goes frame by frame, so a stream settles its first
                frames early.
            rotations: a `Rotation` for each group of columns that holds one. If `delta` names its
                columns it is a turn on each frame.
            vocabulary: "universal" for the pretrained merges, so that only statistics are taken
                from the episodes. Or a tokenizer or its file, to add merges up to `vocab_size` and
                any new columns: its own columns and ids all keep their meaning.
            weights: for each episode, how much its chunks count when merges are chosen. For
                datasets: one number each, {name: number} or "equal".
            fps: the rate in Hz that datasets are resampled to.
            plain: patterns of the columns that are plain numbers. For the others, the fit infers
                deltas, angles and rotations, and reports what it inferred.
            max_chunks: if there are more chunks, the merges are learned from about this many.
            options: `address`, `checkpoint`, `overwrite` and `memory_gb` as for the command; and
                for datasets `column`, `relative_to`, `episode_column`, `episode_ids` (its
                --episodes), `skip_bad`, `robot` and `source_fps`.
        """
        request = FitRequest(
            horizon,
            tolerance,
            vocab_size,
            stride,
            delta,
            angles,
            absolute,
            max_tokens,
            basis,
            rotations,
            vocabulary._model if isinstance(vocabulary, Tokenizer) else vocabulary,
            fps,
            plain,
            max_chunks,
        )
        count = None if shards is None else whole("shards", shards, 1)
        given = {"columns": columns, "states": states, "weights": weights}
        return cls(fit_on(episodes, request, count, thread_count(threads), options, **given))

    @classmethod
    def pretrained(
        cls,
        horizon: int,
        action_dim: int,
        tolerance: rules.ToleranceOption = 0.04,
        *,
        delta: rules.PatternsOption = (),
        vocabulary: str = "universal",
        envelope: envelopes.EnvelopeOption | None = None,
    ) -> Tokenizer:
        """Returns a tokenizer for any robot whose actions are normalized to about -1 to 1.

        Args:
            tolerance, delta: as for `fit`.
            vocabulary: "universal" is the newest. A name such as "universal-1" never changes.
            envelope: (low, high), as for `with_envelope`. It is -3 to 3 by default, which has room
                for actions that were normalized by their mean and deviation.
        """
        request = FitRequest(horizon, tolerance, delta=delta, vocabulary=vocabulary)
        tokenizer = cls(pretrained_model(request, action_dim))
        if envelope is None:
            return tokenizer
        if not isinstance(envelope, (Sequence, np.ndarray)) or len(envelope) != 2:
            raise MotionPieceError(f"envelope must be (low, high), not {envelope!r:.40}")
        return tokenizer.with_envelope(*envelope)

    def with_envelope(self, low: Any = None, high: Any = None) -> Tokenizer:
        """Returns a tokenizer with the same ids and another envelope.

        Each end is a number, one number for each column, or {pattern: number}; the rest stay as
        they are. An angle's envelope is the arc upwards from `low`. A rotation keeps its own.
        """
        model = self._model
        spans = envelopes.changed(model.columns, model.spans, low, high)
        if spans == model.envelope:
            return self
        wider = all(a <= c and d <= b for (a, b), (c, d) in zip(spans, model.spans, strict=True))
        ancestors = (*model.ancestors, model.fingerprint) if wider and self.end_token else ()
        return type(self)(dataclasses.replace(model, envelope=spans, ancestors=ancestors))

    @property
    def horizon(self) -> int:
        """The number of frames in a chunk, H."""
        return self._model.horizon

    @property
    def basis(self) -> str:
        """Either "cosine" or "time"."""
        return self._model.version.basis.name

    @property
    def action_dim(self) -> int:
        """The number of columns, D, of all its robots together."""
        return len(self._all)

    @property
    def vocab_size(self) -> int:
        """The number of ids. A small corpus can leave it below what `fit` was allowed."""
        return self._model.codec.vocab_size

    @property
    def tolerance(self) -> Actions:
        """The (D,) largest errors that decoding may leave, in the data's units."""
        return np.array([column.tolerance for column in self._model.columns])

    @property
    def envelope(self) -> Actions:
        """The (2, D) lowest and highest numbers that a policy's rows can decode to.

        They are the extremes of the training data and 1% more. For a rotation, and for an angle
        that crosses its seam, the envelope is tighter than bounds on each number can say.
        """
        return envelopes.in_own_units(self.columns, self._model.spans)

    @property
    def end_token(self) -> int | None:
        """The id that ends every row, or None in formats 1 and 2."""
        return self._model.end_token

    @property
    def column_names(self) -> tuple[str, ...]:
        """The names that the data gave its columns, or else action.0, action.1 and so on."""
        return self._model.names.names

    @property
    def robots(self) -> dict[str, tuple[str, ...]]:
        """The names of each robot's columns, which are those called ROBOT/column."""
        names = self.column_names
        return {robot: tuple(names[n] for n in own) for robot, own in self._select.robots.items()}

    @property
    def columns(self) -> tuple[Column, ...]:
        """Each column's name, scheme, tolerance, reach, median and kind."""
        return self._model.columns

    @property
    def rotations(self) -> tuple[RotationGroup, ...]:
        """Each rotation's kind, columns, frame and unit."""
        return self._model.rotations

    @property
    def fps(self) -> float | None:
        """The rate in Hz that the commands resample datasets to, or None if they do not."""
        return self._model.fps

    @property
    def state_columns(self) -> tuple[str, ...]:
        """Where the training datasets kept the state that relative columns refer to."""
        return self._model.state_columns

    @property
    def codec(self) -> CellCodec:
        """The lossless layer. After the markers' slot, each column has `slot_count` of its own."""
        return self._model.codec

    @property
    def tiers(self) -> int:
        """A horizon at which `codec.decode` takes what lies between a head and an end token."""
        return self._model.quantizer.far_frames(self._all)

    @property
    def fingerprint(self) -> str:
        """A hash of all that affects tokens and what they decode to, the envelope included."""
        return self._model.fingerprint

    def head(self, *, columns: Columns = None, robot: str | None = None) -> tuple[HeadPlace, ...]:
        """Returns what each of a row's first tokens says: a column, a shape and a range of ids.

        Those tokens and then `end_token` are a whole row, which gives the motion without its
        detail. The time basis and formats 1 and 2 have no head.
        """
        return self.stream(columns=columns, robot=robot).rules().head

    def parts(self, token: int) -> tuple[int, ...]:
        """Returns the two lower ids that a token joins, or none if it is not a merge.

        After a vocabulary has grown, a model can start each new embedding from those of its parts.
        """
        return self.codec.parts(token)

    def within_envelope(
        self, chunks: ArrayLike, *, columns: Columns = None, robot: str | None = None
    ) -> NDArray[np.bool_]:
        """Says of each (..., H, D) chunk whether a policy can write it, to within tolerance."""
        array = float_array(chunks, "chunks")
        native, used = self._model.native, self._used(columns, robot)
        flags = self._encode(lambda *given: native.within_envelope(*given[:2]), array, used, 1)
        return np.reshape(flags, array.shape[:-2])

    def has_seen(
        self, episode: ArrayLike, *, columns: Columns = None, robot: str | None = None
    ) -> bool | None:
        """Says whether the fit saw this (T, D) episode, or returns None if the file cannot tell.

        The file has a hash of each episode's values. Of a large corpus it keeps 16,384.
        """
        actions, used = float_array(episode, "episode"), tuple(self._used(columns, robot))
        if actions.shape[1:] != (len(used),):
            raise MotionPieceError(f"episode must have shape (T, {len(used)}), not {actions.shape}")
        seen = self._model.seen
        return None if seen is None else seen.holds(episode_hash(actions, used))

    def to_relative(
        self,
        chunks: ArrayLike,
        states: ArrayLike,
        *,
        columns: Columns = None,
        robot: str | None = None,
    ) -> Actions:
        """Makes (..., H, D) actions relative to the (..., D) states at their start, for `encode`.

        Relative rotations are composed, and other relative columns subtracted.
        """
        return with_states(
            self.windowing().relative_to, chunks, states, tuple(self._used(columns, robot))
        )

    def to_absolute(
        self,
        chunks: ArrayLike,
        states: ArrayLike,
        *,
        columns: Columns = None,
        robot: str | None = None,
    ) -> Actions:
        """Turns what `decode` returns into actions again. It is the inverse of `to_relative`."""
        return with_states(
            self.windowing().absolute, chunks, states, tuple(self._used(columns, robot))
        )

    def match_columns(self, names: Sequence[str], named: bool = True) -> tuple[int, ...]:
        """The position here of each of a dataset's columns. Raises unless all can be matched."""
        return self._model.names.match(Robot(tuple(names), named))

    def columns_of(self, robot: Robots, columns: Columns = None) -> list[Used]:
        """Returns the positions of the columns of each entry of `robot`, or of the one robot."""
        return self._select.of_each(robot, columns)

    def windowing(self, stride: int = 1) -> Windowing:
        """What cuts episodes into this tokenizer's chunks."""
        kinds, relative = zip(*((c.kind, c.relative) for c in self.columns), strict=True)
        return Windowing(self.horizon, whole("stride", stride, 1), kinds, relative, self.rotations)

    def encode(
        self,
        chunks: ArrayLike | Sequence[ArrayLike],
        *,
        columns: Columns = None,
        robot: Robots = None,
        threads: int = 1,
        end: bool = False,
    ) -> list[Any]:
        """Turns (H, D) actions into a list of ids, or (..., H, D) into nested lists of such rows.

        Actions are float32 or float64, in the units of the training data. A chunk of fewer than H
        frames holds still after its last, as at the end of an episode; see `decode(frames=)`.
        Each row ends in `end_token`. Formats 1 and 2 have none, and `end` then adds `vocab_size`.

        Args:
            columns: those of the arrays, as a pattern or a list of names or positions.
            robot: in place of `columns`, a robot's name or a list with one for each chunk. Chunks
                then have their own widths, or are padded with zeros.
        """
        if is_per_row(robot):
            each = self.columns_of(robot, columns)
            return encode_mixed(functools.partial(self.encode, end=end), chunks, each)
        if robot is not None:
            (columns,) = self.columns_of(robot, columns)
        array = float_array(chunks, "chunks")
        rows: list[Any] = self._encode(self._model.native.encode, array, columns, threads)
        for row in rows if end and self.end_token is None else ():
            row.append(self.vocab_size)
        if array.ndim > 3:
            return nested(rows, array.shape[:-2])
        return list(rows[0]) if array.ndim == 2 else rows

    def encode_flat(
        self, chunks: ArrayLike, *, columns: Columns = None, threads: int = 1
    ) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """Encodes to int32 tokens and int64 offsets, the two buffers of an Arrow list array."""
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

    def largest_errors(
        self, chunks: ArrayLike, tokens: ArrayLike, offsets: ArrayLike, *, columns: Columns = None
    ) -> Actions:
        """Returns each column's largest `error` of `decode_flat`, without making that array."""
        flat = id_array("tokens", tokens), id_array("offsets", offsets)
        used = self._used(columns)
        array = self._batch(float_array(chunks, "chunks"), used)
        return self._model.native.largest_errors(array, *flat, used)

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

    def plot(
        self, chunk: ArrayLike, *, columns: Columns = None, robot: str | None = None
    ) -> Figure:
        """Returns a matplotlib figure of one (H, D) chunk, its decoding and the tolerance band."""
        array = float_array(chunk, "chunk")
        if array.ndim != 2:
            raise MotionPieceError(f"plot takes one (frames, columns) chunk, not {array.shape}")
        ids = self.encode(array, columns=columns, robot=robot)
        decoded = self.decode([ids], columns=columns, robot=robot, frames=len(array))[0]
        return plot_curves(curves_of(self, self._used(columns, robot), array, decoded), len(ids))

    def save(self, path: Where, *, overwrite: bool = False) -> None:
        """Writes one JSON file, whole or not at all, to a path or a `pyarrow.fs` URI.

        It replaces a file that holds anything but this tokenizer only with `overwrite`.
        """
        hub.save(self._model, Location.of(path), overwrite)

    @classmethod
    def load(cls, path: Where) -> Tokenizer:
        """Reads what `save` or `motionpiece fit` wrote, from a path or a URI."""
        return cls(Model.load(path))

    def save_pretrained(self, folder: Where, *, overwrite: bool = False) -> None:
        """Writes `motionpiece_tokenizer.json` into a folder, which may hold a model too."""
        self.save(Location.of(folder) / hub.FILE, overwrite=overwrite)

    def push_to_hub(self, repo_id: str, **options: Any) -> str:
        """Uploads to a model repository, and returns the commit's URL.

        A new repository is private, unless `private=False`.
        The other options are `token`, `revision` (a branch), `commit_message` and `create_pr`.
        """
        return hub.push(self._model, repo_id, **options)

    @classmethod
    def from_pretrained(cls, name: Where, **options: Any) -> Tokenizer:
        """Loads from a folder, a file, or a Hub repository such as "owner/name". It runs no code.

        The options are `subfolder` and those of `hf_hub_download`, such as `revision`, `token`,
        `cache_dir` and `local_files_only`.
        """
        return cls(hub.fetch(name, **options))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._model.to_bytes(),)

    def __repr__(self) -> str:
        return (
            f"Tokenizer(horizon={self.horizon}, action_dim={self.action_dim}, "
            f"vocab_size={self.vocab_size})"
        )

    def _repr_html_(self) -> str:
        return as_html(self._model)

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

    def _batch(self, chunks: Floats, used: Sequence[int]) -> Floats:
        """(B, H, D), from any batch axes and up to H frames."""
        shape = self.horizon, len(used)
        if chunks.shape[-2:] == shape:
            return chunks if chunks.ndim == 3 else chunks.reshape(-1, *shape)
        if chunks.ndim < 2 or chunks.shape[-1] != len(used) or not 0 < chunks.shape[-2] < shape[0]:
            advice = (
                "" if self._model.names.one_layout else "; pass robot= or columns= to say which"
            )
            raise MotionPieceError(
                f"chunks must have shape {shape} or (B, {shape[0]}, {shape[1]}), or more batch "
                f"axes or fewer frames, not {chunks.shape}{advice}"
            )
        frames = chunks.shape[-2]
        first = np.arange(0, chunks.size // len(used), frames)
        episodes = Recording(chunks.reshape(-1, len(used)), first, tuple(used))
        return self.windowing().cut(episodes, first, np.full(len(first), frames))

    def _encode(self, method: Any, chunks: Floats, columns: Columns, threads: int) -> Any:
        used = self._used(columns)
        chunks = self._batch(chunks, used)
        try:
            return method(chunks, used, thread_count(threads))
        except _native.OutOfReach as error:
            chunk, frame, place = error.args
            problem = self._model.problem_with(chunks[chunk, frame], used, place)
            raise OutOfReachError(problem, chunk, frame) from None


def _unpickle(data: bytes) -> Tokenizer:
    """A pickle holds the file's bytes, so it opens in every release that the file does."""
    return Tokenizer(Model.from_bytes(data, "a pickled tokenizer"))
