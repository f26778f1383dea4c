"""The work of a worker: encode and decode one segment of episodes, and count what is seen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from motionpiece.datasets import Episodes, Segment
from motionpiece.encoded.inputs import EncodedBlock, encoded_block
from motionpiece.errors import OutOfReachError
from motionpiece.evaluation.costs import tokens_alone
from motionpiece.evaluation.imitation import waypoints
from motionpiece.evaluation.tally import (
    SQUARES_SCALE,
    ChunkAddress,
    EpisodeTokens,
    ExampleCandidate,
    FarValue,
    Tally,
    WrongTokenTrial,
)
from motionpiece.quantize.arrays import Floats, Indices
from motionpiece.quantize.hashing import mix
from motionpiece.tokenizer.signals import separate_kinds, separated
from motionpiece.tokenizer.tokenizer import Tokenizer

Draws = NDArray[np.uint64]


class CountingTask(NamedTuple):
    """A segment, with what a worker must know about it."""

    number: int
    dataset_number: int
    segment: Segment
    first_episode: int  # the place of the segment's first among the dataset's scored episodes
    used: tuple[int, ...]  # for each of its columns, the tokenizer's column
    cost_rate: float  # the share of chunks whose columns are also encoded one by one

    def __str__(self) -> str:
        ids = self.segment.episode_ids
        return f"{self.segment.dataset}, episodes {ids[0]} to {ids[-1]}"


@dataclass(frozen=True)
class Counting:
    """The function that workers run: it turns a task into a tally."""

    tokenizer: Tokenizer
    stride: int
    trial_rate: float  # the share of chunks that get a wrong-token trial
    probe_rate: float  # the share of chunks that are kept for the probe

    def __call__(self, task: CountingTask) -> Tally:
        return _SegmentCount(self, task, task.segment.read()).count()


def count_shared(tokens: NDArray[np.int32], lengths: Indices, follows: NDArray[np.bool_]) -> int:
    """How many tokens, with repeats, the rows marked in `follows` share with the row before."""
    if not len(tokens):
        return 0
    width = int(tokens.max()) + 1
    rows = np.repeat(np.arange(len(lengths)), lengths)
    keys, counts = np.unique(rows * width + tokens, return_counts=True)
    earlier = np.searchsorted(keys, keys - width)
    found = (keys[earlier] == keys - width) & follows[keys // width]
    return int(np.minimum(counts, counts[earlier])[found].sum())


def _drawn(draws: Draws, rate: float) -> NDArray[np.bool_]:
    """Selects about the share `rate` of the chunks, by their random numbers."""
    return (draws >> np.uint64(11)) < rate * 2**53


class _SegmentCount:
    def __init__(self, counting: Counting, task: CountingTask, episodes: Episodes) -> None:
        self.counting, self.task, self.episodes = counting, task, episodes
        self.tokenizer, self.dataset = counting.tokenizer, task.segment.dataset
        self.used = list(task.used)
        kinds = separate_kinds(self.tokenizer)
        self.kinds = [kinds[index] for index in self.used]
        self.tolerance = self.tokenizer.tolerance[self.used]
        self.tally = Tally.empty(self.tokenizer.vocab_size, self.tokenizer.action_dim)
        self.last_row, self.last_first = np.zeros(0, np.int32), -self.counting.stride - 1
        self.sampled: list[tuple[Indices, Indices, NDArray[np.int32], Floats]] = []

    def count(self) -> Tally:
        episodes, tally = self.episodes, self.tally
        tally.dataset = self.task.dataset_number
        tally.episodes, tally.frames = len(np.unique(episodes.positions)), len(episodes.actions)
        tally.skipped += episodes.skipped
        for block in self._blocks():
            episode = np.searchsorted(episodes.starts, block.first, side="right") - 1
            frame = block.first - episodes.starts[episode]
            lengths, draws = np.diff(block.offsets), self._draws(episode, frame)
            self._count_tokens(block, lengths, draws)
            self._count_errors(block)
            inside = self.tokenizer.within_envelope(block.chunks, columns=self.used)
            tally.outside_envelope += int((~inside).sum())
            bare, bare_lengths = self._without_ends(block)
            self._count_overlap(block.first, bare, bare_lengths, frame)
            self._try_wrong_tokens(block, lengths, mix(draws))
            if (costed := _drawn(draws, self.task.cost_rate)).any():
                tally.tokens_alone += tokens_alone(self.tokenizer, self.used, block.chunks[costed])
            kept = _drawn(draws, self.counting.probe_rate)
            points = waypoints(self.kinds, separated(self.tokenizer, self.used, block.chunks[kept]))
            tokens = bare[kept.repeat(bare_lengths)]
            self.sampled.append((episode[kept], bare_lengths[kept], tokens, points))
        if self.sampled:
            self._group_sample()
        return tally

    def _blocks(self) -> Iterator[EncodedBlock]:
        """All chunks that can be encoded."""
        episodes, used = self.episodes, self.task.used
        windowing = self.tokenizer.windowing(self.counting.stride)
        for first, valid, chunks in windowing.blocks(episodes.recording(used)):
            kept = np.ones(len(first), bool)
            for chunk in self._count_far(first, valid, chunks):
                kept[chunk] = self._encodes(chunks[chunk])
            if not kept.all():
                self.tally.unencodable += int((~kept).sum())
                first, valid, chunks = first[kept], valid[kept], chunks[kept]
            if len(first):
                yield encoded_block(self.tokenizer, episodes, used, first, valid, chunks)

    def _count_far(self, first: Indices, valid: Indices, chunks: Floats) -> Indices:
        """Counts, and returns, the chunks that have a value beyond reach."""
        columns = [self.tokenizer.columns[index] for index in self.used]
        lowest, highest = np.array([(column.lowest, column.highest) for column in columns]).T
        beyond = (chunks < lowest) | (chunks > highest)
        beyond[..., [column.kind.grouped for column in columns]] = False  # any rotation is in reach
        if not beyond.any():
            return np.empty(0, np.int64)
        chunk, frame, place = np.nonzero(beyond)
        rows = first[chunk] + np.minimum(frame, valid[chunk] - 1)
        row, column = divmod(int((rows * len(columns) + place).min()), len(columns))
        where = self.episodes.locate(row)
        self.tally.offer_far(FarValue(self.task.number, row, self.used[column], where))
        by_column = beyond.any(axis=1).sum(axis=0).tolist()
        self.tally.far_by_column += Counter(dict(zip(self.used, by_column, strict=True)))
        far = np.unique(chunk)
        self.tally.far_chunks += len(far)
        return far

    def _encodes(self, chunk: Floats) -> bool:
        try:
            self.tokenizer.encode(chunk, columns=self.used)
        except OutOfReachError:
            return False
        return True

    def _draws(self, episode: Indices, frame: Indices) -> Draws:
        """A random number for each chunk, hashed from its dataset, episode and frame.

        Samples are chosen by it, so they are the same however the data is cut into segments.
        """
        draws = mix(np.full(len(frame), self.task.dataset_number + 1, np.uint64))
        for key in (self.episodes.episode_index[episode], frame):
            draws = mix(draws + key.astype(np.uint64))
        return draws

    def _address(self, block: EncodedBlock, chunk: int) -> ChunkAddress:
        return ChunkAddress(self.task.number, int(block.first[chunk]))

    def _count_tokens(self, block: EncodedBlock, lengths: Indices, draws: Draws) -> None:
        self.tally.token_counts += np.bincount(block.tokens, minlength=self.tokenizer.vocab_size)
        padded = block.valid < self.tokenizer.horizon
        order = np.lexsort((draws, padded, lengths))
        distinct, firsts, counts = np.unique(lengths[order], return_index=True, return_counts=True)
        for length, chunk, count in zip(distinct.tolist(), order[firsts], counts, strict=True):
            self.tally.lengths[length] += int(count)
            candidate = ExampleCandidate(
                bool(padded[chunk]), int(draws[chunk]), self._address(block, chunk)
            )
            self.tally.offer(length, candidate)

    def _count_errors(self, block: EncodedBlock) -> None:
        tally = self.tally
        decoded = self.tokenizer.decode_flat(block.tokens, block.offsets, columns=self.used)
        error = self.tokenizer.error(block.chunks, decoded, columns=self.used)
        largest = error.max(axis=0).max(axis=0)
        tally.largest_error[self.used] = np.maximum(tally.largest_error[self.used], largest)

        squares = np.square(error / self.tolerance).sum(axis=1)
        scaled = np.rint(squares * SQUARES_SCALE).astype(np.int64)
        tally.squares.update(dict(zip(self.used, scaled.sum(axis=0).tolist(), strict=True)))
        tally.values.update(dict.fromkeys(self.used, len(error) * self.tokenizer.horizon))
        means = scaled.sum(axis=1) // len(self.used)
        # A tie goes to the last chunk, as it does when `max` compares blocks and segments below.
        chunk = len(means) - 1 - int(means[::-1].argmax())
        tally.worst = max(tally.worst, (int(means[chunk]), self._address(block, chunk)))

    def _without_ends(self, block: EncodedBlock) -> tuple[NDArray[np.int32], Indices]:
        """Returns the tokens and the rows' lengths without the end token, which every row has."""
        if self.tokenizer.end_token is None:
            return block.tokens, np.diff(block.offsets)
        return np.delete(block.tokens, block.offsets[1:] - 1), np.diff(block.offsets) - 1

    def _count_overlap(
        self, first: Indices, own: NDArray[np.int32], lengths: Indices, frame: Indices
    ) -> None:
        # The chunk before may have been left out as beyond reach.
        adjacent = np.diff(first, prepend=self.last_first) == self.counting.stride
        follows, self.last_first = adjacent & (frame > 0), int(first[-1])
        # An episode may go on from the block before, so that block's last row is put in front.
        tokens = np.concatenate([self.last_row, own])
        lengths = np.append(len(self.last_row), lengths)
        self.tally.neighbour_tokens += int((lengths[:-1] + lengths[1:])[follows].sum())
        self.tally.shared_tokens += 2 * count_shared(tokens, lengths, np.append(False, follows))
        self.last_row = tokens[len(tokens) - lengths[-1] :]

    def _try_wrong_tokens(self, block: EncodedBlock, lengths: Indices, draws: Draws) -> None:
        """Replaces one token of each sampled chunk by any other id."""
        vocab_size = self.tokenizer.vocab_size
        chosen = np.flatnonzero(_drawn(draws, self.counting.trial_rate) & (lengths > 0))
        if not len(chosen) or vocab_size < 2:
            return
        rows = []
        for chunk, draw in zip(chosen, mix(draws[chosen]).tolist(), strict=True):
            row = block.tokens[block.offsets[chunk] : block.offsets[chunk + 1]].tolist()
            shift, position = divmod(draw, len(row))
            row[position] = (row[position] + 1 + shift % (vocab_size - 1)) % vocab_size
            rows.append(row)
        chunks = block.chunks[chosen]
        # The first frame stands in for the pose that a robot would pass as its fallback.
        decoded, statuses = self.tokenizer.decode(
            rows, repair=True, columns=self.used, fallback=chunks[:, 0], return_status=True
        )
        error = self.tokenizer.error(chunks, decoded, columns=self.used) / self.tolerance
        self.tally.trials += [
            WrongTokenTrial(largest, not status.ok, status.held == "fallback")
            for largest, status in zip(error.max(axis=(1, 2)).tolist(), statuses, strict=True)
        ]

    def _group_sample(self) -> None:
        """Sorts the chunks that were sampled for the probe into their episodes."""
        episode, lengths, tokens, points = map(np.concatenate, zip(*self.sampled, strict=True))
        offsets = np.append(0, np.cumsum(lengths))
        stored = self.episodes.positions[episode]  # Pieces of one episode stay on one side.
        numbers, starts, counts = np.unique(stored, return_index=True, return_counts=True)
        self.tally.probe_sample = [
            EpisodeTokens(
                self.dataset,
                self.task.first_episode + int(number),
                tokens[offsets[start] : offsets[stop]],
                lengths[start:stop],
                points[start:stop],
                self.task.used,
            )
            for number, start, stop in zip(numbers, starts, starts + counts, strict=True)
        ]
