"""A shard of a fit: whole episodes, and each step that the driver asks of them.

The same object runs in the driver's process or in a Ray actor.
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from motionpiece import _native
from motionpiece.cells.trainer import NativeShard, TrainingPlan
from motionpiece.errors import DatasetError
from motionpiece.fit.copies import chunk_seeds, episode_seeds, times_seen, varied
from motionpiece.fit.drawing import drawn
from motionpiece.fit.envelope import Centres, coded_extremes
from motionpiece.fit.orientation import rotation_moments
from motionpiece.fit.percentiles import SortedColumns
from motionpiece.fit.shard import Contents
from motionpiece.quantize.arrays import Floats, Indices, Used
from motionpiece.quantize.bases.basis import Basis, SampleChunks
from motionpiece.quantize.chunks import Recording, Windowing
from motionpiece.quantize.column import Column, Outline
from motionpiece.quantize.hashing import Seeds, episode_hashes, mix
from motionpiece.quantize.kinds.discrete import with_distinct
from motionpiece.quantize.rotations import RotationGroup, signals
from motionpiece.quantize.summary import Histogram
from motionpiece.tokenizer.model import Model
from motionpiece.tokenizer.seen import lowest_hashes


class EpisodeShard(NativeShard):
    """`FitShard` says what each step does."""

    def __init__(
        self, source: Callable[[], Iterable[tuple[Recording, float]]], windowing: Windowing
    ) -> None:
        """`source` reads each recording, and gives the share of its chunks to keep."""
        self._source, self._windowing = source, windowing
        self._recordings: list[tuple[Recording, Seeds]] = []
        self._samples: list[tuple[Used, Floats, Seeds]] = []
        self._checksum = self._copies = 0
        self._sorted: SortedColumns | None = None
        self._holds_all = True
        self._distinct = [np.empty(0, np.float32) for _ in windowing.kinds]  # of frames let go
        self._resting: Sequence[Floats] = ()
        self._rotations: Sequence[RotationGroup] = ()
        self._rates: Mapping[float, float] = {}
        self._real: list[tuple[Used, int, int]] = []  # the trainer's chunks that are no copies
        self._knows_lengths = False  # does the trainer have each of those once, and whole?

    def read(self, names: Sequence[str]) -> Contents:
        chunks, weights, seen = Counter[Used](), Counter[float](), [lowest_hashes([])]
        moments = rotation_moments(self._windowing, names, [])
        extremes = np.tile([np.inf, -np.inf], (len(self._windowing.kinds), 1))
        for whole, share in self._source():
            if not len(whole.actions):
                continue
            hashes = episode_hashes(whole.actions, whole.starts, whole.columns)
            seeds = episode_seeds(whole, hashes)
            self._checksum += sum(seeds.tolist())
            seen.append(lowest_hashes(hashes))
            moments += rotation_moments(self._windowing, names, [whole])
            for used, block in self._values_of(whole):
                lowest, highest = _native.extremes(np.ascontiguousarray(block))
                extremes[used, 0] = np.minimum(extremes[used, 0], lowest)
                extremes[used, 1] = np.maximum(extremes[used, 1], highest)
                for column, values in zip(used, block.T, strict=True) if share < 1 else ():
                    self._distinct[column] = with_distinct(self._distinct[column], values)
            self._holds_all &= share == 1
            kept = drawn(whole, seeds, share, self._windowing)
            if count := len(self._windowing.find(kept)[0]):
                self._recordings.append((kept, seeds))
                chunks[kept.columns] += count
                weights[kept.weight] += count
        return Contents(
            chunks, weights, moments, extremes, self._checksum, lowest_hashes(np.concatenate(seen))
        )

    def draw_sample(
        self,
        one_in: Mapping[Used, int],
        copies: int,
        checksums: Sequence[int],
        rates: Mapping[float, float],
    ) -> None:
        if self._checksum not in checksums:
            raise DatasetError(
                "the input changed during the fit: a restarted shard read other values"
            )
        self._copies, self._rates = copies, rates
        found = dict[Used, list[tuple[Floats, Seeds]]]()
        for recording, by_episode in self._recordings:
            _native.check_interrupt()
            first, valid = self._windowing.find(recording)
            seeds = chunk_seeds(recording, by_episode, first)
            chosen = seeds % np.uint64(one_in[recording.columns]) == 0
            chunks = self._windowing.cut(recording, first[chosen], valid[chosen])
            found.setdefault(recording.columns, []).append((chunks, seeds[chosen]))
        self._samples = [
            (used, np.concatenate([c for c, _ in parts]), np.concatenate([s for _, s in parts]))
            for used, parts in found.items()
        ]

    def distinct_values(self) -> tuple[Indices, Floats]:
        return self._sort().distinct_values(self._distinct)

    def count_at_most(self, probes: Floats) -> Indices:
        return self._sort().count_at_most(probes)

    def resting_candidates(self) -> Floats:
        return self._sort().resting_candidates()

    def prepare(self, resting: Sequence[Floats], rotations: Sequence[RotationGroup]) -> None:
        self._resting, self._rotations = resting, rotations

    def count_on_sample(
        self, outlines: Sequence[Outline], count: Callable[[SampleChunks], Any]
    ) -> Any:
        sample = []
        for used, actions, seeds in self._samples:
            chunks = signals(self._rotations, used, actions)
            # Each sample chunk stands for one of its copies.
            copy_of = mix(seeds) % np.uint64(self._copies + 1)
            copies = [
                varied(chunks[these], seeds[these], copy, outlines, self._resting, used)
                for copy in range(self._copies + 1)
                for these in [copy_of == copy]
            ]
            sample.append((used, np.concatenate(copies, dtype=float)))
        return count(sample)

    def coded_extremes(self, centres: Centres) -> NDArray[np.float64]:
        whole = self._recordings if self._holds_all else self._source()
        return coded_extremes((r for r, _ in whole), self._windowing, self._rotations, centres)

    def quantize(
        self, basis: Basis, columns: Sequence[Column], plan: TrainingPlan, again: bool
    ) -> None:
        self._sorted = None  # the atoms need its memory
        self.native, self._real = plan.new_shard(), []
        quantizer = basis.quantizer(columns, self._windowing.horizon)
        robots = {recording.columns for recording, _ in self._recordings}
        self._knows_lengths = not self._rates and all(map(quantizer.is_trained_whole, robots))
        for recording, actions, seeds in self._blocks(keep=again or not self._knows_lengths):
            used, rate = recording.columns, self._rates.get(recording.weight, 1.0)
            chunks = signals(self._rotations, used, actions)
            times = times_seen(seeds, rate * (self._copies + 1))
            for copy in range(times.max()):
                these = slice(None) if copy < times.min() else times > copy
                block = varied(chunks[these], seeds[these], copy, columns, self._resting, used)
                first = len(self.native)
                quantizer.add_to_shard(self.native, block, used)
                self._real += [(used, first, len(self.native))] * (copy == 0)

    def lengths(self, model: Model, as_trained: bool) -> Histogram:
        found = [Histogram.of(np.empty(0, np.int64))]
        if not (as_trained and self._knows_lengths):
            rows = (model.native.encode_flat(c, r.columns, 1)[1] for r, c, _ in self._blocks())
            return Histogram.merged([*found, *(Histogram.of(np.diff(ends)) for ends in rows)])
        for used, first, end in self._real:
            counts = self.native.length_counts(first, end)
            head = sum(len(model.columns[index].head) for index in used)
            unmerged = head + (model.end_token is not None)
            found.append(Histogram(np.flatnonzero(counts) + unmerged, counts[counts > 0]))
        return Histogram.merged(found)

    def sample_errors(self, model: Model) -> NDArray[np.float64]:
        largest = np.zeros(len(model.columns))
        for used, chunks, _ in self._samples:
            tokens, offsets = model.native.encode_flat(chunks, used, 1)
            decoded, _ = model.native.decode(tokens.astype(np.int64), offsets, used, None, 1)
            found = model.error(used, chunks, decoded).max(axis=0, initial=0).max(axis=0)
            largest[list(used)] = np.maximum(largest[list(used)], found)
        return largest

    def _values_of(self, recording: Recording) -> Iterator[tuple[list[int], Floats]]:
        """Columns with their values in any chunk, and in any frame that statistics are taken on."""
        used = np.array(recording.columns)
        absolute = ~np.take(self._windowing.relative, used)
        if absolute.any():
            yield (
                used[absolute].tolist(),
                recording.actions[:, slice(None) if absolute.all() else absolute],
            )
        if recording.state is not None:
            for _, _, chunks in self._windowing.blocks(recording):
                _native.check_interrupt()
                yield used.tolist(), chunks.reshape(-1, len(used))

    def _sort(self) -> SortedColumns:
        """Sorts all frames, or the first of each drawn chunk. A relative column has the sample."""
        if self._sorted is not None:
            return self._sorted
        frames = [
            (r.columns, r.actions if r.chunks is None else r.actions[r.chunks[0]])
            for r, _ in self._recordings
        ]
        sample = [(used, chunks) for used, chunks, _ in self._samples]
        by_column: list[list[Floats]] = [[] for _ in self._windowing.kinds]
        for relative, arrays in ((False, frames), (True, sample)):
            for used, array in arrays:
                for place, column in enumerate(used):
                    if self._windowing.relative[column] == relative:
                        by_column[column].append(array[..., place].reshape(-1))
        self._sorted = SortedColumns(by_column)
        return self._sorted

    def _blocks(self, keep: bool = True) -> Iterator[tuple[Recording, Floats, Seeds]]:
        waiting = deque(self._recordings)
        if not keep:
            self._recordings = []
        while waiting:
            recording, seeds = waiting.popleft()
            for first, _, chunks in self._windowing.blocks(recording):
                yield recording, chunks, chunk_seeds(recording, seeds, first)
