"""The work of a worker: encode and decode one unit of episodes, and count what is seen."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from motionpiece.datasets import Episodes, Unit
from motionpiece.evaluation.tally import (
    SQUARES_SCALE,
    Candidate,
    EpisodeTokens,
    Mistake,
    Place,
    Tally,
)
from motionpiece.pipeline.inputs import Block, encoded_blocks
from motionpiece.quantize.chunks import Indices
from motionpiece.quantize.variation import mix
from motionpiece.tokenizer.tokenizer import Tokenizer

Lots = NDArray[np.uint64]


class Share(NamedTuple):
    """A unit, with what a worker must know about it."""

    number: int
    dataset_number: int
    unit: Unit
    used: tuple[int, ...]  # for each of its columns, the tokenizer's column

    def __str__(self) -> str:
        ids = self.unit.episode_ids
        return f"{self.unit.dataset}, episodes {ids[0]} to {ids[-1]}"


@dataclass(frozen=True)
class Counting:
    """Turns a share into a tally. The rates are the parts of all chunks that are sampled."""

    tokenizer: Tokenizer
    stride: int
    mistake_rate: float
    probe_rate: float

    def __call__(self, share: Share) -> Tally:
        return _UnitCount(self, share, share.unit.read()).run()


def count_shared(tokens: NDArray[np.int32], lengths: Indices, follows: NDArray[np.bool_]) -> int:
    """The tokens, with repeats, that each row marked in `follows` shares with the row before."""
    if not len(tokens):
        return 0
    width = int(tokens.max()) + 1
    rows = np.repeat(np.arange(len(lengths)), lengths)
    keys, counts = np.unique(rows * width + tokens, return_counts=True)
    earlier = np.searchsorted(keys, keys - width)
    found = (keys[earlier] == keys - width) & follows[keys // width]
    return int(np.minimum(counts, counts[earlier])[found].sum())


def _drawn(lots: Lots, rate: float) -> NDArray[np.bool_]:
    return (lots >> np.uint64(11)) < rate * 2**53


class _UnitCount:
    def __init__(self, counting: Counting, share: Share, episodes: Episodes) -> None:
        self.counting, self.share, self.episodes = counting, share, episodes
        self.tokenizer, self.dataset = counting.tokenizer, share.unit.dataset
        self.used = list(share.used)
        self.tolerance = self.tokenizer.tolerance[self.used]
        self.tally = Tally.empty(self.tokenizer.vocab_size, self.tokenizer.action_dim)
        self.last_row = np.zeros(0, np.int32)
        self.sampled: list[tuple[Indices, Indices, NDArray[np.int32]]] = []

    def run(self) -> Tally:
        episodes, tally = self.episodes, self.tally
        tally.episodes[self.dataset] = len(episodes.episode_index)
        tally.frames[self.dataset] = len(episodes.actions)
        tally.skipped += episodes.skipped
        blocks = encoded_blocks(self.tokenizer, episodes, self.share.used, self.counting.stride)
        for block in blocks:
            episode = np.searchsorted(episodes.starts, block.first, side="right") - 1
            frame = block.first - episodes.starts[episode]
            lengths, lots = np.diff(block.offsets), self._lots(episode, frame)
            self._count_tokens(block, lengths, lots)
            self._count_errors(block)
            self._count_overlap(block, lengths, frame > 0)
            self._make_mistakes(block, lengths, mix(lots))
            kept = _drawn(lots, self.counting.probe_rate)
            self.sampled.append((episode[kept], lengths[kept], block.tokens[kept.repeat(lengths)]))
        if self.sampled:
            self._group_sample()
        return tally

    def _lots(self, episode: Indices, frame: Indices) -> Lots:
        """A random number per chunk that depends only on which chunk it is, not on its unit."""
        lots = mix(np.full(len(frame), self.share.dataset_number + 1, np.uint64))
        for part in (self.episodes.episode_index[episode], frame):
            lots = mix(lots + part.astype(np.uint64))
        return lots

    def _place(self, block: Block, chunk: int) -> Place:
        return Place(self.share.number, int(block.first[chunk]))

    def _count_tokens(self, block: Block, lengths: Indices, lots: Lots) -> None:
        self.tally.token_counts += np.bincount(block.tokens, minlength=self.tokenizer.vocab_size)
        padded = block.valid < self.tokenizer.horizon
        order = np.lexsort((lots, padded, lengths))
        distinct, firsts, counts = np.unique(lengths[order], return_index=True, return_counts=True)
        for length, chunk, count in zip(distinct.tolist(), order[firsts], counts, strict=True):
            self.tally.lengths[self.dataset, length] += int(count)
            candidate = Candidate(bool(padded[chunk]), int(lots[chunk]), self._place(block, chunk))
            self.tally.offer(length, candidate)

    def _count_errors(self, block: Block) -> None:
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
        # The last of equals, as `max` chooses among places.
        chunk = len(means) - 1 - int(means[::-1].argmax())
        tally.worst = max(tally.worst, (int(means[chunk]), self._place(block, chunk)))

    def _count_overlap(self, block: Block, lengths: Indices, follows: NDArray[np.bool_]) -> None:
        # An episode may go on from the block before, so that block's last row is put in front.
        tokens = np.concatenate([self.last_row, block.tokens])
        lengths = np.append(len(self.last_row), lengths)
        self.tally.neighbour_tokens += int((lengths[:-1] + lengths[1:])[follows].sum())
        self.tally.shared_tokens += 2 * count_shared(tokens, lengths, np.append(False, follows))
        self.last_row = block.tokens[block.offsets[-2] :]

    def _make_mistakes(self, block: Block, lengths: Indices, lots: Lots) -> None:
        """Replaces one token of each sampled chunk by any other id."""
        vocab_size = self.tokenizer.vocab_size
        chosen = np.flatnonzero(_drawn(lots, self.counting.mistake_rate) & (lengths > 0))
        if not len(chosen) or vocab_size < 2:
            return
        rows = []
        for chunk, lot in zip(chosen, mix(lots[chosen]).tolist(), strict=True):
            row = block.tokens[block.offsets[chunk] : block.offsets[chunk + 1]].tolist()
            shift, position = divmod(lot, len(row))
            row[position] = (row[position] + 1 + shift % (vocab_size - 1)) % vocab_size
            rows.append(row)
        chunks = block.chunks[chosen]
        # The first frame stands in for the pose that a robot would pass as its fallback.
        decoded, statuses = self.tokenizer.decode(
            rows, repair=True, columns=self.used, fallback=chunks[:, 0], return_status=True
        )
        error = self.tokenizer.error(chunks, decoded, columns=self.used) / self.tolerance
        self.tally.mistakes += [
            Mistake(largest, not status.ok)
            for largest, status in zip(error.max(axis=(1, 2)).tolist(), statuses, strict=True)
        ]

    def _group_sample(self) -> None:
        episode, lengths, tokens = map(np.concatenate, zip(*self.sampled, strict=True))
        offsets = np.append(0, np.cumsum(lengths))
        numbers, starts, counts = np.unique(episode, return_index=True, return_counts=True)
        self.tally.probe_sample = [
            EpisodeTokens(
                self.dataset,
                int(self.episodes.episode_index[number]),
                tokens[offsets[start] : offsets[stop]],
                lengths[start:stop],
            )
            for number, start, stop in zip(numbers, starts, starts + counts, strict=True)
        ]
