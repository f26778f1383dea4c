"""The result of an audit: as values, as a table, and as a page with a plot of each finding."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np

from motionpiece.auditing.norms import Norms
from motionpiece.auditing.reading import Episode
from motionpiece.auditing.results import DatasetAudit, Finding
from motionpiece.datasets import Skipped
from motionpiece.evaluation import pages
from motionpiece.evaluation.formatting import amount, counted
from motionpiece.shell import printable

MOST_PLOTS = 200
_MOST_CURVES, _MOST_POINTS = 3, 600


@dataclass(frozen=True)
class Plot:
    """A few columns of one episode, thinned to a bounded number of frames."""

    columns: list[str]
    frames: list[list[int]]  # for each column
    values: list[list[float]]
    usual: list[tuple[float, float]]  # the lowest and highest value of a usual episode


@dataclass(frozen=True, repr=False)
class Audit:
    """What `audit` found. A notebook shows it as the page, and a terminal as the table."""

    datasets: list[DatasetAudit]
    findings: list[Finding]  # worst first
    skipped: list[Skipped]  # the files that could not be read at all
    plots: list[Plot | None] = field(default_factory=list)  # for the first of the findings

    @property
    def episodes(self) -> list[Any]:
        """The ids of the episodes to look at, worst first; for several datasets, (dataset, id)."""
        pairs = dict.fromkeys((finding.dataset, finding.episode) for finding in self.findings)
        return [pair if len(self.datasets) > 1 else pair[1] for pair in pairs]

    @property
    def keep(self) -> list[Any]:
        """The other episodes in the same form, rising. `episodes=` takes those of one dataset."""
        pairs = ((dataset.name, episode) for dataset in self.datasets for episode in dataset.keep)
        return [pair if len(self.datasets) > 1 else pair[1] for pair in pairs]

    def to_json(self) -> dict[str, Any]:
        return {
            "datasets": [{**asdict(one), "keep_text": one.keep_text} for one in self.datasets],
            "findings": list(map(asdict, self.findings)),
            "skipped": list(map(asdict, self.skipped)),
        }

    def page(self) -> str:
        """Returns one HTML page that needs no script or other file."""
        charts = [
            plot and pages.chart(partial(_draw, plot, finding), 5.4, 2.0)
            for finding, plot in zip(self.findings, self.plots, strict=False)
        ]
        return pages.render("auditing/page.html", audit=self, charts=charts)

    def rows(self, most: int = 40) -> list[tuple[str, ...]]:
        """Returns a table of the worst findings, and then each dataset's totals."""
        rows: list[tuple[str, ...]] = []
        if self.findings:
            rows.append(("dataset", "episode", "frames", "score", "finding", "reason"))
        for one in self.findings[:most]:
            score = amount(one.score)
            rows.append((one.dataset, str(one.episode), one.frames, score, one.kind, one.reason))
        if len(self.datasets) == 1:
            rows = [row[1:] for row in rows]
        if rest := self.findings[most:]:
            rows += [(), (f"and {len(rest):,} more, which the report and the JSON list",)]
        for dataset in self.datasets:
            kinds = Counter(one.kind for one in self.findings if one.dataset == dataset.name)
            total = f"{len(dataset.episodes):,} of {counted(dataset.episode_count, 'episode')}"
            facts = {
                "findings": ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common()),
                "note": dataset.note,
                "the others": f"--episodes {dataset.keep_text}" if kinds and dataset.keep else None,
            }
            rows += [(), (dataset.name, f"{total} worth a look")]
            rows += [(label, text) for label, text in facts.items() if text]
        rows += [("unreadable", f"{entry.file}: {entry.reason}") for entry in self.skipped]
        return rows if self.findings else rows[1:]

    def __repr__(self) -> str:
        return "\n".join(printable("  ".join(row)) for row in self.rows())

    def _repr_html_(self) -> str:
        return pages.framed(self.page())


def plot_of(finding: Finding, episode: Episode, norms: Norms, names: Sequence[str]) -> Plot:
    """Takes the finding's columns or, if it has none, those that move most in its frames."""
    columns = [names.index(name) for name in finding.columns]
    if not columns:
        within = (episode.frames >= (finding.first_frame or 0)) & (
            episode.frames <= (finding.last_frame or episode.frames.max())
        )
        during, always = (
            np.abs(np.diff(norms.scale.apply(own), axis=0)).sum(axis=0)
            for own in (episode.actions[within], episode.actions)
        )
        columns = np.lexsort((-always, -during)).tolist()
    columns = columns[:_MOST_CURVES]
    rows = [_outline(episode.actions[:, column]) for column in columns]
    usual = norms.scale.undo(norms.levels)
    return Plot(
        [names[column] for column in columns],
        [episode.frames[own].tolist() for own in rows],
        [episode.actions[own, column].tolist() for own, column in zip(rows, columns, strict=True)],
        [(float(usual[2, column]), float(usual[4, column])) for column in columns],
    )


def _outline(values: Any) -> Any:
    """Returns the rows to draw. Each stretch keeps its lowest and highest, so a spike survives."""
    size = -(-2 * len(values) // _MOST_POINTS)
    stretches = np.pad(values, (0, -len(values) % size), "edge").reshape(-1, size)
    firsts = np.arange(len(stretches)) * size
    return np.union1d(firsts + stretches.argmin(axis=1), firsts + stretches.argmax(axis=1))


def _draw(plot: Plot, finding: Finding, axes: Any) -> None:
    curves = zip(plot.frames, plot.values, plot.usual, pages.COLOURS, strict=False)
    for frames, values, usual, colour in curves:
        axes.plot(frames, values, color=colour, linewidth=1.2, marker="." * (len(frames) == 1))
        if finding.columns or finding.kind == "units":
            axes.axhspan(*usual, color=colour, alpha=0.1, linewidth=0)
    if finding.first_frame is not None and finding.last_frame is not None:
        ends = finding.first_frame - 0.5, finding.last_frame + 0.5
        axes.axvspan(*ends, facecolor=f"{pages.INK}14", edgecolor=f"{pages.INK}60", linewidth=0.6)
    axes.set_xlabel("frame")
    axes.locator_params(nbins=6)
