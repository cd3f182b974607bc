"""The figures that compare methods."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from ..._common.terminal import printable
from ..collect import Report
from ..metrics import interval
from ..sections import MethodRuns, Section, axes_text
from .drawing import COLOURS, Curve, draw_curves, make_panels

MOST_CURVES = 12

_LONGEST_BAR_NAME = 50

# A sweep gets a logarithmic axis if its largest value is more than this many times its smallest.
_LOGARITHMIC_RATIO = 50


def accuracy(section: Section) -> Figure:
    methods = _drawn_methods(section)
    curves = {metric: [_by_session(method, metric) for method in methods] for metric in ("base", "novel", "weighted")}
    return draw_curves([method.label for method in methods], curves, "session")


def session_wise(section: Section) -> Figure:
    methods = _drawn_methods(section)
    curves = {
        "session-wise: a session's own classes, at the end": [_on_own_classes(method) for method in methods],
        "conventional: all classes so far": [_by_session(method, "accuracy") for method in methods],
    }
    figure = draw_curves([method.label for method in methods], curves, "session")
    limits = [limit for panel in figure.axes for limit in panel.get_ylim()]
    for panel in figure.axes:
        panel.set_ylim(min(limits), max(limits))
    return figure


def _drawn_methods(section: Section) -> list[MethodRuns]:
    return list(section.methods.values())[:MOST_CURVES]


def _by_session(method: MethodRuns, metric: str) -> Curve:
    """Return a metric after each session that has it. The base session has no novel accuracy, for instance."""
    curve = {}
    for session in range(len(method.first_run["sessions"])):
        values = [run["sessions"][session][metric] for run in method.runs.values()]
        if values[0] is not None:
            curve[float(session)] = interval(values)
    return curve


def _on_own_classes(method: MethodRuns) -> Curve:
    curve = {}
    for session in range(len(method.first_run["sessions"])):
        curve[float(session)] = interval([run["session_accuracy"][session] for run in method.runs.values()])
    return curve


def representations(section: Section) -> Figure | None:
    """Draw a bar for each method, or return None if all have the same backbones."""
    methods = list(section.methods.values())
    if len({tuple(method.config["backbones"]) for method in methods}) < 2:
        return None
    names = [printable(name)[:_LONGEST_BAR_NAME] for name in _names_by_backbones(methods)]
    summaries = [method.summary("session_avg") for method in methods]
    means = [summary["mean"] for summary in summaries]
    errors = [0 if summary["high"] is None else summary["high"] - summary["mean"] for summary in summaries]

    left_margin = 0.3 + 0.07 * max(len(name) for name in names)
    figure, (panel,) = make_panels(1, 1, 0.3 * len(methods) + 0.3, left_margin=left_margin)
    bars = panel.barh(range(len(methods)), means, xerr=errors if any(errors) else None, color=COLOURS[0])
    panel.bar_label(bars, fmt="%.1f", padding=3)
    panel.set_yticks(range(len(methods)), names)
    panel.set(xlabel="session_avg (%)", xlim=(0, 112), xticks=range(0, 101, 20), ylim=(len(methods) - 0.4, -0.6))
    return figure


def _names_by_backbones(methods: Sequence[MethodRuns]) -> list[str]:
    """Name each method by the backbones that not all have. If that leaves two names equal, use the labels."""
    common = set.intersection(*(set(method.config["backbones"]) for method in methods))
    names = []
    for method in methods:
        backbones = list(method.config["backbones"])
        particular = [alias for alias in backbones if alias not in common]
        names.append("+".join(particular) if particular else "+".join(backbones) + " alone")
    if len(set(names)) < len(names):
        return [method.label for method in methods]
    return names


def swept_axes(report: Report) -> list[str]:
    """Return the axes that have several numbers as their values."""
    numbers: dict[str, set[float]] = {}
    for method in _all_methods(report):
        for axis, value in method.axes.items():
            if isinstance(value, int | float) and not isinstance(value, bool):
                numbers.setdefault(axis, set()).add(value)
    return [axis for axis in numbers if len(numbers[axis]) > 1]


def sweep(report: Report, axis: str) -> Figure:
    """Draw accuracy against one axis, with a curve for each combination of the other axes."""
    series = dict(list(_series_along(report, axis).items())[:MOST_CURVES])
    curves: dict[str, list[Curve]] = {}
    for metric in ("base", "novel", "last"):
        curves[metric] = [{x: methods[x].summary(metric) for x in sorted(methods)} for methods in series.values()]
    figure = draw_curves(list(series), curves, axis)

    xs = sorted({x for methods in series.values() for x in methods})
    if xs[0] > 0 and xs[-1] > _LOGARITHMIC_RATIO * xs[0]:
        for panel in figure.axes:
            panel.set_xscale("log")
            panel.set_xticks(xs, [f"{x:g}" for x in xs])
            panel.minorticks_off()
    return figure


def _series_along(report: Report, axis: str) -> dict[str, dict[float, MethodRuns]]:
    """Return the methods that have a number on an axis, by the label of their other axes and then by that number."""
    series: dict[str, dict[float, MethodRuns]] = {}
    for method in _all_methods(report):
        if isinstance(method.axes.get(axis), int | float):
            other_axes = {name: value for name, value in method.axes.items() if name != axis}
            label = axes_text(other_axes) or method.config["plugins"]
            series.setdefault(label, {})[method.axes[axis]] = method
    return series


def _all_methods(report: Report) -> list[MethodRuns]:
    return [method for section in report.sections for method in section.methods.values()]
