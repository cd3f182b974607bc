"""The figures that compare methods."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from ..collect import Report
from ..sections import MethodRuns, Section
from ..tables.comparisons import published_by_session, published_name
from ..tidy import AT_END
from .drawing import (
    COLOURS,
    MOST_CURVES,
    Curve,
    Legend,
    draw_curve,
    draw_curves,
    finish_panel,
    make_panels,
    remark_on,
    unit_of,
    wrapped,
)

_BAR_NAME_WIDTH = 24
_INCHES_PER_CHARACTER = 0.065
_INCHES_PER_BAR = 0.28

_OVERALL_HEIGHT = 1.9
_LONGEST_TITLE = 50
_PUBLISHED_MARKERS = "osD^v<>ph"


def overall(report: Report, section: Section) -> Figure:
    """Draw the accuracy on all classes so far. Published figures are grey, and a last one alone is a point."""
    methods = _drawn_methods(section)
    sessions = 1 + section.data["sessions"]
    published = [(row, figures[:sessions]) for row, figures in published_by_session(report, section)]
    published = [(row, figures) for row, figures in published if figures[-1] is not None]
    names = [*(method.name for method in methods), *(published_name(report, row) for row, _ in published)]
    legend = Legend(names, remark_on(len(section.methods)))
    figure, (panel,) = make_panels(1, 1, _OVERALL_HEIGHT, legend.lines)
    labels, number = list(report.methods), report.sections.index(section)
    for method in methods:
        index = labels.index(method.label)  # A method has one colour in all sections.
        draw_curve(panel, _by_session(method, "accuracy"), index, name=f"curve-{index}-{number}")
    for index, (_, figures) in enumerate(published):
        marker = _PUBLISHED_MARKERS[index % len(_PUBLISHED_MARKERS)]
        style: dict[str, Any] = {"marker": marker, "markersize": 3.2, "markerfacecolor": "white", "linewidth": 0.9}
        values = [math.nan if figure is None else figure for figure in figures]
        panel.plot(values, color="#666666", linestyle=":", gid=f"curve-published-{index}-{number}", **style)
    finish_panel(panel, wrapped(section.heading, _LONGEST_TITLE, lines=1), unit_of([section]))
    panel.set_xlabel("session")
    legend.draw(figure, panel)
    return figure


def accuracy(section: Section) -> Figure:
    return _by_sessions(section, {metric: metric for metric in ("base", "novel", "weighted")})


def session_wise(section: Section) -> Figure:
    titles = {
        AT_END: "session-wise: a session's own classes, at the end",
        "accuracy": "conventional: all classes so far",
    }
    figure = _by_sessions(section, titles)
    limits = [limit for panel in figure.axes for limit in panel.get_ylim()]
    for panel in figure.axes:
        panel.set_ylim(min(limits), max(limits))
    return figure


def _by_sessions(section: Section, titles: Mapping[str, str]) -> Figure:
    """Draw a panel for each metric of `titles`."""
    methods = _drawn_methods(section)
    curves = {title: [_by_session(method, metric) for method in methods] for metric, title in titles.items()}
    return draw_curves([method.name for method in section.methods.values()], curves, "session", unit_of([section]))


def _drawn_methods(section: Section) -> list[MethodRuns]:
    return list(section.methods.values())[:MOST_CURVES]


def _by_session(method: MethodRuns, metric: str) -> Curve:
    return {session: method.summary(metric, session) for session in range(len(method.first_run["sessions"]))}


def representations(section: Section) -> Figure | None:
    """Draw a bar for each method, or return None if all have the same backbones."""
    methods = list(section.methods.values())
    if len({tuple(method.config["backbones"]) for method in methods}) < 2:
        return None
    names = [wrapped(name, _BAR_NAME_WIDTH) for name in _names_by_backbones(methods)]
    summaries = [method.summary("session_avg") for method in methods]
    means = [summary["mean"] for summary in summaries]
    errors = [summary["spread"] or 0 for summary in summaries]

    longest_line = max(len(line) for name in names for line in name.split("\n"))
    left_margin = 0.2 + _INCHES_PER_CHARACTER * longest_line
    figure, (panel,) = make_panels(1, 1, _INCHES_PER_BAR * (len(methods) + 1), left_margin=left_margin)
    bars = panel.barh(range(len(methods)), means, xerr=errors if any(errors) else None, color=COLOURS[0])
    panel.bar_label(bars, fmt="%.1f", padding=3)
    panel.set_yticks(range(len(methods)), names)
    x_label = "validation session_avg (%)" if section.data["validate"] else "session_avg (%)"
    panel.set(xlabel=x_label, xlim=(0, 120), xticks=range(0, 101, 20), ylim=(len(methods) - 0.4, -0.6))
    return figure


def _names_by_backbones(methods: Sequence[MethodRuns]) -> list[str]:
    """Name each method by the backbones that not all have. If that leaves two names equal, use the usual ones."""
    if any(method.is_renamed for method in methods):
        return [method.name for method in methods]
    common = set.intersection(*(set(method.config["backbones"]) for method in methods))
    names = []
    for method in methods:
        backbones = list(method.config["backbones"])
        particular = [alias for alias in backbones if alias not in common]
        names.append("+".join(particular) if particular else "+".join(backbones) + " alone")
    if len(set(names)) < len(names):
        return [method.name for method in methods]
    return names
