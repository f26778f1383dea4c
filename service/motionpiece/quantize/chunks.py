"""Cuts whole episodes into chunks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from motionpiece.quantize.arrays import Floats, Indices, Used
from motionpiece.quantize.kinds import Kind
from motionpiece.quantize.rotations import RotationGroup, in_use

_VALUES_PER_BLOCK = 2**17


@dataclass(frozen=True, eq=False)
class Recording:
    """Whole episodes of one robot. Episode `e` has rows `starts[e]` to `starts[e + 1]`."""

    actions: Floats  # (frames, len(columns))
    starts: Indices
    columns: Used
    state: Floats | None = None  # if given, a chunk is relative to this on its first frame
    weight: float = 1.0  # how much each of its chunks counts in a fit
    locate: Callable[[int], str] = "frame {}".format  # names a row, for a message
    chunks: tuple[Indices, Indices] | None = None  # if only some are kept: what `find` returns


@dataclass(frozen=True)
class Windowing:
    horizon: int
    stride: int
    kinds: Sequence[Kind]  # by the tokenizer's column
    relative: Sequence[bool]
    rotations: Sequence[RotationGroup] = ()

    def count(self, episode_lengths: Sequence[int] | Indices) -> int:
        return int((-(-np.asarray(episode_lengths, np.int64) // self.stride)).sum())

    def find(self, recording: Recording) -> tuple[Indices, Indices]:
        """The first row of each chunk, and how many of its frames lie in the episode."""
        if recording.chunks is not None:
            return recording.chunks
        starts = recording.starts
        counts = -(-np.diff(starts) // self.stride)
        within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        first = np.repeat(starts[:-1], counts) + within * self.stride
        return first, np.minimum(np.repeat(starts[1:], counts) - first, self.horizon)

    def cut(self, recording: Recording, first: Indices, valid: Indices) -> Floats:
        """(chunks, horizon, columns). Past its end an episode holds still."""
        frames = np.arange(self.horizon)
        rows = first[:, None] + np.minimum(frames, valid[:, None] - 1)
        chunks: Floats = recording.actions.take(rows, axis=0)
        if recording.state is not None:
            chunks = self.relative_to(recording.state[first], chunks, recording.columns)
        chunk, frame = np.nonzero(frames >= valid[:, None])
        for place, column in enumerate(recording.columns if len(chunk) else ()):
            chunks[chunk, frame, place] = self.kinds[column].still(chunks[chunk, frame, place])
        return chunks

    def slide(self, recording: Recording, first: Indices, valid: Indices) -> tuple[Floats, Indices]:
        """Returns frames, and the row among them at which each of the chunks of `cut` begins.

        Chunks overlap there as they do in the recording, unless they are relative. An episode is
        followed by the frames for which its last chunk holds still.
        """
        if recording.state is not None:
            chunks = self.cut(recording, first, valid)
            return chunks.reshape(-1, chunks.shape[2]), np.arange(len(first)) * self.horizon
        # A run of chunks goes on while each begins among the recorded frames of the one before.
        lasts = np.flatnonzero(np.append(first[1:] >= (first + valid)[:-1], True))
        begins, ends = first[np.append(0, lasts[:-1] + 1)], first[lasts] + self.horizon
        sizes = ends - begins
        shifts = np.cumsum(sizes) - ends
        rows = np.arange(sizes.sum()) - shifts.repeat(sizes)
        final = (first + valid - 1)[lasts].repeat(sizes)
        frames = recording.actions.take(np.minimum(rows, final), 0)
        past = np.flatnonzero(rows > final)
        for place, column in enumerate(recording.columns):
            frames[past, place] = self.kinds[column].still(frames[past, place])
        return frames, first + shifts.repeat(np.diff(lasts, prepend=-1))

    def relative_to(self, states: Floats, chunks: Floats, used: Used) -> Floats:
        """(B, H, D) chunks, less the (B, D) states in each relative column, the short way."""
        moves: Floats = (
            chunks - np.where(np.take(self.relative, used), states, 0).astype(float)[:, None]
        )
        for place, column in enumerate(used):
            if self.relative[column]:
                moves[..., place] = self.kinds[column].shortest(moves[..., place])
        for group, places in self._relative_rotations(used):
            state, pose = (group.to_quaternions(a[..., places]) for a in (states[:, None], chunks))
            moves[..., places] = group.from_quaternions(group.between(state, pose))
        return moves

    def absolute(self, states: Floats, moves: Floats, used: Used) -> Floats:
        """The inverse of `relative_to`."""
        chunks: Floats = (
            moves + np.where(np.take(self.relative, used), states, 0).astype(float)[:, None]
        )
        for group, places in self._relative_rotations(used):
            state, turn = (group.to_quaternions(a[..., places]) for a in (states[:, None], moves))
            chunks[..., places] = group.from_quaternions(group.compose(state, turn))
        return chunks

    def _relative_rotations(self, used: Used) -> Iterator[tuple[RotationGroup, list[int]]]:
        return in_use((g for g in self.rotations if self.relative[g.columns[0]]), used)

    def blocks(self, recording: Recording) -> Iterator[tuple[Indices, Indices, Floats]]:
        """`find` and `cut`, in blocks that fit the processor's cache."""
        first, valid = self.find(recording)
        size = max(1, _VALUES_PER_BLOCK // (self.horizon * len(recording.columns)))
        for start in range(0, len(first), size):
            block = slice(start, start + size)
            yield first[block], valid[block], self.cut(recording, first[block], valid[block])
