"""One look for every plot. Figures have fixed margins, since automatic layout takes longer than the drawing."""

import functools
import io
import math
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from tinysid.arrays import Floats

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = BLUE, ORANGE, GREEN, PURPLE, SKY, YELLOW = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#e69f00"
INK, GREY, PALE = "#1c2430", "#8a929c", "#e4e8ed"
WIDTH = 10.0  # inches, as are the margins
LEFT, RIGHT, ABOVE, BELOW, LEGEND = 0.8, 0.15, 0.28, 0.48, 0.25
LINE_CHARACTERS, KEY_CHARACTERS = 160, 7  # the width of a legend, and of the sample before each of its labels
MOST_POINTS = 1400  # on one line: two for each column of pixels

STYLE: dict[Any, Any] = {
    "axes.edgecolor": GREY,
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.use_locale": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 9,
    "axes.titley": 1.0,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 8.5,
    "grid.color": PALE,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "svg.fonttype": "none",  # the browser sets the text, in any script
    "svg.hashsalt": "tinysid",
    "text.parse_math": False,  # a signal's name may hold dollar signs
    "text.usetex": False,
    "xtick.bottom": False,
    "xtick.major.pad": 1,
    "ytick.left": False,
    "ytick.major.pad": 1,
}

Arguments = ParamSpec("Arguments")


class Plot(Figure):
    """A Matplotlib figure that keeps its style wherever it is drawn, and shows itself in a notebook."""

    def draw(self, renderer: Any) -> None:
        with matplotlib.rc_context(STYLE):
            super().draw(renderer)

    def _repr_html_(self) -> str:
        return str(svg(self))


def styled(function: Callable[Arguments, Plot]) -> Callable[Arguments, Plot]:
    """For a function that makes a plot; the caller's Matplotlib settings are left as they were."""

    @functools.wraps(function)
    def wrapper(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Plot:
        with matplotlib.rc_context(STYLE):
            return function(*arguments, **keywords)

    return wrapper


def panels(count: int, columns: int = 1, height: float = 1.7, widths: Sequence[float] = ()) -> tuple[Plot, list[Axes]]:
    """`count` axes, row by row, each `height` inches high. `widths` are the columns' relative widths."""
    rows, pitch = math.ceil(count / columns), ABOVE + height + BELOW
    total = LEGEND + rows * pitch
    figure = Plot(figsize=(WIDTH, total))
    edges = np.cumsum([0, *(widths or [1] * columns)])
    edges = edges * WIDTH / edges[-1]
    for index in range(count):
        row, column = divmod(index, columns)
        width = edges[column + 1] - edges[column] - LEFT - RIGHT
        left, bottom = edges[column] + LEFT, (rows - 1 - row) * pitch + BELOW
        axes = figure.add_axes((left / WIDTH, bottom / total, width / WIDTH, height / total))
        axes.xaxis.set_label_coords(0.5, -0.24 / height)
        axes.yaxis.set_label_coords(-0.62 / width, 0.5)
        axes.yaxis.get_offset_text().set(ha="right", x=-0.08 / width)  # a power of ten, clear of the title
        for axis, ticks in ((axes.xaxis, width * 1.1 + 2), (axes.yaxis, height * 2 + 2)):
            axis.set_major_locator(MaxNLocator(min(int(ticks), 8), steps=[1, 2, 5, 10]))
    return figure, figure.axes


def legend(figure: Plot) -> Plot:
    """One legend above the panels, with each label once."""
    entries = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    spacing = {"columnspacing": 1, "handletextpad": 0.4, "borderaxespad": 0, "borderpad": 0.1, "labelspacing": 0.1}
    rows = 2 if sum(len(label) + KEY_CHARACTERS for label in entries) > LINE_CHARACTERS else 1
    figure.legend(entries.values(), entries, loc="upper right", ncols=max(math.ceil(len(entries) / rows), 1), **spacing)
    return figure


def logarithmic(axes: Axes, side: str) -> None:
    """Make the "x" or "y" axis logarithmic, with plain numbers. Call it once the data are drawn."""
    axes.set(**{f"{side}scale": "log"})
    axis = axes.xaxis if side == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    locator = LogLocator(subs=(1,) if high > 150 * low else (1, 2, 5), numticks=7)
    axis.set_major_locator(locator if high > 4 * low else MaxNLocator(4))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())


def short(name: str, most: int = 32) -> str:
    """A name that fits on a plot, on one line."""
    name = " ".join(re.sub(r"[\x00-\x1f]", " ", name).split())
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def thinned(x: Floats, y: Floats, most: int = MOST_POINTS) -> tuple[Floats, Floats]:
    """The lowest and highest point of each stretch of a long line, so that no spike is lost."""
    if len(y) <= most:
        return x, y
    size = math.ceil(2 * len(y) / most)
    blocks = np.pad(y, (0, -len(y) % size), constant_values=np.nan).reshape(-1, size)
    lowest, highest = (np.nan_to_num(sign * blocks, nan=np.inf).argmin(axis=1) for sign in (1, -1))
    rows = (np.sort(np.column_stack([lowest, highest])) + size * np.arange(len(blocks))[:, None]).ravel()
    return x[rows], y[rows]


def svg(figure: Figure, description: str = "") -> Markup:
    """A figure as an element of a page. `description` is for a reader who cannot see it."""
    text = io.StringIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(text, format="svg", dpi=150, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    body = text.getvalue().partition("<svg")[2].partition(">")[2]
    # A tenth of a point is finer than a screen shows, and halves the size. Group names would clash between figures.
    body = re.sub(r'(?<=<path d=")[^"]*', lambda path: re.sub(r"(\.\d)\d*| \n", r"\1", path[0]), body)
    body = re.sub(r'(?<=<g) id="[^"]*"|(?<=>)\n *', "", body)
    width, height = (72 * figure.get_size_inches()).round(1)
    start = Markup('<svg viewBox="0 0 {} {}" role="img" aria-label="{}" style="width:100%;max-width:{}px">')
    return start.format(width, height, description, round(width * 1.45)) + Markup(body)
