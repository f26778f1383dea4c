"""Evaluates tokenizers on datasets: the counts on an executor, then the probe."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from motionpiece import outputs
from motionpiece.cells.arguments import whole
from motionpiece.datasets import Dataset, Selection
from motionpiece.encoded.inputs import open_for
from motionpiece.errors import DatasetError, MotionPieceError
from motionpiece.evaluation import holdout, metrics
from motionpiece.evaluation.batching import batches
from motionpiece.evaluation.costs import shares_atoms, tokens_by_column
from motionpiece.evaluation.counting import Counting, CountingTask
from motionpiece.evaluation.examples import read_example
from motionpiece.evaluation.formatting import short_names
from motionpiece.evaluation.imitation import WAYPOINTS
from motionpiece.evaluation.report import Report, write_report
from motionpiece.evaluation.results import Probe, TokenizerResult
from motionpiece.evaluation.tally import Tally
from motionpiece.evaluation.unseen import Choice, choose_episodes
from motionpiece.execution import Executor, open_executor
from motionpiece.loss.device import resolve_device
from motionpiece.progress import Observer, ignore
from motionpiece.quantize.arrays import Indices
from motionpiece.sources.robots import columns_of
from motionpiece.sources.scanned import stride_for
from motionpiece.sources.source import address_for, is_path, listed
from motionpiece.storage import Location
from motionpiece.tokenizer.tokenizer import Tokenizer, Where

_WRONG_TOKEN_TRIALS = 2000
_COSTED_CHUNKS = 2000  # of each dataset


Given = Tokenizer | Where


def evaluate(
    tokenizer: Given | Sequence[Given] | Mapping[str, Given],
    dataset: Any,
    *,
    stride: int = 1,
    budget: int | None = None,
    probe: bool = True,
    probe_steps: int | None = None,
    device: str = "auto",
    include_seen: bool = False,
    report: Where | None = None,
    overwrite: bool = False,
    address: str | None = None,
    threads: int = 1,
    selection: Selection | None = None,
    observe: Observer = ignore,
    **options: Any,
) -> Report:
    """Measures how faithful, short and learnable tokens are, as `motionpiece evaluate` does.

    It scores the episodes that no tokenizer's fit saw or, if there are none, all of them. The
    result's `held_out` and `headline` say which. A notebook shows the result as the report.
    `.tokenizers[0]` has the first tokenizer's figures, and `.to_json()` all that --json prints.

    Args:
        tokenizer: a tokenizer or its file; or, to compare several, a list or {name: tokenizer}.
        dataset: a `Source`, any place that one takes, or a list of them.
        stride: frames from one chunk to the next.
        budget: also report the share of chunks that take more tokens than this.
        probe: train a small transformer on the tokens, for `probe_steps` steps on `device`: "auto",
            "cpu" or "cuda". This takes most of the time. A cluster with GPUs uses one of them.
        include_seen: score the episodes that a fit saw too.
        report: where to write the HTML page. It replaces another kind of file only with
            `overwrite`, and never an input.
        address: the Ray cluster to run on, or "local". Without one, `threads` of this process.
        selection: what to read of all datasets, in place of the `options`.
        observe: called with a stage, and the work done and in all.
        options: the command's `column`, `relative_to`, `episode_column`, `episode_ids` (its
            --episodes), `skip_bad`, `robot` and `source_fps`.
    """
    named, given = _named(tokenizer), listed(dataset)
    selection = selection or Selection.of(options)
    if not named or not given:
        raise MotionPieceError("evaluate needs at least one tokenizer and one dataset")
    stride = whole("stride", stride, 1)
    budget = None if budget is None else whole("budget", budget, 0)
    probe_steps = None if probe_steps is None else whole("probe_steps", probe_steps, 1)
    files = {name: Location.of(one) for name, one in named.items() if is_path(one)}
    if report is not None:
        guard = outputs.Guard(datasets=given, files=files.values(), overwrite=overwrite)
        guard.file(report, outputs.REPORT)
    tokenizers = {**named, **{name: Tokenizer.load(file) for name, file in files.items()}}

    with open_executor(address_for(given, address), threads) as executor:
        job = _Job(executor, stride, budget, probe, probe_steps, device, observe)
        if not job.probes_on_worker:
            resolve_device(device)
        # All are opened first, so that a tokenizer that does not fit stops the job before any work.
        opened = [(one, open_for(one, given, selection, executor)) for one in tokenizers.values()]
        choices = choose_episodes(opened, executor, include_seen)
        results, strides = [], []
        for name, (one, datasets), choice in zip(tokenizers, opened, choices, strict=True):
            strides.append(stride_for(datasets, stride, one.horizon))
            results.append(replace(job, stride=strides[-1]).measure(name, one, datasets, choice))
    found = Report(min(strides), budget, results)
    if report is not None:
        write_report(found, report)
    return found


def _named(given: Any) -> dict[str, Any]:
    if isinstance(given, Mapping):
        named = {str(name): one for name, one in given.items()}
    else:
        items = list(given) if isinstance(given, (list, tuple)) else [given]
        names = [f"tokenizer {number}" for number in range(1, len(items) + 1)]
        if items and all(map(is_path, items)):
            names = short_names(items := list(dict.fromkeys(map(Location.of, items))))
        elif len(items) == 1:
            names = ["tokenizer"]
        named = dict(zip(names, items, strict=True))
    for one in named.values():
        if not (isinstance(one, Tokenizer) or is_path(one)):
            raise MotionPieceError(
                f"evaluate takes a tokenizer or its file, and then a dataset, not {one!r:.60}"
            )
    return named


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
        self, name: str, tokenizer: Tokenizer, datasets: Sequence[Dataset], choice: Choice
    ) -> TokenizerResult:
        tasks = self._plan(tokenizer, datasets, choice.positions)
        by_dataset = self._count(name, tokenizer, tasks, len(datasets))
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

        lengths = metrics.lengths(tally, self.budget)
        typical, worst = tally.by_length[lengths.median].address, tally.worst[1]
        wanted = [(tasks[address.segment], address.row) for address in (typical, worst)]
        examples = dict(self.executor.map(partial(read_example, tokenizer), wanted))
        own_costs = [tokens_by_column(tokenizer, own, own.values) for own in by_dataset]
        costs = np.sum(own_costs, axis=0) / chunks
        neighbours = tally.neighbour_tokens
        scored = {one.name: len(own) for one, own in zip(datasets, choice.positions, strict=True)}
        probe = self._probe(name, tokenizer, tally, scored)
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
            typical=examples[typical],
            worst=examples[worst],
            probe=None if isinstance(probe, str) else probe,
            probe_note=probe if isinstance(probe, str) else None,
            skipped=left_out,
            fps=tokenizer.fps,
            beyond_reach=beyond_reach,
            outside_envelope=tally.outside_envelope,
            episodes=choice.novelty,
        )

    def _plan(
        self, tokenizer: Tokenizer, datasets: Sequence[Dataset], positions: Sequence[Indices]
    ) -> list[CountingTask]:
        parts, windowing = (
            batches(datasets, positions, self.executor.workers),
            tokenizer.windowing(self.stride),
        )
        used, chunks = [columns_of(tokenizer, dataset) for dataset in datasets], Counter[int]()
        for part in parts:
            chunks[part.dataset] += windowing.count(part.segment.lengths)
        return [
            CountingTask(
                order,
                number,
                segment,
                int(np.searchsorted(positions[number], own[0])),
                used[number],
                _COSTED_CHUNKS / chunks[number] if shares_atoms(tokenizer) else 0.0,
            )
            for order, (number, own, segment) in enumerate(parts)
        ]

    def _count(
        self, name: str, tokenizer: Tokenizer, tasks: Sequence[CountingTask], datasets: int
    ) -> list[Tally]:
        """A tally for each dataset."""
        windowing = tokenizer.windowing(self.stride)
        chunks = sum(windowing.count(task.segment.lengths) for task in tasks)
        widest = max(len(task.used) for task in tasks)
        values = max(tokenizer.horizon * widest, WAYPOINTS * tokenizer.action_dim)
        probe_rate = holdout.sample_rate(chunks, values) if self.probe else 0.0
        counting = Counting(tokenizer, self.stride, _WRONG_TOKEN_TRIALS / chunks, probe_rate)

        tallies = [Tally.empty(tokenizer.vocab_size, tokenizer.action_dim) for _ in range(datasets)]
        observe = partial(self.observe, f"Counting {name}")
        observe(0, len(tasks))
        for done, counted in enumerate(self.executor.map(counting, tasks), 1):
            tallies[counted.dataset].add(counted)
            observe(done, len(tasks))
        return tallies

    def _probe(
        self, name: str, tokenizer: Tokenizer, tally: Tally, scored: Mapping[str, int]
    ) -> Probe | str:
        """The probe's result, or why there is none."""
        if not self.probe:
            return "it was turned off"
        split = holdout.Split.of(tally.probe_sample, scored)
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
