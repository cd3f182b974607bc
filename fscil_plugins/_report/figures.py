"""The report's figures. Each function returns None where the results have nothing for it to show."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .._metrics import interval
from .._terminal import printable
from .collect import Report, Row, Section, axes_text

STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # A fixed place spares Matplotlib from measuring every tick again.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}

MOST_ROWS = 12

# Okabe and Ito's colours, which stay apart for the colour-blind.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#000000", "#56B4E9")
_MARKERS = "osD^v"


def _text(label: str, width: int = 40) -> str:
    return textwrap.fill(printable(label), width, max_lines=3)


def _panels(
    rows: int, columns: int, height: float, legend: int = 0, left: float = 0.7, **sharing: Any
) -> tuple[Figure, list[Axes]]:
    """Margins are in inches, and fixed: an automatic layout would double the time of drawing."""
    width, bottom = left + min(9.3, 0.3 + 4.4 * columns), 0.55 + 0.22 * legend
    total = bottom + rows * height + 0.6 * (rows - 1) + 0.5
    figure = Figure(figsize=(width, total))
    margins = {"left": left / width, "right": 1 - 0.15 / width, "bottom": bottom / total, "top": 1 - 0.5 / total}
    spacing = {"wspace": 0.2, "hspace": 0.6 / height}
    return figure, list(figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins | spacing, **sharing).flat)


def _lines(
    names: Sequence[str], series: dict[str, list[tuple[list[float], list[dict[str, Any]]]]], xlabel: str
) -> Figure:
    """A panel for each key of `series`, with a line and its interval for each name."""
    columns = max(1, min(6, 110 // (max(map(len, names)) + 8)))
    figure, panels = _panels(1, len(series), 2.4, legend=math.ceil(len(names) / columns))
    for axes, (title, lines) in zip(panels, series.items(), strict=True):
        for index, (xs, points) in enumerate(lines):
            colour = _COLOURS[index % len(_COLOURS)]
            style: dict[str, Any] = {
                "marker": _MARKERS[index % len(_MARKERS)],
                "linestyle": "-" if index < len(_COLOURS) else "--",
            }
            axes.plot(xs, [point["mean"] for point in points], color=colour, markersize=3.5, linewidth=1.3, **style)
            if all(point["low"] is not None for point in points):
                lows, highs = (np.clip([point[end] for point in points], 0, 100) for end in ("low", "high"))
                axes.fill_between(xs, lows, highs, color=colour, alpha=0.12, linewidth=0)
        axes.set(title=title, xlabel=printable(xlabel))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=all(float(x).is_integer() for xs, _ in lines for x in xs)))
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axes.grid(axis="y", alpha=0.25)
    panels[0].set_ylabel("accuracy (%)")
    figure.legend(panels[0].lines, [printable(name)[:110] for name in names], loc="lower center", ncols=columns)
    return figure


def shown_rows(section: Section) -> list[Row]:
    return list(section.rows.values())[:MOST_ROWS]


def _by_session(row: Row, key: str) -> tuple[list[float], list[dict[str, Any]]]:
    columns = zip(*([session[key] for session in run["sessions"]] for run in row.runs.values()), strict=True)
    points = {float(session): interval(values) for session, values in enumerate(columns) if values[0] is not None}
    return list(points), list(points.values())


def accuracy(section: Section) -> Figure:
    """Base, novel and weighted accuracy by session."""
    rows = shown_rows(section)
    series = {key: [_by_session(row, key) for row in rows] for key in ("base", "novel", "weighted")}
    return _lines([row.label for row in rows], series, "session")


def session_wise(section: Section) -> Figure:
    """The accuracy on each session's own classes after the last session, beside the conventional metric."""
    rows = shown_rows(section)
    own = [zip(*(run["session_accuracy"] for run in row.runs.values()), strict=True) for row in rows]
    sessions = [float(session) for session in range(section.data["sessions"] + 1)]
    series = {
        "session-wise: a session's own classes, at the end": [(sessions, [*map(interval, columns)]) for columns in own],
        "conventional: all classes so far": [_by_session(row, "accuracy") for row in rows],
    }
    figure = _lines([row.label for row in rows], series, "session")
    limits = [limit for axes in figure.axes for limit in axes.get_ylim()]
    for axes in figure.axes:
        axes.set_ylim(min(limits), max(limits))
    return figure


def logits(section: Section) -> Figure:
    """The mean logits of three base classes' test images, and class weights' norms. Novel classes are on blue."""
    row = shown_rows(section)[0]
    run = next(iter(row.runs.values()))
    alias, sessions = next(iter(run["diagnostics"].items()))
    chosen = sorted({0, len(sessions) // 2, len(sessions) - 1})
    has_norms = sessions[0]["weight_norms"] is not None
    figure, panels = _panels(1 + has_norms, len(chosen), 1.6, legend=1, sharey="row", sharex=True)
    for column, session in enumerate(chosen):
        for colour, values in zip(_COLOURS, sessions[session]["mean_logits"], strict=False):
            panels[column].plot(values, color=colour, linewidth=0.9)
        panels[column].set_title(_text(f"{alias}, session {session}"))
        if has_norms:
            panels[len(chosen) + column].plot(sessions[session]["weight_norms"], ".", color="#444444", markersize=3)
        for axes in panels[column :: len(chosen)]:
            axes.axvspan(-0.5, section.data["base"] - 0.5, color="#EEEEEE", zorder=0, linewidth=0)
            axes.axvspan(
                section.data["base"] - 0.5,
                run["sessions"][session]["classes"] - 0.5,
                color="#DCEBF7",
                zorder=0,
                linewidth=0,
            )
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.set_xlabel("class")
    panels[0].set_ylabel("mean logit")
    if has_norms:
        panels[len(chosen)].set(
            ylabel="weight norm", ylim=(0, 1.1 * max(max(s["weight_norms"]) for s in sessions) or 1)
        )
    names = [f"images of {printable(run['class_names'][label])[:30]}" for label in run["watched_classes"]]
    figure.legend(panels[0].lines, names, loc="lower center", ncols=3)
    return figure


def confusion(section: Section) -> Figure:
    """Where each class's test images went after the last session, in the first run of the first method."""
    row = shown_rows(section)[0]
    run = next(iter(row.runs.values()))
    names = [printable(name)[:22] for name in run["class_names"]]
    counts = np.zeros((len(names), len(names)))
    for label, predicted, count in run["confusion"]:
        counts[label, predicted] = count
    named = len(names) <= 30
    margin = 0.12 + 0.009 * max(map(len, names)) * named
    figure = Figure(figsize=(6.4, 5.6))
    axes = figure.add_axes((margin, margin, 0.95 - margin, 0.92 - margin))
    # A square-root scale keeps the rare confusions visible.
    shares = 100 * counts / counts.sum(1, keepdims=True)
    image = axes.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 100), interpolation="none")
    figure.colorbar(image, label="% of the true class's images", ticks=[0, 5, 25, 50, 100])
    for line in (axes.axhline, axes.axvline):
        line(section.data["base"] - 0.5, color=_COLOURS[1], linewidth=0.8)
    if named:
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
        axes.set_yticks(range(len(names)), names, fontsize=7)
    axes.set(title=_text(row.label, 60), xlabel="predicted class", ylabel="true class (novel below the line)")
    return figure


def representations(section: Section) -> Figure | None:
    """The session average by representation."""
    rows = list(section.rows.values())
    backbones = [list(row.config["backbones"]) for row in rows]
    if len(set(map(tuple, backbones))) < 2:
        return None
    common = set.intersection(*map(set, backbones))
    names = ["+".join(alias for alias in own if alias not in common) or f"{'+'.join(own)} alone" for own in backbones]
    names = names if len(set(names)) == len(names) else [row.label for row in rows]
    names = [printable(name)[:50] for name in names]
    summaries = [row.summary("session_avg") for row in rows]
    errors = [(summary["high"] or summary["mean"]) - summary["mean"] for summary in summaries]
    figure, (axes,) = _panels(1, 1, 0.3 * len(rows) + 0.3, left=0.3 + 0.07 * max(map(len, names)))
    bars = axes.barh(
        range(len(rows)),
        [summary["mean"] for summary in summaries],
        xerr=errors if any(errors) else None,
        color=_COLOURS[0],
    )
    axes.bar_label(bars, fmt="%.1f", padding=3)
    axes.set_yticks(range(len(rows)), names)
    axes.set(xlabel="session_avg (%)", xlim=(0, 112), xticks=range(0, 101, 20), ylim=(len(rows) - 0.4, -0.6))
    return figure


def swept_axes(report: Report) -> list[str]:
    """The axes with several numeric values."""
    values: dict[str, set[float]] = {}
    for row in (row for section in report.sections for row in section.rows.values()):
        for axis, value in row.axes.items():
            if isinstance(value, int | float) and not isinstance(value, bool):
                values.setdefault(axis, set()).add(value)
    return [axis for axis, own in values.items() if len(own) > 1]


def sweep(report: Report, axis: str) -> Figure:
    lines: dict[str, dict[float, Row]] = {}
    for section in report.sections:
        for row in section.rows.values():
            if isinstance(row.axes.get(axis), int | float):
                name = (
                    axes_text({key: value for key, value in row.axes.items() if key != axis}) or row.config["plugins"]
                )
                lines.setdefault(name, {})[row.axes[axis]] = row
    names = list(lines)[:MOST_ROWS]
    series = {
        key: [(sorted(lines[name]), [lines[name][x].summary(key) for x in sorted(lines[name])]) for name in names]
        for key in ("base", "novel", "last")
    }
    figure, xs = _lines(names, series, axis), sorted({x for name in names for x in lines[name]})
    for axes in figure.axes if xs[0] > 0 and xs[-1] > 50 * xs[0] else ():
        axes.set_xscale("log")
        axes.set_xticks(xs, [f"{x:g}" for x in xs])
        axes.minorticks_off()
    return figure
