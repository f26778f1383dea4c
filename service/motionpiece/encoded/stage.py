"""The encoding stage: a table of episodes in, a table with one row of tokens for each chunk out."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from motionpiece import _native
from motionpiece.cells.arguments import whole
from motionpiece.datasets.ray_source import LAYOUT, STATE, has_an_entry_for_each
from motionpiece.encoded.episodes import ACTION, FILE, OVERLAP, OWN_COLUMNS, from_text
from motionpiece.encoded.parts import as_lists, flat
from motionpiece.errors import DatasetError, MotionPieceError
from motionpiece.execution.tensors import without_tensors
from motionpiece.quantize.arrays import Floats, Indices
from motionpiece.quantize.chunks import Recording
from motionpiece.shell import some
from motionpiece.sources.robots import columns_of, robot_of
from motionpiece.sources.scanned import stride_within
from motionpiece.sources.source import texts
from motionpiece.tokenizer.tokenizer import Tokenizer

_VALUES_PER_BLOCK = 2**21
_FEWEST_DECODED, _DECODED_ONE_IN = 1024, 128  # of a batch's chunks
_ADVICE = "pass tokenizer= to read_episodes"


class Encoder:
    """A stage for `map_batches(..., batch_format="pyarrow")` that encodes episodes.

    It takes the rows of `read_episodes`, or any with a list of frames in `action`, and gives a row
    as in an encoded folder for every `stride`-th frame. The quantizer checks every value against
    the tolerance, and a sample of the rows is decoded as well. Of a column with a list as long as
    each episode, a chunk gets the value on its first frame. Any other column is repeated for the
    episode's chunks.

    Args:
        keep: the columns to pass on beside those of an encoded folder; by default all.
    """

    def __init__(
        self, tokenizer: Tokenizer, stride: int = 1, keep: str | Iterable[str] | None = None
    ) -> None:
        self.tokenizer, self.stride = tokenizer, whole("stride", stride, 1)
        self.keep = None if keep is None else texts(keep)

    def __call__(self, episodes: Any) -> Any:
        if not isinstance(episodes, pa.Table):
            raise MotionPieceError('Encoder takes Arrow tables; pass batch_format="pyarrow"')
        if missing := [n for n in (ACTION, *(self.keep or ())) if n not in episodes.column_names]:
            raise DatasetError(
                f"the episodes have no column {missing[0]!r}, which read_episodes(keep=...) adds; "
                f"they have {some(episodes.column_names, 30)}"
            )
        if not len(episodes):
            return pa.table({})
        # A batch may hold the episodes of several datasets, each with columns of its own.
        owners = [
            episodes[n].to_pylist() for n in ("dataset", "robot") if n in episodes.schema.names
        ]
        sizes = [len([*own]) for _, own in itertools.groupby(zip(*owners, strict=True))]
        bounds = itertools.pairwise([0, *itertools.accumulate(sizes or [len(episodes)])])
        tables = [self.encode(episodes[start:stop])[0] for start, stop in bounds]
        return pa.concat_tables(tables, promote_options="default")

    def encode(self, episodes: Any) -> tuple[Any, Floats]:
        """Returns the rows of one dataset's episodes, and the largest error in each column.

        For a row that was not decoded, that is the error before the envelope, which only lowers it.
        """
        chunks = Chunks(self.tokenizer, self.stride, episodes)
        size = max(1, _VALUES_PER_BLOCK // (self.tokenizer.horizon * len(chunks.used)))
        one_in = min(max(1, len(chunks) // _FEWEST_DECODED), _DECODED_ONE_IN)
        blocks, errors = (
            [as_lists(np.empty(0, np.int32), np.zeros(1, int))],
            np.zeros(len(chunks.used)),
        )
        for start in range(0, len(chunks), size):
            rows, found = self._encode_block(chunks, start, start + size, one_in)
            blocks.append(rows)
            errors = np.maximum(errors, found)
        columns = chunks.columns(self.keep)
        columns["tokens"] = pa.concat_arrays(blocks)
        order = dict.fromkeys([*(name for name in OWN_COLUMNS if name in columns), *columns])
        return pa.table({name: columns[name] for name in order}), errors

    def _encode_block(
        self, chunks: Chunks, start: int, stop: int, one_in: int
    ) -> tuple[Any, Floats]:
        """Returns these chunks' lists of tokens and their errors. One in so many is decoded."""
        tokenizer, used, model = self.tokenizer, chunks.used, self.tokenizer._model
        frames, firsts = chunks.windows(slice(start, stop))
        try:
            ids, offsets, seen = model.native.encode_windows(frames, firsts, used)
        except _native.OutOfReach as error:
            chunk, frame, place = error.args
            problem = model.problem_with(frames[firsts[chunk] + frame], used, place)
            raise DatasetError(f"{chunks.locate(start + chunk, frame)}: {problem}") from None
        rows, tolerance = as_lists(ids, offsets), tokenizer.tolerance[list(used)]

        # The quantizer cannot vouch for a rotation, or for a value far from all that was fitted.
        one_in = one_in if (seen <= tolerance).all() else 1
        sample = flat(rows.take(np.arange(0, len(rows), one_in)))
        actions = chunks.actions(slice(start, stop, one_in))
        errors = tokenizer.largest_errors(actions, *sample, columns=used)
        if not (errors <= tolerance).all():
            raise AssertionError(f"a chunk after {chunks.locate(start)} is out of bounds")
        return rows, errors if one_in == 1 else np.maximum(errors, seen)


@dataclass(frozen=True)
class _Layout:
    name: str
    robot: str | None
    named: bool
    own_columns: tuple[str, ...]

    @property
    def columns(self) -> tuple[str, ...]:
        return (
            tuple(f"{self.robot}/{n}" for n in self.own_columns) if self.robot else self.own_columns
        )


class Chunks:
    """The chunks of a table of one dataset's episodes."""

    def __init__(self, tokenizer: Tokenizer, stride: int, episodes: Any) -> None:
        self._episodes = episodes
        actions, self._starts = _frames(episodes[ACTION])
        name, said = self._value("dataset") or "the episodes", self._value(LAYOUT) or {}
        numbered = (f"action.{n}" for n in range(actions.shape[1]))
        columns = tuple(map(from_text, said.get("columns") or numbered))
        if len(columns) != actions.shape[1]:
            raise DatasetError(
                f"{name}: a frame has {actions.shape[1]} values, and {LAYOUT} names {len(columns)}"
            )
        layout = _Layout(name, self._value("robot"), bool(said.get("named")), columns)
        self._robot = robot_of(tokenizer, layout)
        self.used = columns_of(tokenizer, replace(layout, robot=self._robot))

        has_state = STATE in episodes.schema.names and episodes[STATE].null_count < len(episodes)
        state = _frames(episodes[STATE])[0] if has_state else None
        if has_state and not any(column.relative for column in tokenizer.columns):
            raise DatasetError("the tokenizer was not fitted with relative_to")
        if not has_state and any(tokenizer.columns[index].relative for index in self.used):
            raise DatasetError(f"the tokenizer is relative to a state; {_ADVICE}")
        if tokenizer.fps and said and said["fps"] != tokenizer.fps:
            raise DatasetError(f"{name} must be resampled to {tokenizer.fps:g} Hz; {_ADVICE}")
        self._at_rate = tokenizer.fps is not None
        self._recording = Recording(actions, self._starts, self.used, state)
        stride = stride_within(said.get("chunk_frames"), stride, tokenizer.horizon)
        self._windowing = tokenizer.windowing(stride)
        self._first, self._valid = self._windowing.find(self._recording)
        if OVERLAP in episodes.schema.names:
            count = np.searchsorted(
                self._first, len(actions) - (episodes[OVERLAP][-1].as_py() or 0)
            )
            self._first, self._valid = self._first[:count], self._valid[:count]

    def __len__(self) -> int:
        return len(self._first)

    def actions(self, chunks: slice) -> Floats:
        """Returns the (B, H, D) actions of some of the chunks."""
        return self._windowing.cut(self._recording, self._first[chunks], self._valid[chunks])

    def windows(self, chunks: slice) -> tuple[Floats, Indices]:
        """Returns the same as frames, and the row at which each chunk begins."""
        return self._windowing.slide(self._recording, self._first[chunks], self._valid[chunks])

    def columns(self, keep: Iterable[str] | None) -> dict[str, Any]:
        """Returns all the columns of the chunks' rows but their tokens."""
        episode = np.searchsorted(self._starts, self._first, side="right") - 1
        columns = {
            "frame_index": pa.array(self._first - self._starts[episode]),
            "valid_frames": pa.array(self._valid.astype(np.int32)),
            **({"frame_offset": pa.array(np.zeros(len(episode)))} if self._at_rate else {}),
        }
        wanted = {*OWN_COLUMNS, *(self._episodes.schema.names if keep is None else keep)}
        for name in self._episodes.schema.names:
            if name in wanted - {ACTION, STATE, LAYOUT, FILE, OVERLAP}:
                column = without_tensors(self._episodes[name])
                by_frame = has_an_entry_for_each(column, np.diff(self._starts))
                columns[name] = (
                    flat(column)[0].take(self._first) if by_frame else column.take(episode)
                )
        if self._robot:
            columns["robot"] = pa.repeat(self._robot, len(episode))
        return columns

    def locate(self, chunk: int, frame: int = 0) -> str:
        """Says where a frame of a chunk came from: "FILE, episode 7, frame 12"."""
        row = self._first[chunk] + min(frame, self._valid[chunk] - 1)
        episode = int(np.searchsorted(self._starts, row, side="right")) - 1
        numbers, within = self._value("frame_index", episode), row - self._starts[episode]
        place = self._value(FILE, episode) or self._value("dataset", episode) or "the episodes"
        number = self._value("episode_index", episode)
        return f"{place}, episode {number}, frame {numbers[within] if numbers else within}"

    def _value(self, name: str, episode: int = 0) -> Any:
        return (
            self._episodes[name][episode].as_py() if name in self._episodes.schema.names else None
        )


def _frames(column: Any) -> tuple[Floats, Indices]:
    """Returns the (N, D) frames of a column of episodes, and where each episode starts."""
    try:
        frames, starts = flat(without_tensors(column))
        values, offsets = flat(frames)
        numbers = values.to_numpy()
        numbers = numbers if numbers.dtype == np.float32 else numbers.astype(float, copy=False)
    except (pa.ArrowException, ValueError, TypeError):
        raise DatasetError(
            f"an episode must be a list of frames, each a list of numbers, not {column.type}"
        ) from None
    width = offsets[1] if len(frames) else 0
    if not width or (np.diff(offsets) != width).any():
        raise DatasetError("a dataset needs frames, all with the same number of values")
    return numbers.reshape(-1, width), starts
