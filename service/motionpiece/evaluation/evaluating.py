"""Evaluates tokenizers on datasets: the counts on an executor, then the probe."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from motionpiece.cells.arguments import whole
from motionpiece.datasets import Dataset, Selection
from motionpiece.encoded.inputs import open_for
from motionpiece.errors import DatasetError, MotionPieceError
from motionpiece.evaluation import holdout, metrics
from motionpiece.evaluation.costs import shares_atoms, tokens_by_column
from motionpiece.evaluation.counting import Counting, CountingTask
from motionpiece.evaluation.examples import read_example
from motionpiece.evaluation.imitation import WAYPOINTS
from motionpiece.evaluation.report import Report
from motionpiece.evaluation.results import Example, Probe, TokenizerResult
from motionpiece.evaluation.tally import ChunkAddress, Tally
from motionpiece.execution import Executor
from motionpiece.loss.device import resolve_device
from motionpiece.progress import Observer, ignore
from motionpiece.sources.robots import columns_of
from motionpiece.sources.scanned import stride_for
from motionpiece.storage import Location
from motionpiece.tokenizer.tokenizer import Tokenizer

_SEGMENTS_PER_WORKER = 4
_FEWEST_SEGMENT_FRAMES, _MOST_SEGMENT_FRAMES = 4096, 200_000
_WRONG_TOKEN_TRIALS = 2000
_COSTED_CHUNKS = 2000  # of each dataset


def evaluate(
    tokenizers: Mapping[str, Tokenizer],
    wheres: Sequence[str | Location],
    selection: Selection,
    executor: Executor,
    *,
    stride: int = 1,
    budget: int | None = None,
    probe: bool = True,
    probe_steps: int | None = None,
    device: str = "auto",
    observe: Observer = ignore,
) -> Report:
    """Measures each named tokenizer on the chunks that `encode` would write for the datasets.

    Args:
        budget: also report the share of chunks that take more tokens than this.
        device: where the probe trains: "auto", "cpu" or "cuda". Unless it is "cpu", a cluster that
            has GPUs trains it on one of them.
        observe: called with a stage, and the work done and in all.
    """
    if not tokenizers or not wheres:
        raise MotionPieceError("evaluate needs at least one tokenizer and one dataset")
    stride = whole("stride", stride, 1)
    budget = None if budget is None else whole("budget", budget, 0)
    probe_steps = None if probe_steps is None else whole("probe_steps", probe_steps, 1)
    job = _Job(executor, stride, budget, probe, probe_steps, device, observe)
    if not job.probes_on_worker:
        resolve_device(device)
    # All are opened first, so that a tokenizer that does not fit stops the job before any work.
    opened = [open_for(tokenizer, wheres, selection) for tokenizer in tokenizers.values()]
    results, strides = [], []
    for (name, tokenizer), datasets in zip(tokenizers.items(), opened, strict=True):
        strides.append(stride_for(datasets, stride, tokenizer.horizon))
        results.append(replace(job, stride=strides[-1]).measure(name, tokenizer, datasets))
    return Report(min(strides), budget, results)


@dataclass(frozen=True)
class _Job:
    executor: Executor
    stride: int
    budget: int | None
    probe: bool
    probe_steps: int | None
    device: str
    observe: Observer

    @property
    def probes_on_worker(self) -> bool:
        return self.device != "cpu" and self.executor.gpus > 0

    def measure(
        self, name: str, tokenizer: Tokenizer, datasets: Sequence[Dataset]
    ) -> TokenizerResult:
        tasks = self._plan(tokenizer, datasets)
        by_dataset = self._count(name, tokenizer, tasks)
        tally = Tally.empty(tokenizer.vocab_size, tokenizer.action_dim)
        for own in by_dataset:
            tally.add(own)
        skipped = {*tally.skipped, *(entry for dataset in datasets for entry in dataset.skipped)}
        left_out = sorted(skipped, key=lambda entry: (entry.file, entry.episode or 0, entry.reason))
        chunks = tally.lengths.total()
        beyond_reach = metrics.beyond_reach(tokenizer, tally)
        if not chunks and beyond_reach:
            raise DatasetError(
                f"all {beyond_reach.chunks:,} chunks are beyond the reach of {name}, so there is "
                f"nothing to measure; are the units the same? The first: {beyond_reach.first}"
            )
        if not chunks:
            raise DatasetError(f"no good episode is left; {left_out[0].file}: {left_out[0].reason}")

        def example(address: ChunkAddress) -> Example:
            return read_example(tokenizer, tasks[address.segment], address.row)

        lengths = metrics.lengths(tally, self.budget)
        own_costs = [tokens_by_column(tokenizer, own) for own in by_dataset]
        costs = np.sum(own_costs, axis=0) / chunks
        neighbours = tally.neighbour_tokens
        probe = self._probe(name, tokenizer, tally, datasets)
        return TokenizerResult(
            name=name,
            fingerprint=tokenizer.fingerprint,
            horizon=tokenizer.horizon,
            chunks=chunks,
            datasets=[
                metrics.dataset_result(tokenizer, own, dataset, spent, self.budget)
                for own, dataset, spent in zip(by_dataset, datasets, own_costs, strict=True)
            ],
            tokens_per_chunk=lengths,
            largest_error_in_tolerances=metrics.largest_in_tolerances(tokenizer, tally),
            rms_error_in_tolerances=metrics.rms_in_tolerances(tally),
            columns=metrics.column_results(tokenizer, tally, costs),
            timing_tokens_per_chunk=float(costs[-1]),
            vocabulary=metrics.vocabulary_use(tally.token_counts),
            neighbour_overlap=tally.shared_tokens / neighbours if neighbours else None,
            wrong_token=metrics.wrong_token(tally.trials),
            typical=example(tally.by_length[lengths.median].address),
            worst=example(tally.worst[1]),
            probe=None if isinstance(probe, str) else probe,
            probe_note=probe if isinstance(probe, str) else None,
            skipped=left_out,
            fps=tokenizer.fps,
            beyond_reach=beyond_reach,
        )

    def _plan(self, tokenizer: Tokenizer, datasets: Sequence[Dataset]) -> list[CountingTask]:
        frames = sum(dataset.frame_count for dataset in datasets)
        even = frames // (_SEGMENTS_PER_WORKER * self.executor.workers)
        segment_frames = min(max(even, _FEWEST_SEGMENT_FRAMES), _MOST_SEGMENT_FRAMES)
        tasks: list[CountingTask] = []
        for number, dataset in enumerate(datasets):
            used, first = columns_of(tokenizer, dataset), 0
            chunks = tokenizer.windowing(self.stride).count(dataset.lengths)
            cost_rate = _COSTED_CHUNKS / chunks if shares_atoms(tokenizer) else 0.0
            for segment in dataset.segments(segment_frames):
                tasks.append(CountingTask(len(tasks), number, segment, first, used, cost_rate))
                first += len(segment.episode_ids)
        return tasks

    def _count(self, name: str, tokenizer: Tokenizer, tasks: Sequence[CountingTask]) -> list[Tally]:
        """A tally for each dataset."""
        windowing = tokenizer.windowing(self.stride)
        chunks = sum(windowing.count(task.segment.lengths) for task in tasks)
        widest = max(len(task.used) for task in tasks)
        values = max(tokenizer.horizon * widest, WAYPOINTS * tokenizer.action_dim)
        probe_rate = holdout.sample_rate(chunks, values) if self.probe else 0.0
        counting = Counting(tokenizer, self.stride, _WRONG_TOKEN_TRIALS / chunks, probe_rate)

        datasets = range(tasks[-1].dataset_number + 1)
        tallies = [Tally.empty(tokenizer.vocab_size, tokenizer.action_dim) for _ in datasets]
        observe = partial(self.observe, f"Counting {name}")
        observe(0, len(tasks))
        for done, counted in enumerate(self.executor.map(counting, tasks), 1):
            tallies[counted.dataset].add(counted)
            observe(done, len(tasks))
        return tallies

    def _probe(
        self, name: str, tokenizer: Tokenizer, tally: Tally, datasets: Sequence[Dataset]
    ) -> Probe | str:
        """The probe's result, or why there is none."""
        if not self.probe:
            return "it was turned off"
        split = holdout.Split.of(tally.probe_sample, datasets)
        if not split.training or not split.held_out:
            return "too few episodes; it needs one to train on and another to hold out"
        probing = holdout.Probing(tokenizer, self.device, self.probe_steps)

        def observe(stage: str, done: int, total: int) -> None:
            self.observe(f"{stage} {name}", done, total)

        if not self.probes_on_worker:
            return probing(split, observe)
        observe("Probing", 0, 1)
        (result,) = self.executor.map(probing, [split], lambda _: "the probe", gpu=True)
        observe("Probing", 1, 1)
        return result
