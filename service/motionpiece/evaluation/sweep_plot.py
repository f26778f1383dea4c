"""The picture of a sweep."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, Any

import numpy as np

from motionpiece import outputs
from motionpiece.errors import MotionPieceError
from motionpiece.evaluation.sweeping import Sweep
from motionpiece.shell import printable, some
from motionpiece.tokenizer.display import new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MARK = "MotionPiece sweep"
_MARKED_IN = {"png": "Software", "svg": "Creator", "pdf": "Creator"}  # a field of the metadata
_MOST_BARS = 20


def _is_ours(data: bytes) -> bool:
    fields = ("Software\0{}", "<dc:title>{}</dc:title>", "/Creator ({})")
    return any(field.format(_MARK).encode() in data for field in fields)


PLOT = outputs.Kind("plot", _is_ours)


def plot_format(name: str) -> str:
    suffix = name.rpartition(".")[2].lower()
    if suffix not in _MARKED_IN:
        raise MotionPieceError(f"a plot is a .png, .svg or .pdf file, unlike {name}")
    return suffix


def plot_bytes(found: Sweep, suffix: str) -> bytes:
    image = io.BytesIO()
    plot_sweep(found).savefig(image, format=suffix, dpi=120, metadata={_MARKED_IN[suffix]: _MARK})
    return image.getvalue()


def plot_sweep(found: Sweep) -> Figure:
    """Tokens against the largest and the RMS error, and the columns that spend them."""
    figure = new_figure(13, 4.6)
    largest, rms, columns = figure.subplots(1, 3, width_ratios=[1, 1, 1.1])
    rms.sharey(largest)
    _curves(largest, found, "largest_error", "largest error")
    _curves(rms, found, "rms_error", "RMS error")
    largest.set(ylabel="tokens per chunk", ylim=(0, None))
    largest.legend()
    _bars(columns, found)
    title = f"{some(found.datasets)}: {found.held_out_chunks:,} held-out chunks"
    figure.suptitle(printable(f"{title} of {found.horizon} frames"), parse_math=False)
    return figure


def _curves(axes: Any, found: Sweep, measure: str, label: str) -> None:
    ours = f"MotionPiece, {found.basis} basis"
    for name, colour, all_points in ((ours, "C0", found.points), ("FAST", "C1", found.fast)):
        points = [point for point in all_points if getattr(point, measure) > 0]
        pairs = [(getattr(point, measure), point.tokens_per_chunk) for point in points]
        if pairs or name == ours:
            axes.plot(*np.reshape(pairs, (-1, 2)).T, "o-", color=colour, label=name)
        for point, place in zip(points, pairs, strict=True) if name == ours else ():
            beside = {"xytext": (-4, -12), "textcoords": "offset points", "ha": "right"}
            axes.annotate(f"{point.scale:g}x", place, color=colour, fontsize=8, **beside)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(lambda x, _: f"{x:g}" if x >= 1 else f"1/{1 / x:g}")
    axes.set_xlabel(f"{label}, in tolerances at 1x")
    axes.margins(x=0.1)
    axes.grid(alpha=0.3)


def _bars(axes: Any, found: Sweep) -> None:
    point = min(found.points, key=lambda one: abs(np.log(one.scale)))
    dearest = sorted(point.tokens_by_column.items(), key=lambda pair: -pair[1])
    bars = [
        (f"{printable(name):.32} ± {found.tolerances[name] * point.scale:.2g}", tokens)
        for name, tokens in dearest[:_MOST_BARS]
    ]
    if rest := dearest[_MOST_BARS:]:
        bars.append((f"{len(rest)} more", sum(tokens for _, tokens in rest)))
    if point.timing_tokens:
        bars.append(("timing", point.timing_tokens))
    axes.barh(range(len(bars)), [tokens for _, tokens in bars])
    axes.set_yticks(range(len(bars)), [name for name, _ in bars], fontsize=8, parse_math=False)
    axes.invert_yaxis()
    axes.set_xlabel(f"tokens per chunk at {point.scale:g}x, by column")
