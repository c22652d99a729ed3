"""Self-contained HTML pages of tables and plots. All text is escaped, in the page and in the plots."""

import base64
import contextlib
import io
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import jinja2
import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

MAX_LABEL_LENGTH = 20
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a class may be named "$5 to $10"
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


@dataclass
class Page:
    title: str
    headline: str
    details: str
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    """By caption."""
    plots: dict[str, str] = field(default_factory=dict)
    """Base64-encoded SVG, by caption."""
    command: str | None = None

    @contextlib.contextmanager
    def add_plot(self, caption: str, x_label: str = "", y_label: str = "") -> Iterator[Axes]:
        """Yield axes to draw on, and then add them to the page."""
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # the browser renders the text, with its own fonts
            figure, svg = Figure((5.4, 3.8)), io.BytesIO()
            yield figure.add_subplot(xlabel=x_label, ylabel=y_label)
            figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        self.plots[caption] = base64.b64encode(svg.getvalue()).decode()

    def render_html(self) -> str:
        environment = jinja2.Environment(loader=jinja2.PackageLoader("deepjury.reports"), autoescape=True)
        return environment.get_template("page.html").render(vars(self))


def format_label(text: str, max_length: int = MAX_LABEL_LENGTH) -> str:
    """Truncate the user's `text` for a plot, and replace the control characters that SVG does not allow."""
    label = "".join(character if character.isprintable() else " " for character in text[:max_length])
    return label + "…" * (len(text) > max_length)


def add_legend(axes: Axes, handles: list[Any], labels: list[str]) -> None:
    """Add a legend below the axes. Explicit `labels` are needed, as Matplotlib omits those that start with "_"."""
    if handles:
        column_count = 3 if max(map(len, labels)) <= MAX_LABEL_LENGTH + 2 else 2
        axes.figure.legend(handles, labels, loc="outside lower center", ncols=column_count)
