"""What the HTML pages share. A page needs no script, font or other file."""

from __future__ import annotations

import html
import io
from collections.abc import Callable
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup

from motionpiece import __version__
from motionpiece.evaluation import formatting

INK, BAND = "#1c2430", "#dfe4ec"
COLOURS = ("#1f6fd0", "#d9631e", "#12876a", "#a245b5", "#937500", "#c93456")
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "motionpiece",  # so that equal figures give equal pages
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#aab2be",
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": "#e1e5eb",
}


def chart(draw: Callable[[Any], object], width: float = 5.4, height: float = 2.6) -> Markup:
    """Returns as inline SVG what `draw` puts on a pair of matplotlib axes. Sizes are in inches.

    A user's text belongs in the caption, where the template escapes it, and never in a chart.
    """
    import matplotlib.style
    from matplotlib.figure import Figure

    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=(width, height))
        draw(axes := figure.add_subplot())
        # Fixed margins take half the time of a layout engine, and a page has many charts.
        left, bottom = (0.62, 0.46) if axes.get_xlabel() else (0.5, 0.24)
        figure.subplots_adjust(left / width, bottom / height, 0.97, 1 - 0.18 / height)
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(text := io.StringIO(), format="svg", metadata=no_metadata)
    return Markup("<svg" + text.getvalue().partition("<svg")[2])


def render(template: str, **values: Any) -> str:
    """Fills a template, which is named by its path in the package, and escapes every value."""
    files = resources.files("motionpiece")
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
    page = environment.get_template(template).render(version=__version__, colours=COLOURS, **values)
    # A file name that is not UTF-8 reaches here with surrogates in it.
    return page.encode(errors="replace").decode()


def framed(page: str) -> str:
    """Wraps a page for a notebook. The frame keeps the page's styles and the notebook's apart."""
    return (
        f'<iframe sandbox title="MotionPiece report" srcdoc="{html.escape(page)}" '
        'style="width: 100%; height: 720px; border: 0; background: white"></iframe>'
    )
