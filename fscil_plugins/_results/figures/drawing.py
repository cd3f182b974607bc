"""What the figures share: their style, their layout, and panels of curves with intervals."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..._common.terminal import printable

STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # A fixed position spares Matplotlib from measuring every tick again.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#000000", "#56B4E9")
_MARKERS = "osD^v"

# The layout, in inches. It is fixed, since an automatic one would double the time of drawing.
_RIGHT_MARGIN = 0.15
_TOP_MARGIN = 0.5
_BOTTOM_MARGIN = 0.55
_LEGEND_ROW_HEIGHT = 0.22
_GAP_BETWEEN_ROWS = 0.6
_CURVE_PANEL_HEIGHT = 2.4

# The legend's layout, in characters.
_LEGEND_WIDTH = 110
_LEGEND_MARKER_WIDTH = 8
_MOST_LEGEND_COLUMNS = 6

# For each x in order, an interval as `metrics.interval` gives it.
Curve = Mapping[float, Mapping[str, Any]]


def wrapped(title: str, width: int = 40) -> str:
    return textwrap.fill(printable(title), width, max_lines=3)


def make_panels(
    rows: int, columns: int, panel_height: float, legend_rows: int = 0, left_margin: float = 0.7, **sharing: Any
) -> tuple[Figure, list[Axes]]:
    """Return a figure with its panels, row by row. `sharing` has Matplotlib's `sharex` and `sharey`."""
    width = left_margin + min(9.3, 0.3 + 4.4 * columns)
    bottom_margin = _BOTTOM_MARGIN + _LEGEND_ROW_HEIGHT * legend_rows
    height = bottom_margin + rows * panel_height + _GAP_BETWEEN_ROWS * (rows - 1) + _TOP_MARGIN
    layout = {
        "left": left_margin / width,
        "right": 1 - _RIGHT_MARGIN / width,
        "bottom": bottom_margin / height,
        "top": 1 - _TOP_MARGIN / height,
        "wspace": 0.2,
        "hspace": _GAP_BETWEEN_ROWS / panel_height,
    }
    figure = Figure(figsize=(width, height))
    panels = figure.subplots(rows, columns, squeeze=False, gridspec_kw=layout, **sharing)
    return figure, list(panels.flat)


def draw_curves(names: Sequence[str], curves_by_title: Mapping[str, Sequence[Curve]], x_label: str) -> Figure:
    """Draw a panel for each title, with one curve of accuracy for each name."""
    entry_width = max(len(name) for name in names) + _LEGEND_MARKER_WIDTH
    legend_columns = max(1, min(_MOST_LEGEND_COLUMNS, _LEGEND_WIDTH // entry_width))
    legend_rows = math.ceil(len(names) / legend_columns)
    figure, panels = make_panels(1, len(curves_by_title), _CURVE_PANEL_HEIGHT, legend_rows)
    for panel, (title, curves) in zip(panels, curves_by_title.items(), strict=True):
        for index, curve in enumerate(curves):
            _draw_curve(panel, curve, index)
        has_whole_xs = all(float(x).is_integer() for curve in curves for x in curve)
        panel.set(title=title, xlabel=printable(x_label))
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=has_whole_xs))
        panel.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        panel.grid(axis="y", alpha=0.25)
    panels[0].set_ylabel("accuracy (%)")
    labels = [printable(name)[:_LEGEND_WIDTH] for name in names]
    figure.legend(panels[0].lines, labels, loc="lower center", ncols=legend_columns)
    return figure


def _draw_curve(panel: Axes, curve: Curve, index: int) -> None:
    colour = COLOURS[index % len(COLOURS)]
    points = curve.values()
    panel.plot(
        list(curve),
        [point["mean"] for point in points],
        color=colour,
        marker=_MARKERS[index % len(_MARKERS)],
        markersize=3.5,
        linestyle="-" if index < len(COLOURS) else "--",
        linewidth=1.3,
    )
    if all(point["low"] is not None for point in points):
        lows = np.clip([point["low"] for point in points], 0, 100)
        highs = np.clip([point["high"] for point in points], 0, 100)
        panel.fill_between(list(curve), lows, highs, color=colour, alpha=0.12, linewidth=0)
