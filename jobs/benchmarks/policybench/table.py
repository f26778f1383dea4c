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
    """Closed-loop scores, open-loop errors and jolts."""
    closed: Figures = defaultdict(lambda: defaultdict(dict))
    opened: Figures = defaultdict(lambda: defaultdict(dict))
    jolts: Figures = defaultdict(lambda: defaultdict(dict))
    for result in results:
        run = result.run
        for scene, score in result.scores.items():
            figures = jolts if scene == "jolt" else opened if ":" in run.task else closed
            figures[f"{run.task} {scene}".strip()][_column(run.tokens, run.aid)][run.seed] = score
    return closed, opened, jolts


def mean_and_error(by_seed: dict[int, float]) -> tuple[float, float]:
    values = list(by_seed.values())
    error = np.std(values, ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
    return float(np.mean(values)), float(error)


def tables(results: Sequence[Result]) -> str:
    closed, opened, jolts = gathered(results)
    return "\n\n".join(
        [
            *(_table("Closed loop, score", closed, max, np.mean) if closed else []),
            *(_table("Open loop, error", opened, min, _geometric_mean) if opened else []),
            *(_table("Jolt, pixels", jolts, min, np.mean) if jolts else []),
        ]
    )


def _column(tokens: str, aid: str) -> str:
    return f"{tokens} + {aid}" if aid else tokens


def _geometric_mean(values: Sequence[float]) -> float:
    return float(np.exp(np.mean(np.log(values))))


def _table(
    title: str,
    figures: Figures,
    best: Callable[..., dict[int, float]],
    average: Callable[[Sequence[float]], float],
) -> list[str]:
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
    return ["\n".join(lines)]


def _cell(by_seed: dict[int, float]) -> str:
    values = list(by_seed.values())
    if len(values) < 2:
        return f"{values[0]:.3f} (1 seed)" if values else ""
    mean, error = mean_and_error(by_seed)
    return f"{mean:.3f} ± {error:.3f}" + (" (2 seeds)" if len(values) == 2 else "")
