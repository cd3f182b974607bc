"""The figures that compare methods."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from ..collect import Report
from ..metrics import interval
from ..row_names import display_name
from ..sections import MethodRuns, Section
from .drawing import COLOURS, Curve, draw_curves, make_panels, wrapped

MOST_CURVES = 12

_BAR_NAME_WIDTH = 24
_INCHES_PER_CHARACTER = 0.065
_INCHES_PER_BAR = 0.28

# A sweep gets a logarithmic axis if its largest value is more than this many times its smallest.
_LOGARITHMIC_RATIO = 50


def accuracy(section: Section) -> Figure:
    methods = _drawn_methods(section)
    curves = {metric: [_by_session(method, metric) for method in methods] for metric in ("base", "novel", "weighted")}
    return draw_curves([method.name for method in methods], curves, "session", _accuracy_label(methods))


def session_wise(section: Section) -> Figure:
    methods = _drawn_methods(section)
    curves = {
        "session-wise: a session's own classes, at the end": [_on_own_classes(method) for method in methods],
        "conventional: all classes so far": [_by_session(method, "accuracy") for method in methods],
    }
    figure = draw_curves([method.name for method in methods], curves, "session", _accuracy_label(methods))
    limits = [limit for panel in figure.axes for limit in panel.get_ylim()]
    for panel in figure.axes:
        panel.set_ylim(min(limits), max(limits))
    return figure


def _accuracy_label(methods: Sequence[MethodRuns]) -> str:
    are_validated = all(method.config["validate"] for method in methods)
    return "validation (%)" if are_validated else "accuracy (%)"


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
    names = [wrapped(name, _BAR_NAME_WIDTH) for name in _names_by_backbones(methods)]
    summaries = [method.summary("session_avg") for method in methods]
    means = [summary["mean"] for summary in summaries]
    errors = [0 if summary["high"] is None else summary["high"] - summary["mean"] for summary in summaries]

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


def swept_axes(report: Report) -> list[str]:
    """Return the axes that have several numbers as their values."""
    numbers: dict[str, set[float]] = {}
    for method in _all_methods(report):
        for axis, value in method.axes.items():
            if isinstance(value, int | float) and not isinstance(value, bool):
                numbers.setdefault(axis, set()).add(value)
    return [axis for axis in numbers if len(numbers[axis]) > 1 and axis != "train_seed"]


def sweep(report: Report, axis: str) -> Figure:
    """Draw accuracy against one axis, with a curve for each combination of the other axes."""
    series = dict(list(_series_along(report, axis).items())[:MOST_CURVES])
    curves: dict[str, list[Curve]] = {}
    for metric in ("base", "novel", "last"):
        curves[metric] = [{x: methods[x].summary(metric) for x in sorted(methods)} for methods in series.values()]
    figure = draw_curves(list(series), curves, axis, _accuracy_label(_all_methods(report)))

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
    methods = _all_methods(report)
    has_test_figures = not all(method.config["validate"] for method in methods)
    for method in methods:
        if isinstance(method.axes.get(axis), int | float):
            other_axes = {name: value for name, value in method.axes.items() if name not in (axis, "validate")}
            label = display_name(other_axes, report.names) or method.config["plugins"]
            if has_test_figures and method.config["validate"]:
                label += " (validation)"
            series.setdefault(label, {})[method.axes[axis]] = method
    return series


def _all_methods(report: Report) -> list[MethodRuns]:
    return [method for section in report.sections for method in section.methods.values()]
