"""The results as bars: means over training seeds, with their standard errors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from policybench.results import Result
from policybench.table import gathered, mean_and_error

_BARS = {
    "cosine": ("MotionPiece", "#1f6fb2"),
    "fast": ("FAST, default scale", "#e8a33d"),
    "fast-bounded": ("FAST, at our largest error", "#b5651d"),
    "flow": ("Flow head", "#777777"),
}
_TITLES = "Simulated tasks: score (higher is better)", "Real robots' data: error (lower is better)"


def chart(results: Sequence[Result]) -> Figure:
    figure = Figure(figsize=(9.5, 2.9), layout="constrained")
    panels = figure.subplots(1, 2, width_ratios=[1.5, 1])
    plain = gathered([result for result in results if not result.run.condition])
    for panel, title, rows in zip(panels, _TITLES, plain[:2], strict=True):
        tasks = [task for task, row in rows.items() if _BARS.keys() <= row.keys()]
        for place, (tokens, (label, colour)) in enumerate(_BARS.items()):
            found = np.reshape([mean_and_error(rows[task][tokens]) for task in tasks], (-1, 2))
            centres = np.arange(len(tasks)) + 0.21 * (place - 1.5)
            panel.bar(centres, found[:, 0], 0.21, yerr=found[:, 1], color=colour, label=label)
        names = ["mixture" if "+" in t else t.split()[-1].partition(":")[0] for t in tasks]
        panel.set_xticks(range(len(tasks)), names, fontsize=8)
        panel.set_title(title, fontsize=10)
        panel.spines[["top", "right"]].set_visible(False)
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)
    return figure
