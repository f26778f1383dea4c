"""The Tokenizer class: fitting, encoding and files. `Decoder` and `Facts` have the rest."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from motionpiece import _native
from motionpiece.cells.arguments import id_array, thread_count, whole
from motionpiece.errors import MotionPieceError, OutOfReachError
from motionpiece.fit.calls import fit_on
from motionpiece.fit.options import DEFAULT_MAX_CHUNKS, FitRequest
from motionpiece.fit.pretrained import pretrained_model
from motionpiece.quantize import rules
from motionpiece.quantize.arrays import Floats, float_array
from motionpiece.quantize.chunks import Recording
from motionpiece.storage import Location
from motionpiece.tokenizer import envelope as envelopes
from motionpiece.tokenizer import hub
from motionpiece.tokenizer.decoder import Decoder
from motionpiece.tokenizer.display import plot_curves
from motionpiece.tokenizer.facts import Actions
from motionpiece.tokenizer.mixed import encode_mixed
from motionpiece.tokenizer.model import Model
from motionpiece.tokenizer.rows import nested
from motionpiece.tokenizer.selection import Columns, Robots, is_per_row
from motionpiece.tokenizer.signals import curves_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Where = str | os.PathLike[str] | Location


class Tokenizer(Decoder):
    """Turns chunks of actions into rows of token ids, and back to within `tolerance`.

    Get one from `fit`, `pretrained`, `load` or `from_pretrained`. It is immutable and thread-safe,
    and can be pickled.
    """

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

    def within_envelope(
        self, chunks: ArrayLike, *, columns: Columns = None, robot: str | None = None
    ) -> NDArray[np.bool_]:
        """Says of each (..., H, D) chunk whether a policy can write it, to within tolerance."""
        array = float_array(chunks, "chunks")
        native, used = self._model.native, self._used(columns, robot)
        flags = self._encode(lambda *given: native.within_envelope(*given[:2]), array, used, 1)
        return np.reshape(flags, array.shape[:-2])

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

    def largest_errors(
        self, chunks: ArrayLike, tokens: ArrayLike, offsets: ArrayLike, *, columns: Columns = None
    ) -> Actions:
        """Returns each column's largest `error` of `decode_flat`, without making that array."""
        flat = id_array("tokens", tokens), id_array("offsets", offsets)
        used = self._used(columns)
        array = self._batch(float_array(chunks, "chunks"), used)
        return self._model.native.largest_errors(array, *flat, used)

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
