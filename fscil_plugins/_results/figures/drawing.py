"""What the figures share: their style, their layout, and panels of curves with intervals."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..._common.terminal import printable
from ..sections import Section, Summary

MOST_CURVES = 12

STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 7.5,
    "axes.titlesize": 8,
    "axes.titlepad": 3,
    "axes.linewidth": 0.6,
    "axes.titley": 1.0,  # A fixed position spares Matplotlib from measuring every tick again.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.borderaxespad": 0.1,
    "legend.columnspacing": 1.0,
    "legend.handlelength": 1.8,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.3,
    "pdf.fonttype": 42,
    "svg.hashsalt": "fscil",  # This makes the same page from the same results.
}

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#000000", "#56B4E9")
_MARKERS = "osD^v"

# The layout, in inches. It is fixed, since an automatic one would double the time of drawing. Every figure is as wide
# as one column of a two-column paper, so that its type is printed at the size that it was drawn at.
FIGURE_WIDTH = 3.4
_LEFT_MARGIN = 0.48
_RIGHT_MARGIN = 0.1
_TOP_MARGIN = 0.22
_BOTTOM_MARGIN = 0.44
_LEGEND_LINE_HEIGHT = 0.145
_GAP_BETWEEN_ROWS = 0.28
_CURVE_PANEL_HEIGHT = 1.1

# The legend's layout, in characters.
_LEGEND_WIDTH = 54
_LEGEND_MARKER_WIDTH = 6
_MOST_LEGEND_COLUMNS = 4

# For each x in order, the figure there.
Curve = Mapping[float, Summary]


def unit_of(sections: Sequence[Section]) -> str:
    """Return the label of an axis. Where test and validation figures are mixed, the legend says which are which."""
    return "validation (%)" if all(section.data["validate"] for section in sections) else "accuracy (%)"


def wrapped(text: str, width: int, lines: int = 2) -> str:
    """Break a name into lines. One that is too long for them loses its middle, since names differ at their ends."""
    text = printable(text)
    room = width * lines
    if len(text) > room:
        text = f"{text[: room // 2 - 1]}\u2026{text[-(room // 2) :]}"
    at_spaces = textwrap.wrap(text, width)
    if len(at_spaces) <= lines:
        return "\n".join(at_spaces)
    return "\n".join(text[start : start + width] for start in range(0, len(text), width))


def make_panels(
    rows: int,
    columns: int,
    panel_height: float,
    legend_lines: int = 0,
    left_margin: float = _LEFT_MARGIN,
    **sharing: Any,
) -> tuple[Figure, list[Axes]]:
    """Return a figure with its panels, row by row. `sharing` has Matplotlib's `sharex` and `sharey`."""
    bottom_margin = _BOTTOM_MARGIN + _LEGEND_LINE_HEIGHT * legend_lines
    height = bottom_margin + rows * panel_height + _GAP_BETWEEN_ROWS * (rows - 1) + _TOP_MARGIN
    layout = {
        "left": left_margin / FIGURE_WIDTH,
        "right": 1 - _RIGHT_MARGIN / FIGURE_WIDTH,
        "bottom": bottom_margin / height,
        "top": 1 - _TOP_MARGIN / height,
        "wspace": 0.3,
        "hspace": _GAP_BETWEEN_ROWS / panel_height,
    }
    figure = Figure(figsize=(FIGURE_WIDTH, height))
    panels = figure.subplots(rows, columns, squeeze=False, gridspec_kw=layout, **sharing)
    return figure, list(panels.flat)


class Legend:
    """The layout of a legend under a figure's panels.

    Attributes:
        lines: the number of lines of text that it takes.
    """

    def __init__(self, names: Sequence[str], remark: str = "") -> None:
        self._remark = remark
        self._labels = [wrapped(name, _LEGEND_WIDTH - _LEGEND_MARKER_WIDTH) for name in names]
        entry_width = max(len(label) for label in self._labels) + _LEGEND_MARKER_WIDTH
        self._columns = max(1, min(_MOST_LEGEND_COLUMNS, _LEGEND_WIDTH // entry_width))
        self.lines = math.ceil(sum(1 + label.count("\n") for label in self._labels) / self._columns) + bool(remark)

    def draw(self, figure: Figure, panel: Axes) -> None:
        """Name the lines of one of the figure's panels."""
        figure.legend(panel.lines, self._labels, loc="lower center", ncols=self._columns, title=self._remark or None)


def remark_on(curves: int) -> str:
    return f"the first {MOST_CURVES} of {curves}" if curves > MOST_CURVES else ""


def draw_curves(
    names: Sequence[str],
    curves_by_title: Mapping[str, Sequence[Curve]],
    x_label: str,
    y_label: str,
    *,
    with_bars: bool = False,
) -> Figure:
    """Draw a panel for each title, one below the other. The curves are those of the first names, up to the most."""
    legend = Legend(names[:MOST_CURVES], remark_on(len(names)))
    figure, panels = make_panels(len(curves_by_title), 1, _CURVE_PANEL_HEIGHT, legend.lines, sharex=True)
    for panel, (title, curves) in zip(panels, curves_by_title.items(), strict=True):
        for index, curve in enumerate(curves):
            draw_curve(panel, curve, index, with_bars=with_bars)
        has_whole_xs = all(float(x).is_integer() for curve in curves for x in curve)
        finish_panel(panel, title, y_label, has_whole_xs=has_whole_xs)
    panels[-1].set_xlabel(printable(x_label))
    legend.draw(figure, panels[0])
    return figure


def finish_panel(panel: Axes, title: str, y_label: str, *, has_whole_xs: bool = True) -> None:
    panel.set(title=printable(title), ylabel=y_label)
    panel.xaxis.set_major_locator(MaxNLocator(6, integer=has_whole_xs, steps=[1, 2, 3, 5, 10]))
    panel.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    panel.grid(axis="y", alpha=0.25)


def draw_curve(panel: Axes, curve: Curve, index: int, *, with_bars: bool = False, name: str | None = None) -> None:
    """Draw the means, and their spreads as a band or as bars. `name` starts the ids of these in an SVG file."""
    colour = COLOURS[index % len(COLOURS)]
    points = {x: point for x, point in curve.items() if point["mean"] is not None}
    panel.plot(
        list(points),
        [point["mean"] for point in points.values()],
        color=colour,
        marker=_MARKERS[index % len(_MARKERS)],
        markersize=2.8,
        linestyle="-" if index < len(COLOURS) else "--",
        linewidth=1.0,
        gid=name and f"{name}-line",
    )
    spread = {x: point for x, point in points.items() if point["spread"] is not None}
    lows = [point["mean"] - point["spread"] for point in spread.values()]
    highs = [point["mean"] + point["spread"] for point in spread.values()]
    if spread and with_bars:
        panel.vlines(list(spread), lows, highs, color=colour, linewidth=0.8)
    elif spread:
        band = [max(0, low) for low in lows], [min(100, high) for high in highs]
        panel.fill_between(list(spread), *band, color=colour, alpha=0.12, linewidth=0, gid=name and f"{name}-band")
