"""Packs chunks of tokens into the fixed-size batches that the transformer takes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from motionpiece.loss.problem import Array
from motionpiece.probe.corpus import END_CLASS, Rows

CONTEXT = 96
BATCH_SYMBOLS = 512
NO_TARGET = -1


class Sequences:
    """The model's inputs: one sequence of classes per chunk, or several for a long chunk.

    A chunk longer than the context is cut into sequences of about equal length.
    """

    def __init__(self, rows: Rows, class_of: Array) -> None:
        self._classes = class_of[rows.symbols]
        lengths = np.diff(rows.offsets)
        counts = -(-lengths // CONTEXT)
        self.row = row = np.repeat(np.arange(len(rows)), counts)
        rank = np.arange(len(row)) - np.repeat(np.cumsum(counts) - counts, counts)
        self._first_positions = rank * lengths[row] // counts[row]
        self._starts = rows.offsets[row] + self._first_positions
        self.lengths = np.diff(self._starts, append=len(self._classes))

    def batches(self, order: Array, symbols: int = BATCH_SYMBOLS) -> Iterator[tuple[Array, Array]]:
        """`pack` the sequences in this order, about `symbols` at a time."""
        ends = np.cumsum(self.lengths[order])
        count = max(1, round(int(ends[-1]) / symbols))
        cuts = np.searchsorted(ends, ends[-1] * np.arange(1, count) / count, side="right")
        for group in np.split(order, np.unique(cuts[cuts > 0])):
            yield self.pack(group)

    def shuffled_for_ever(self, seed: int) -> Iterator[Array]:
        rng = np.random.default_rng(seed)
        while True:
            for batch, _ in self.batches(rng.permutation(len(self.lengths))):
                yield batch

    def pack(self, sequences: Array) -> tuple[Array, Array]:
        """Packs these sequences into one batch.

        A lane is one row of the batch, as long as the longest sequence, and a slot is one place in
        a lane. Short sequences are put in the same lane where they fit.

        Returns two arrays. The first is (4, lanes, length): each slot's input class, position in
        its chunk, target class and sequence number. The second gives, for each slot, the index of
        its target among the rows' symbols, or -1 for padding.
        """
        sequences = sequences[np.argsort(-self.lengths[sequences], kind="stable")]
        lengths = self.lengths[sequences]
        length = int(lengths[0])
        filled: list[int] = []
        first_slots = []
        for size in lengths.tolist():
            lane = next((i for i, used in enumerate(filled) if used + size <= length), len(filled))
            if lane == len(filled):
                filled.append(0)
            first_slots.append(lane * length + filled[lane])
            filled[lane] += size

        sequence = np.repeat(np.arange(len(sequences)), lengths)
        within = np.arange(len(sequence)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        slots = np.array(first_slots)[sequence] + within
        index = self._starts[sequences][sequence] + within
        position = self._first_positions[sequences][sequence] + within
        # The end token doubles as the start token.
        previous = np.where(position > 0, self._classes[index - 1], END_CLASS)

        batch = np.empty((4, len(filled) * length), np.int32)
        batch.T[:] = (END_CLASS, 0, NO_TARGET, -1)
        batch[:, slots] = (previous, position, self._classes[index], sequence)
        sources = np.full(batch.shape[1], -1)
        sources[slots] = index
        return batch.reshape(4, -1, length), sources
