"""The style that every plot shares, helpers for drawing, and turning a figure into SVG for a web page."""

import io
import math
import re
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import matplotlib.style
import numpy as np
import polars as pl
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

WIDTH, HALF = 9.6, 4.7  # inches, for the page's full and half width
INK, FAINT = "#2b3440", "#c9ced6"
# Paul Tol's colours, which stay apart under the common kinds of colour blindness.
COLOURS = ("#4477aa", "#ee7733", "#228833", "#aa3377", "#ccbb44", "#66ccee", "#882255", "#44aa99", "#332288")
SHARE = LinearSegmentedColormap.from_list("share", ["#f6d9c9", "#dfe6ec", "#86aed1", "#2f6299"])
LONGEST = 26  # characters of a name
STYLE = {
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.prop_cycle": cycler(color=COLOURS),
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "legend.handlelength": 1.0,
    "legend.columnspacing": 1.2,
    "svg.fonttype": "none",
    "svg.hashsalt": "mdf",
}


def styled(draw: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run under mdf's style, and leave the caller's matplotlib settings as they were."""

    @wraps(draw)
    def run(*positional: Arguments.args, **named: Arguments.kwargs) -> Result:
        with matplotlib.style.context(["default", STYLE]):
            return draw(*positional, **named)

    return run


def literal(text: str) -> str:
    """A name from the data, cut short, that matplotlib will not read as mathematics."""
    text = "".join(character if character.isprintable() else " " for character in text)
    return (text if len(text) <= LONGEST else text[: LONGEST - 1] + "…").replace("$", r"\$")


def words(name: str) -> str:
    """A column's or category's name as a label."""
    return literal(name.replace("_", " "))


def palette(names: Sequence[str], usual: Sequence[str] = ()) -> dict[str, str]:
    """A colour per name. The `usual` names keep theirs; `other` and the last of many are grey."""
    fixed = {name: colour for name, colour in zip(usual, COLOURS, strict=False) if name in names}
    spare = (colour for colour in COLOURS if colour not in fixed.values())
    return {name: FAINT if name == "other" else fixed.get(name) or next(spare, FAINT) for name in names}


def legend(figure: Figure, colours: dict[str, str], columns: int) -> None:
    handles = [Patch(color=colour) for colour in colours.values()]
    figure.legend(handles, [words(name) for name in colours], loc="outside lower center", ncols=columns)


def matrix(counts: pl.DataFrame, rows: Sequence[Any], columns: Sequence[Any]) -> np.ndarray:
    """A frame of (row, column, value) as a grid, with NaN where it has no value."""
    row, column, value = counts.get_columns()
    grid = np.full((len(rows), len(columns)), np.nan)
    down, across = (
        names.replace_strict(list(order), range(len(order)), default=None, return_dtype=pl.Int64)
        for names, order in ((row, rows), (column, columns))
    )
    known = down.is_not_null() & across.is_not_null()
    grid[down.filter(known).to_numpy(), across.filter(known).to_numpy()] = value.filter(known).to_numpy()
    return grid


def shares(counts: np.ndarray) -> np.ndarray:
    """Each row as shares of its total; an empty row stays at 0."""
    counts = np.nan_to_num(counts)
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-12)


def stacked_bars(counts: np.ndarray, rows: Sequence[str], colours: dict[str, str]) -> Figure:
    """One bar per row, split by the shares of its columns."""
    columns = 4 if len(colours) <= 4 else 3
    figure = Figure(figsize=(HALF, 0.75 + 0.3 * len(rows) + 0.2 * math.ceil(len(colours) / columns)))
    axes: Axes = figure.subplots()
    left = np.zeros(len(rows))
    for part, colour in zip(shares(counts).T, colours.values(), strict=True):
        axes.barh(range(len(rows)), part, left=left, color=colour, height=0.7)
        left += part
    axes.set_yticks(range(len(rows)), [words(row) for row in rows])
    axes.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    legend(figure, colours, columns)
    return figure


@styled
def as_svg(figure: Figure) -> str:
    """An `<svg>` element for an HTML page. Its text stays text, which matplotlib escapes."""
    text = io.StringIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")  # the browser's job
        # savefig would draw it twice.
        FigureCanvasSVG(figure).print_svg(text, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    opening, _, rest = text.getvalue().partition("<svg")[2].partition(">")
    view_box = re.findall(r"viewBox=.[^a-z]+", opening)[0].strip()  # with no fixed size, it fits the page
    return f"<svg {view_box}>{rest}"
