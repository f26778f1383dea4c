"""A shard of a fit: whole episodes, and each step that the driver asks of them.

The same object runs in the driver's process or in a Ray actor.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from motionpiece import _native
from motionpiece.cells.trainer import Merge, TrainingPlan
from motionpiece.errors import DatasetError
from motionpiece.quantize import variation
from motionpiece.quantize.chunks import Floats, Indices, Recording, Windowing
from motionpiece.quantize.column import Column, native_quantizer
from motionpiece.quantize.error import bounded_error
from motionpiece.quantize.statistics import SortedColumns
from motionpiece.quantize.trials import Histogram, Trial, run_trial
from motionpiece.tokenizer.model import Model

Source = Callable[[], tuple[list[Recording], list[Any]]]
"""Reads a shard's episodes. Also returns notes for the driver, such as what it skipped."""
Used = tuple[int, ...]


@dataclass(frozen=True)
class Contents:
    chunks: Counter[Used]  # by robot
    extremes: NDArray[np.float64]  # (columns, 2)
    checksum: int  # the sum of the episodes' hashes
    notes: list[Any]


def calls_to_repeat(past: Sequence[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Of the (method, arguments) calls so far, those that bring a new FitShard up to date."""
    corpora = [place for place, (method, _) in enumerate(past) if method == "quantize"]
    if not corpora:
        return [call for call in past if call[0] in ("read", "sample", "sort", "keep_exact")]
    merges = [
        m for method, args in past[corpora[-1] :] if method in ("apply", "replay") for m in args[0]
    ]
    loading = [call for call in past if call[0] in ("read", "sample", "keep_exact")]
    return [*loading, past[corpora[-1]], ("replay", (merges,))]


class FitShard:
    def __init__(self, source: Source, windowing: Windowing) -> None:
        self._source, self._windowing = source, windowing
        self._recordings: list[tuple[Recording, variation.Seeds]] = []
        self._samples: list[tuple[Used, Floats, variation.Seeds]] = []
        self._checksum = self._copies = 0
        self._sorted = SortedColumns([])
        self._resting: Sequence[Floats] = ()
        self._native: _native.Shard

    def read(self) -> Contents:
        recordings, notes = self._source()
        self._recordings = [(r, variation.episode_seeds(r)) for r in recordings if len(r.actions)]
        self._checksum = sum(sum(seeds.tolist()) for _, seeds in self._recordings)
        chunks: Counter[Used] = Counter()
        extremes = np.tile([np.inf, -np.inf], (len(self._windowing.delta), 1))
        for recording, _ in self._recordings:
            used = list(recording.columns)
            chunks[recording.columns] += self._windowing.count(np.diff(recording.starts))
            blocks: Iterable[Floats] = [recording.actions]
            if recording.state is not None:
                blocks = (block for _, _, block in self._windowing.blocks(recording))
            for block in blocks:
                by_column = np.ascontiguousarray(block.reshape(-1, len(used)).T)
                extremes[used, 0] = np.minimum(extremes[used, 0], by_column.min(axis=1))
                extremes[used, 1] = np.maximum(extremes[used, 1], by_column.max(axis=1))
        return Contents(chunks, extremes + 0.0, self._checksum, notes)

    def sample(self, one_in: Mapping[Used, int], copies: int, checksums: Sequence[int]) -> None:
        """Sets aside the chunks that trials run on. `checksums` are what the shards first read."""
        if self._checksum not in checksums:
            raise DatasetError(
                "the input changed during the fit: a restarted shard read other values"
            )
        self._copies, found = copies, dict[Used, list[tuple[Floats, variation.Seeds]]]()
        for recording, episode_seeds in self._recordings:
            first, valid = self._windowing.find(recording)
            seeds = variation.chunk_seeds(recording, episode_seeds, first)
            chosen = seeds % np.uint64(one_in[recording.columns]) == 0
            chunks = self._windowing.cut(recording, first[chosen], valid[chosen])
            found.setdefault(recording.columns, []).append((chunks, seeds[chosen]))
        self._samples = [
            (used, np.concatenate([c for c, _ in parts]), np.concatenate([s for _, s in parts]))
            for used, parts in found.items()
        ]

    def sort(self) -> list[tuple[int, NDArray[np.float64]]]:
        """Starts the statistics: on all frames or, for a relative column, on the sample."""
        frames = [(recording.columns, recording.actions) for recording, _ in self._recordings]
        sample = [(used, chunks) for used, chunks, _ in self._samples]
        pieces: list[list[Floats]] = [[] for _ in self._windowing.delta]
        for relative, arrays in ((False, frames), (True, sample)):
            for used, array in arrays:
                for place, column in enumerate(used):
                    if self._windowing.relative[column] == relative:
                        pieces[column].append(array[..., place].reshape(-1))
        self._sorted = SortedColumns(pieces)
        return self._sorted.outline()

    def count_at_most(self, probes: Iterable[NDArray[np.float64]]) -> list[Indices]:
        return self._sorted.count_at_most(probes)

    def resting_candidates(self) -> list[NDArray[np.float64]]:
        return self._sorted.resting_candidates()

    def keep_exact(self, resting: Sequence[Floats]) -> None:
        """Names each column's values that varied copies leave alone."""
        self._resting = resting

    def trial(self, contenders: Sequence[Sequence[Column]]) -> list[list[Trial]]:
        samples = []
        for used, chunks, seeds in self._samples:
            # Each sample chunk stands for one of its copies, as training will see them.
            copy_of = variation.mix(seeds) % np.uint64(self._copies + 1)
            copies = [
                variation.varied(
                    chunks[these], seeds[these], copy, contenders[0], self._resting, used
                )
                for copy in range(self._copies + 1)
                for these in [copy_of == copy]
            ]
            samples.append((used, np.concatenate(copies, dtype=float)))
        return [run_trial(columns, self._windowing.horizon, samples) for columns in contenders]

    def quantize(self, columns: Sequence[Column], plan: TrainingPlan) -> None:
        self._sorted = SortedColumns([])
        self._native = plan.new_shard()
        quantizer = native_quantizer(columns, self._windowing.horizon)
        for used, chunks, seeds in self._blocks():
            for copy in range(self._copies + 1):
                block = variation.varied(chunks, seeds, copy, columns, self._resting, used)
                quantizer.add_to_shard(self._native, block, used)

    def census(self, span: int) -> NDArray[np.uint8]:
        return self._native.census(span)

    def apply(self, merges: Sequence[Merge]) -> NDArray[np.uint8]:
        return self._native.apply(merges)

    def replay(self, merges: Sequence[Merge]) -> None:
        self._native.replay(merges)

    def lengths(self, model: Model) -> Histogram:
        """How many of the real chunks take each number of tokens."""
        if self._copies:
            rows = (model.native.encode_flat(c, used, 1)[1] for used, c, _ in self._blocks())
            return Histogram.of(np.concatenate([np.empty(0, np.int64), *map(np.diff, rows)]))
        counts = self._native.length_counts()
        return Histogram(np.flatnonzero(counts), counts[counts > 0])

    def sample_errors(self, model: Model) -> NDArray[np.float64]:
        """Each column's largest error on the sample."""
        largest = np.zeros(len(model.columns))
        for used, chunks, _ in self._samples:
            tokens, offsets = model.native.encode_flat(chunks, used, 1)
            decoded, _ = model.native.decode(tokens.astype(np.int64), offsets, used, True, 1)
            errors = bounded_error([model.columns[index] for index in used], chunks, decoded)
            found = errors.max(axis=0, initial=0).max(axis=0)
            largest[list(used)] = np.maximum(largest[list(used)], found)
        return largest

    def _blocks(self) -> Iterator[tuple[Used, Floats, variation.Seeds]]:
        for recording, seeds in self._recordings:
            for first, _, chunks in self._windowing.blocks(recording):
                yield recording.columns, chunks, variation.chunk_seeds(recording, seeds, first)
