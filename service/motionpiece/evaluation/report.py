"""The report: one HTML page that needs no script, font or other file."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from motionpiece.evaluation import pages
from motionpiece.evaluation.results import Curve, Evaluation, Example, TokenizerResult
from motionpiece.evaluation.summary import beyond_reach_text, envelope_text, summary_rows
from motionpiece.shell import printable
from motionpiece.storage import Location
from motionpiece.tokenizer.tokenizer import Where

_MOST_BINS = 80
_OPEN_PANELS = 8

Results = Sequence[TokenizerResult]


class Report(Evaluation):
    """An evaluation that a notebook shows as the page, and a terminal as the summary."""

    def _repr_html_(self) -> str:
        return pages.framed(render_report(self))

    def __repr__(self) -> str:
        tables = (
            "\n".join(printable(f"{label:18} {text}") for label, text in summary_rows(self, result))
            for result in self.tokenizers
        )
        return "\n\n".join([printable(self.headline), *tables])


def write_report(evaluation: Evaluation, where: Where) -> None:
    """Writes the page, whole or not at all, to a path or a `pyarrow.fs` URI."""
    Location.of(where).write_bytes(render_report(evaluation).encode())


def render_report(evaluation: Evaluation) -> str:
    results = evaluation.tokenizers
    return pages.render(
        "evaluation/report.html",
        evaluation=evaluation,
        results=results,
        panels=_panels,
        beyond_reach_text=beyond_reach_text,
        envelope_text=envelope_text,
        lengths_chart=pages.chart(partial(_draw_lengths, results, evaluation.budget)),
        probe_chart=pages.chart(partial(_draw_learning, results)),
        coverage_chart=pages.chart(partial(_draw_coverage, results)),
        wrong_token_chart=pages.chart(partial(_draw_wrong_tokens, results)),
    )


def _coloured(results: Results) -> list[tuple[TokenizerResult, str]]:
    return list(zip(results, itertools.cycle(pages.COLOURS)))


def _rule(axes: Any, x: float, label: str) -> None:
    axes.axvline(x, color=pages.INK, linestyle="--", linewidth=0.8)
    axes.text(x, 1.02, label, ha="center", transform=axes.get_xaxis_transform())


def _draw_lengths(results: Results, budget: int | None, axes: Any) -> None:
    longest = max(result.tokens_per_chunk.longest for result in results)
    width = math.ceil((longest + 1) / _MOST_BINS)
    edges = np.arange(0, longest + width + 1, width) - 0.5
    for result, colour in _coloured(results):
        lengths, counts = np.array(result.tokens_per_chunk.histogram).T
        shares = 100 * counts / result.chunks
        style = {"histtype": "stepfilled", "facecolor": f"{colour}38", "edgecolor": colour}
        axes.hist(lengths, edges, weights=shares, **style)
    # A budget far beyond the longest chunk would squeeze the histogram for nothing.
    if budget is not None and budget <= 2 * longest:
        _rule(axes, budget + 0.5, f"budget {budget}")
    elif len(results) == 1:
        _rule(axes, results[0].tokens_per_chunk.p99 + 0.5, "p99")
    axes.set(xlabel="tokens in a chunk", ylabel="% of chunks")


def _draw_learning(results: Results, axes: Any) -> None:
    for result, colour in _coloured(results):
        if probe := result.probe:
            axes.axhline(probe.unigram_bits_per_chunk, color=colour, linestyle="--", linewidth=1)
            axes.plot(*np.array(probe.curve).T, color=colour)
    axes.set(xlabel="training step", ylabel="held-out bits per chunk")


def _draw_coverage(results: Results, axes: Any) -> None:
    for result, colour in _coloured(results):
        ranks, shares = np.reshape(result.vocabulary.coverage, (-1, 2)).T
        axes.plot(ranks, 100 * shares, color=colour)
    ids = max(10, *(result.vocabulary.size for result in results))
    axes.set(xlim=(1, ids), ylim=(0, 101), xlabel="commonest ids", ylabel="% of all tokens")
    _logarithmic(axes)


def _draw_wrong_tokens(results: Results, axes: Any) -> None:
    largest = 10.0
    for result, colour in _coloured(results):
        if trials := result.wrong_token:
            axes.plot(np.maximum(trials.percentiles, 0.1), np.arange(101), color=colour)
            largest = max(largest, trials.largest_error)
    _rule(axes, 1, "tolerance")
    axes.set(xlim=(0.1, largest), xlabel="largest error in the chunk, in tolerances")
    axes.set(ylim=(0, 101), ylabel="% of trials at or below")
    _logarithmic(axes)


def _logarithmic(axes: Any) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.minorticks_off()


def _panels(example: Example) -> tuple[list[tuple[Curve, str]], list[tuple[Curve, str]]]:
    """Returns a plot for each column: those shown at once, and those folded away.

    Columns that have an error come first for showing, and among them those that move most.
    """
    stillness = [-np.ptp(curve.original) / curve.tolerance for curve in example.curves]
    exact = [curve.original == curve.decoded for curve in example.curves]
    shown = set(np.lexsort((stillness, exact))[:_OPEN_PANELS].tolist())
    panels = [(one, pages.chart(partial(_draw_curve, one), 2.8, 1.4)) for one in example.curves]
    return (
        [panel for place, panel in enumerate(panels) if place in shown],
        [panel for place, panel in enumerate(panels) if place not in shown],
    )


def _draw_curve(curve: Curve, axes: Any) -> None:
    original, frames = np.array(curve.original), np.arange(len(curve.original))
    band = original - curve.tolerance, original + curve.tolerance
    marker = "." if len(frames) == 1 else ""
    axes.fill_between(frames, *band, color=pages.BAND, linewidth=0)
    axes.plot(frames, original, color=pages.INK, linewidth=0.9, marker=marker)
    axes.plot(frames, curve.decoded, color=pages.COLOURS[0], linewidth=1.3, marker=marker)
    axes.locator_params(nbins=4)
