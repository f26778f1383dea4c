"""The audit's driver. It hands episodes to the workers, and sees only what they find."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from motionpiece import outputs
from motionpiece.auditing.checks import CERTAIN, check
from motionpiece.auditing.duplicates import Signature, find_copies, signature
from motionpiece.auditing.measures import Measures, Scale, measure
from motionpiece.auditing.norms import FEWEST_EPISODES, Norms
from motionpiece.auditing.page import MOST_PLOTS, Audit, Plot, plot_of
from motionpiece.auditing.reading import Episode, Seams, episodes_of, with_timestamps
from motionpiece.auditing.results import DatasetAudit, Finding
from motionpiece.datasets import Dataset, Selection, scan
from motionpiece.errors import DatasetError
from motionpiece.evaluation.batching import Batch, batches
from motionpiece.execution import Executor, open_executor
from motionpiece.progress import Observer, ignore
from motionpiece.quantize.arrays import Floats, Indices
from motionpiece.sources.source import address_for, listed
from motionpiece.tokenizer.tokenizer import Where

_SAMPLED_EPISODES, _PIECES = 1000, 8
_COPIES = {
    "exact": "an exact copy of",
    "part": "has much of its motion, value for value, in common with",
    "near": "nearly the same as",
}

Place = tuple[int, int]
"""The number of a dataset, and the position of an episode in it."""
_Result = TypeVar("_Result")


def audit(
    source: Any,
    *,
    report: Where | None = None,
    overwrite: bool = False,
    address: str | None = None,
    threads: int = 1,
    observe: Observer = ignore,
    **options: Any,
) -> Audit:
    """Finds the episodes that are worth a look, as `motionpiece audit` does.

    The result's `episodes` are their ids, worst first, `keep` the other ids, and `findings` the
    reasons. A notebook shows it as a page with a plot of each finding.

    Args:
        source: a `Source`, any place that one takes, or a list of them. Each dataset is judged by
            its own episodes, and duplicates are also looked for between datasets.
        report: where to write the HTML page. It replaces another kind of file only with
            `overwrite`, and never an input.
        address: the Ray cluster to run on, or "local". Without one, `threads` of this process.
        observe: called with a stage, and the work done and in all.
        options: the command's `column`, `episode_column` and `episode_ids` (its --episodes).
    """
    given, selection = listed(source), Selection.of(options)
    guard = outputs.Guard(datasets=given, overwrite=overwrite)
    target = None if report is None else guard.file(report, outputs.REPORT)
    with open_executor(address_for(given, address), threads) as executor:
        observe("scanning", 0, 0)
        datasets = scan(given, executor, replace(selection, skip_bad=True))
        for dataset in datasets:
            if dataset.chunk_frames:
                raise DatasetError(
                    f"{dataset.name} holds a chunk in each row; audit the dataset of frames"
                )
        found = _Job(list(map(with_timestamps, datasets)), executor, observe).audit()
    if target is not None:
        target.write_bytes(found.page().encode())
    return found


class _Job:
    def __init__(self, datasets: Sequence[Dataset], executor: Executor, observe: Observer) -> None:
        self.datasets, self.executor, self.observe = datasets, executor, observe
        self.seams = [Seams.of(dataset) for dataset in datasets]

    def audit(self) -> Audit:
        norms = self._norms()
        # Datasets of one robot are searched for copies together, in the scale of the first.
        groups = [[_alike(one.scale, own.scale) for one in norms].index(True) for own in norms]
        tasks = [
            partial(_inspect, own, dataset.columns, norms[group].scale)
            for own, dataset, group in zip(norms, self.datasets, groups, strict=True)
        ]
        everything = [np.arange(dataset.episode_count) for dataset in self.datasets]
        seen = self._each("checking", tasks, everything)
        findings = [finding for own, _ in seen.values() for finding in own]
        findings += self._copies({place: mark for place, (_, mark) in seen.items()}, groups)
        findings += [
            Finding(bad.dataset, bad.episode, "unreadable", CERTAIN, bad.reason)
            for dataset in self.datasets
            for bad in (*dataset.skipped, *dataset.bad_episodes)
            if bad.episode is not None
        ]
        findings.sort(key=lambda finding: -finding.score)
        worst: dict[str, dict[int, None]] = defaultdict(dict)
        for finding in findings:
            worst[finding.dataset][finding.episode] = None
        return Audit(
            [
                _summary(one, list(worst[one.name]), own)
                for one, own in zip(self.datasets, norms, strict=True)
            ],
            findings,
            [bad for dataset in self.datasets for bad in dataset.skipped if bad.episode is None],
            self._plots(findings[:MOST_PLOTS], norms),
        )

    def _norms(self) -> list[Norms]:
        """Learns what is usual in each dataset from a bounded sample of its good episodes."""
        samples = []
        for dataset in self.datasets:
            bad = np.isin(
                dataset.index.ids, np.array([one.episode for one in dataset.bad_episodes])
            )
            good = np.argsort(bad, kind="stable") if bad.all() else np.flatnonzero(~bad)
            samples.append(np.sort(np.random.default_rng(0).permutation(good)[:_SAMPLED_EPISODES]))
        extremes = self._each("finding ranges", [_extremes] * len(samples), samples)
        scales = [Scale.of(np.array(own)) for own in self._by_dataset(extremes)]
        # Among a few episodes, a leap can still be told from the rest of its own.
        pieces = [1 if len(own) >= FEWEST_EPISODES else _PIECES for own in samples]
        tasks = [partial(_measure, *one) for one in zip(scales, pieces, strict=True)]
        measured = self._by_dataset(self._each("sampling", tasks, samples))
        return [
            Norms.of(scale, [piece for episode in own for piece in episode], len(own))
            for scale, own in zip(scales, measured, strict=True)
        ]

    def _by_dataset(self, results: dict[Place, _Result]) -> list[list[_Result]]:
        lists: list[list[_Result]] = [[] for _ in self.datasets]
        for (number, _), result in results.items():
            lists[number].append(result)
        return lists

    def _copies(
        self, signatures: dict[Place, Signature], groups: Sequence[int]
    ) -> Iterator[Finding]:
        def named(place: Place) -> tuple[str, int]:
            return self.datasets[place[0]].name, int(self.datasets[place[0]].index.ids[place[1]])

        for group in sorted(set(groups)):
            places = [place for place in signatures if groups[place[0]] == group]
            for copy, original, how in find_copies([signatures[place] for place in places]):
                own, other = named(places[copy]), named(places[original])
                where = "" if own[0] == other[0] else f" of {other[0]}"
                reason = f"{_COPIES[how]} episode {other[1]}{where}"
                position = places[copy][1]
                yield Finding(*own, "duplicate", CERTAIN, reason, position=position, copy_of=other)

    def _plots(self, findings: Sequence[Finding], norms: Sequence[Norms]) -> list[Plot | None]:
        numbers = {dataset.name: number for number, dataset in enumerate(self.datasets)}
        wanted: list[dict[int, list[Finding]]] = [defaultdict(list) for _ in self.datasets]
        for finding in findings:
            if finding.position is not None:
                wanted[numbers[finding.dataset]][finding.position].append(finding)
        tasks = [
            partial(_draw, own, usual, dataset.columns)
            for own, usual, dataset in zip(wanted, norms, self.datasets, strict=True)
        ]
        drawn = self._each("drawing", tasks, [np.array(sorted(own), np.int64) for own in wanted])
        plots = {finding: plot for own in drawn.values() for finding, plot in own.items()}
        return [plots.get(finding) for finding in findings]

    def _each(
        self,
        stage: str,
        tasks: Sequence[Callable[[Episode], _Result]],
        positions: Sequence[Indices],
    ) -> dict[Place, _Result]:
        """Runs each dataset's task on its episodes at these positions, and keeps their order."""
        work = [
            _Work(tasks[batch.dataset], self.seams[batch.dataset], batch)
            for batch in batches(self.datasets, positions, self.executor.workers)
        ]
        results: dict[Place, _Result] = {}
        for done, found in enumerate(self.executor.map(_Work.run, work) if work else (), 1):
            results.update(found)
            self.observe(stage, done, len(work))
        return {place: results[place] for place in sorted(results)}


@dataclass(frozen=True)
class _Work:
    task: Callable[[Episode], Any]
    seams: Seams
    batch: Batch

    def run(self) -> dict[Place, Any]:
        episodes = episodes_of(self.batch, self.seams)
        return {(self.batch.dataset, one.position): self.task(one) for one in episodes}

    def __str__(self) -> str:
        return str(self.batch)


def _alike(first: Scale, second: Scale) -> bool:
    """Tells whether two datasets have as many columns, in about the same units."""
    same = len(first.span) == len(second.span)
    return same and bool(abs(np.median(np.log10(first.span / second.span))) < 1)


def _extremes(episode: Episode) -> Floats:
    return np.stack([episode.actions.min(axis=0), episode.actions.max(axis=0)])


def _measure(scale: Scale, pieces: int, episode: Episode) -> list[Measures]:
    values = scale.apply(episode.actions)
    return list(map(measure, np.array_split(values, min(pieces, len(values) // 8 + 1))))


def _inspect(
    norms: Norms, names: Sequence[str], shared: Scale, episode: Episode
) -> tuple[list[Finding], Signature]:
    return check(episode, norms, names), signature(episode.actions, shared)


def _draw(
    wanted: dict[int, list[Finding]], norms: Norms, names: Sequence[str], episode: Episode
) -> dict[Finding, Plot]:
    return {one: plot_of(one, episode, norms, names) for one in wanted[episode.position]}


def _summary(dataset: Dataset, worst: list[int], norms: Norms) -> DatasetAudit:
    ids, notes = dataset.index.ids, []
    if norms.episodes < FEWEST_EPISODES:
        notes.append(
            f"with under {FEWEST_EPISODES} episodes nothing is usual, so only glitches, jumps, "
            "dropped frames and duplicates are looked for"
        )
    if len(np.unique(ids)) < len(ids):
        notes.append("several episodes share an id, and leaving one out leaves out all of them")
    keep = np.setdiff1d(ids, worst).tolist()
    return DatasetAudit(dataset.name, len(keep) + len(worst), worst, keep, "; ".join(notes) or None)
