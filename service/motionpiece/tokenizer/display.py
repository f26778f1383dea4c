"""A tokenizer as a table, and a chunk as a figure. Users' names are never read as markup."""

from __future__ import annotations

import html
import io
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from motionpiece.errors import MotionPieceError
from motionpiece.tokenizer.model import Model
from motionpiece.tokenizer.signals import Curve

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PANELS_ACROSS = 4


def headline(model: Model) -> str:
    rate = f" at {model.fps:g} Hz" if model.fps else ""
    return (
        f"chunks of {model.horizon} frames{rate} by {len(model.columns)} columns, "
        f"{model.codec.vocab_size:,} ids, {model.version.basis.name} basis"
    )


def as_html(model: Model) -> str:
    def row(tag: str, *cells: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

    rows = [row("th", "column", "coded as", "tolerance")]
    for column in model.columns:
        tolerance = f"{column.tolerance:.4g}{'°' * column.kind.grouped}"
        rows.append(row("td", column.name, ", ".join([column.scheme, *column.labels]), tolerance))
    # The classes keep Jupyter from typesetting a name with dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>Tokenizer</b>: {headline(model)}</p>'
        f"<table>{''.join(rows)}</table></div>"
    )


def new_figure(width: float, height: float) -> Figure:
    """In inches. It needs no display, and a notebook shows it without pyplot."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise MotionPieceError("plots need matplotlib: pip install matplotlib") from None

    figure = Figure(figsize=(width, height), layout="constrained")

    def as_png() -> bytes:
        figure.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()

    vars(figure)["_repr_png_"] = as_png
    return figure


def plot_curves(curves: Sequence[Curve], tokens: int) -> Figure:
    across = min(len(curves), _PANELS_ACROSS)
    down = math.ceil(len(curves) / across)
    figure = new_figure(max(5.5, 2.8 * across), 0.9 + 1.9 * down)
    for number, curve in enumerate(curves):
        axes = figure.add_subplot(down, across, number + 1)
        original, frames = np.array(curve.original), np.arange(len(curve.original))
        band = original - curve.tolerance, original + curve.tolerance
        axes.fill_between(frames, *band, color="C0", alpha=0.2, lw=0, label="tolerance")
        axes.plot(frames, original, ".", color="0.15", markersize=3, label="chunk", zorder=3)
        axes.plot(frames, curve.decoded, color="C1", label="decoded")
        title = curve.column + ", summed" * curve.summed
        axes.set_title(title, fontsize=9, parse_math=False, usetex=False)
        axes.tick_params(labelsize=8)
        if number + across >= len(curves):
            axes.set_xlabel("frame", fontsize=9)
    figure.suptitle(f"{tokens} token{'s' * (tokens != 1)}")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
