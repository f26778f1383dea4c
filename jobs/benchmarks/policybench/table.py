"""The results as Markdown: means over training seeds, with their standard errors."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from policybench.results import Result

Figures = dict[str, dict[str, dict[int, float]]]
"""By row of the table, by column, and by seed."""
BETTER_FAST = "the better fast"


def gathered(results: Sequence[Result]) -> tuple[Figures, Figures, Figures]:
    """Closed-loop scores, open-loop errors, and the tokens in a training chunk."""
    closed, opened, lengths = _no_figures(), _no_figures(), _no_figures()
    for result in results:
        run = result.run
        for scene, score in result.scores.items():
            row = (opened if ":" in run.task else closed)[f"{run.task} {scene}".strip()]
            row[_column(run.tokens, run.aid)][run.seed] = score
        if result.tokens_per_chunk:
            lengths[run.task][run.tokens][run.seed] = result.tokens_per_chunk
    return closed, opened, lengths


def mean_and_error(by_seed: dict[int, float]) -> tuple[float, float]:
    values = list(by_seed.values())
    error = np.std(values, ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
    return float(np.mean(values)), float(error)


def tables(results: Sequence[Result]) -> str:
    found = []
    for condition in sorted({result.run.condition for result in results}):
        closed, opened, lengths = gathered([r for r in results if r.run.condition == condition])
        found += [f"With {condition}:"] if condition else []
        found += [_table("Closed loop, score", closed, max, np.mean)] if closed else []
        found += [_table("Open loop, error", opened, min, _geometric_mean)] if opened else []
        for task, row in lengths.items():
            means = (f"{name} {np.mean([*own.values()]):.1f}" for name, own in row.items())
            found.append(f"Tokens in a training chunk of {task}: {', '.join(means)}")
    return "\n\n".join(found)


def _no_figures() -> Figures:
    return defaultdict(lambda: defaultdict(dict))


def _column(tokens: str, aid: str) -> str:
    return f"{tokens} + {aid}" if aid else tokens


def _geometric_mean(values: Sequence[float]) -> float:
    return float(np.exp(np.mean(np.log(values))))


def _table(
    title: str,
    figures: Figures,
    best: Callable[..., dict[int, float]],
    average: Callable[[Sequence[float]], float],
) -> str:
    """FAST is judged by the better of its two scales on each row, chosen after the fact."""
    for row in figures.values():
        for aid in {column.partition(" + ")[2] for column in row}:
            scales = [row.get(_column(tokens, aid)) for tokens in ("fast", "fast-bounded")]
            if all(scales):
                row[_column(BETTER_FAST, aid)] = best(scales, key=lambda s: np.mean([*s.values()]))
    columns = list(dict.fromkeys(column for row in figures.values() for column in row))
    overall = {}
    for column in columns:
        by_row = [row.get(column, {}) for row in figures.values()]
        seeds = set.intersection(*map(set, by_row))
        overall[column] = {seed: average([found[seed] for found in by_row]) for seed in seeds}

    lines = [f"| {title} | {' | '.join(columns)} |", "|---|" + "--:|" * len(columns)]
    for name, row in {**figures, "all": overall}.items():
        lines.append(f"| {name} | {' | '.join(_cell(row.get(c, {})) for c in columns)} |")
    return "\n".join(lines)


def _cell(by_seed: dict[int, float]) -> str:
    values = list(by_seed.values())
    if len(values) < 2:
        return f"{values[0]:.3f} (1 seed)" if values else ""
    mean, error = mean_and_error(by_seed)
    return f"{mean:.3f} ± {error:.3f}" + (" (2 seeds)" if len(values) == 2 else "")
