"""The report: one HTML page that needs no script, font or other file."""

from __future__ import annotations

import html
import math
from collections.abc import Sequence
from importlib import resources
from typing import NamedTuple

import jinja2
import numpy as np

from motionpiece import __version__
from motionpiece.evaluation import formatting
from motionpiece.evaluation.charts import Axis, Chart
from motionpiece.evaluation.results import Curve, Evaluation, Example, TokenizerResult
from motionpiece.evaluation.summary import beyond_reach_text, summary_rows
from motionpiece.shell import printable
from motionpiece.storage import Location
from motionpiece.tokenizer.tokenizer import Where

_COLOURS = 6  # The style sheet's classes c0 to c5.
_MOST_BINS = 80
_OPEN_PANELS = 8

Results = Sequence[TokenizerResult]


class Panel(NamedTuple):
    curve: Curve
    chart: Chart


class Report(Evaluation):
    """An evaluation that a notebook shows as the page, and a terminal as the summary."""

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        return (
            f'<iframe sandbox title="MotionPiece report" srcdoc="{html.escape(_page(self))}" '
            'style="width: 100%; height: 720px; border: 0; background: white"></iframe>'
        )

    def __repr__(self) -> str:
        return "\n\n".join(
            "\n".join(printable(f"{label:18} {text}") for label, text in summary_rows(self, result))
            for result in self.tokenizers
        )


def write_report(evaluation: Evaluation, where: Where) -> None:
    """Writes the page, whole or not at all, to a path or a `pyarrow.fs` URI."""
    Location.of(where).write_bytes(_page(evaluation).encode())


def _page(evaluation: Evaluation) -> str:
    # A file name that is not UTF-8 reaches here with surrogates in it.
    return render_report(evaluation).encode(errors="replace").decode()


def render_report(evaluation: Evaluation) -> str:
    files = resources.files(__package__)
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: (files / name).read_text("utf-8")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        amount=formatting.amount, percent=formatting.percent, counted=formatting.counted
    )
    results = evaluation.tokenizers
    return environment.get_template("report.html").render(
        version=__version__,
        evaluation=evaluation,
        results=results,
        colour=_colour,
        panels=_panels,
        beyond_reach_text=beyond_reach_text,
        lengths_chart=_lengths_chart(results, evaluation.budget),
        probe_chart=_probe_chart(results),
        coverage_chart=_coverage_chart(results),
        wrong_token_chart=_wrong_token_chart(results),
    )


def _colour(number: int) -> str:
    return f"c{number % _COLOURS}"


def _lengths_chart(results: Results, budget: int | None) -> Chart:
    longest = max(result.tokens_per_chunk.longest for result in results)
    width = math.ceil((longest + 1) / _MOST_BINS)
    edges = np.arange(0, longest + width + 1, width) - 0.5
    heights = []
    for result in results:
        lengths, counts = np.array(result.tokens_per_chunk.histogram).T
        heights.append(100 * np.histogram(lengths, edges, weights=counts)[0] / result.chunks)

    # A budget far beyond the longest chunk would squeeze the histogram for nothing.
    marked = budget if budget is not None and budget <= 2 * longest else None
    chart = Chart(
        Axis.linear(-0.5, max(edges[-1], 1.05 * (marked or 0)), "tokens in a chunk", finest=1),
        Axis.linear(0, 1.05 * np.max(heights), "share of chunks", suffix="%"),
    )
    for number, height in enumerate(heights):
        outline = edges.repeat(2), np.concatenate([[0], height.repeat(2), [0]])
        chart.area(_colour(number), *outline)
        chart.line(f"thin {_colour(number)}", *outline)
    if marked is not None:
        chart.rule(marked + 0.5, f"budget {marked}")
    elif len(results) == 1:
        chart.rule(results[0].tokens_per_chunk.p99 + 0.5, "p99")
    return chart


def _probe_chart(results: Results) -> Chart | None:
    probes = {number: result.probe for number, result in enumerate(results) if result.probe}
    if not probes:
        return None
    bits = [value for probe in probes.values() for _, value in probe.curve]
    margin = 0.1 * (max(bits) - min(bits)) + 0.01 * max(bits)
    chart = Chart(
        Axis.linear(0, max(probe.steps for probe in probes.values()), "training step", finest=1),
        Axis.linear(max(0, min(bits) - margin), max(bits) + margin, "held-out bits per chunk"),
    )
    for number, probe in probes.items():
        unigram = [probe.unigram_bits_per_chunk] * 2
        chart.line(f"dashed {_colour(number)}", [0, probe.steps], unigram)
        chart.line(_colour(number), *np.array(probe.curve).T)
    return chart


def _coverage_chart(results: Results) -> Chart:
    chart = Chart(
        Axis.decades(1, max(result.vocabulary.size for result in results), "commonest ids"),
        Axis.linear(0, 100, "share of all tokens", suffix="%"),
    )
    for number, result in enumerate(results):
        if result.vocabulary.coverage:
            ranks, shares = np.array(result.vocabulary.coverage).T
            chart.line(_colour(number), ranks, 100 * shares)
    return chart


def _wrong_token_chart(results: Results) -> Chart | None:
    trials = {n: result.wrong_token for n, result in enumerate(results) if result.wrong_token}
    if not trials:
        return None
    largest = max(trial.largest_error for trial in trials.values())
    chart = Chart(
        Axis.decades(0.1, max(10, largest), "largest error in the chunk, in tolerances"),
        Axis.linear(0, 100, "share of trials at or below", suffix="%"),
    )
    for number, trial in trials.items():
        chart.line(_colour(number), trial.percentiles, np.arange(101))
    chart.rule(1, "tolerance")
    return chart


def _panels(example: Example) -> tuple[list[Panel], list[Panel]]:
    """A plot for each column: those shown at once, and those folded away.

    Columns that have an error come first for showing, and among them those that move most.
    """
    stillness = [-np.ptp(curve.original) / curve.tolerance for curve in example.curves]
    exact = [curve.original == curve.decoded for curve in example.curves]
    shown = set(np.lexsort((stillness, exact))[:_OPEN_PANELS].tolist())
    panels = [Panel(curve, _curve_chart(curve)) for curve in example.curves]
    return (
        [panel for place, panel in enumerate(panels) if place in shown],
        [panel for place, panel in enumerate(panels) if place not in shown],
    )


def _curve_chart(curve: Curve) -> Chart:
    original, frames = np.array(curve.original), np.arange(len(curve.original))
    lower, upper = original - curve.tolerance, original + curve.tolerance
    chart = Chart(
        Axis.linear(0, len(frames) - 1, intervals=4, finest=1),
        Axis.linear(lower.min() - curve.tolerance, upper.max() + curve.tolerance, intervals=5),
        width=260,
        height=124,
        left=46,
        top=6,
    )
    chart.area("band", np.append(frames, frames[::-1]), np.append(lower, upper[::-1]))
    chart.line("thin original", frames, original)
    chart.line("decoded", frames, curve.decoded)
    return chart
