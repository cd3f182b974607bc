"""The figures along a report's axes: curves along a number, and heat maps over two options."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..._common.conversion import as_typed
from ..collect import Report
from ..metrics import HIGHER
from ..provenance import details_of_method
from ..row_names import axes_text, display_name
from ..sections import MethodRuns, Section
from .drawing import MOST_CURVES, Curve, draw_curves, make_panels, unit_of, wrapped

_USUAL_METRICS = ("base", "novel", "last")

# Separate runs have no axes, but may differ in these settings of their data.
_NUMBERS_OF_DATA = ("shots", "base_shots", "base", "ways")
# Along such a setting, these change too.
_FOLLOWING = ("content", "sessions")

# A sweep gets a logarithmic axis if its largest value is more than this many times its smallest.
_LOGARITHMIC_RATIO = 50

_MOST_CELLS_WITH_FIGURES = 100
_LONGEST_TICK = 9
_LONGEST_LABEL = 24
_LONGEST_TITLE = 50

# The points of one curve: its methods, with their sections, by their number on the axis.
Series = dict[float, tuple[Section, MethodRuns]]


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def swept_axes(report: Report) -> list[str]:
    """Return the axes along which any method has several numbers."""
    axes = dict.fromkeys([*(axis for method in report.tidy.methods for axis in method.axes), *_NUMBERS_OF_DATA])
    return [axis for axis in axes if axis != "train_seed" and any(len(one) > 1 for one in series_along(report, axis))]


def series_along(report: Report, axis: str) -> list[Series]:
    """Return the curves along an axis. Points share one only if nothing else differs, in their data or their method."""
    by_rest: dict[object, list[Series]] = {}
    for section in report.sections:
        rest_of_data = repr({name: value for name, value in section.data.items() if name not in (axis, *_FOLLOWING)})
        for method in section.methods.values():
            x: Any = section.data[axis] if axis in section.data else method.own_axes.get(axis)
            if not _is_number(x):
                continue
            where = (rest_of_data, repr(details_of_method(method.config))) if axis in section.data else section
            rest = (where, axes_text(_other_axes(method, [axis])))
            candidates = by_rest.setdefault(rest, [])
            if (series := next((one for one in candidates if x not in one), None)) is None:
                candidates.append(series := {})
            series[x] = section, method
    return [dict(sorted(series.items())) for candidates in by_rest.values() for series in candidates]


def _other_axes(method: MethodRuns, axes: Sequence[str]) -> dict[str, Any]:
    return {name: value for name, value in method.own_axes.items() if name not in axes}


def sweep(report: Report, axis: str) -> Figure:
    """Draw the chosen metrics against one axis, with error bars."""
    all_series = series_along(report, axis)
    drawn = all_series[:MOST_CURVES]
    curves: dict[str, list[Curve]] = {
        metric: [{x: method.summary(metric) for x, (_, method) in series.items()} for series in drawn]
        for metric in report.style.metrics or _USUAL_METRICS
    }
    names = _names_of(report, all_series, axis)
    figure = draw_curves(names, curves, axis, unit_of(report.sections), with_bars=True)

    xs = sorted({x for series in drawn for x in series})
    if xs[0] > 0 and xs[-1] > _LOGARITHMIC_RATIO * xs[0]:
        for panel in figure.axes:
            panel.set_xscale("log")
            panel.set_xticks(xs, [f"{x:g}" for x in xs])
            panel.minorticks_off()
    return figure


def _names_of(report: Report, all_series: Sequence[Series], axis: str) -> list[str]:
    """Name each curve by its method, and by its data if the curves differ in that."""
    methods, data = [], []
    for series in all_series:
        section, method = next(iter(series.values()))
        methods.append(display_name(_other_axes(method, [axis]), report.style.names) or method.config["plugins"])
        words = section.heading.split(" ")
        is_swept = [
            axis in section.data and (word.startswith(f"{axis}=") or (axis == "shots" and word.endswith("-shot")))
            for word in words
        ]
        data.append(" ".join(word for word, swept in zip(words, is_swept, strict=True) if not swept))
    if len(set(data)) == 1:
        return methods
    return [f"{method}, {where}" if where else method for method, where in zip(methods, data, strict=True)]


def crossed_options(report: Report) -> Iterator[tuple[Section, tuple[str, str], list[MethodRuns]]]:
    """Yield each group of a section's methods that differ only in two options, and in both."""
    for section in report.sections:
        options = dict.fromkeys(axis for method in section.methods.values() for axis in method.own_axes if "." in axis)
        for pair in itertools.combinations(options, 2):
            groups: dict[str, list[MethodRuns]] = {}
            for method in section.methods.values():
                if all(axis in method.own_axes for axis in pair):
                    groups.setdefault(axes_text(_other_axes(method, pair)), []).append(method)
            for methods in groups.values():
                rows, columns = (len(_values_on(axis, methods)) for axis in pair)
                if min(rows, columns) > 1 and len(methods) > max(rows, columns):
                    yield section, pair, methods


def _values_on(axis: str, methods: Sequence[MethodRuns]) -> list[str]:
    values = [method.own_axes[axis] for method in methods]
    return list(dict.fromkeys(map(as_typed, sorted(values) if all(map(_is_number, values)) else values)))


def heat_map(report: Report, section: Section, pair: tuple[str, str], methods: Sequence[MethodRuns]) -> Figure:
    """Draw the first chosen metric over two options. A darker cell is better, and an empty one has no result."""
    metric = next(iter(report.style.metrics), "last")
    rows, columns = (_values_on(axis, methods) for axis in pair)
    means = np.full((len(rows), len(columns)), np.nan)
    for method in methods:
        row, column = (as_typed(method.own_axes[axis]) for axis in pair)
        means[rows.index(row), columns.index(column)] = method.summary(metric)["mean"]

    figure, (panel,) = make_panels(1, 1, min(2.4, 0.3 + 0.3 * len(rows)), left_margin=0.72)
    image = panel.imshow(means, cmap="Blues" if report.directions[metric] == HIGHER else "Blues_r", aspect="auto")
    figure.colorbar(image, fraction=0.24, label=wrapped(f"{metric}, {unit_of([section])}", _LONGEST_LABEL, lines=2))
    if means.size <= _MOST_CELLS_WITH_FIGURES:
        _write_figures(panel, image, means)
    panel.set_yticks(range(len(rows)), [wrapped(value, _LONGEST_TICK, lines=1) for value in rows])
    panel.set_xticks(range(len(columns)), [wrapped(value, _LONGEST_TICK, lines=1) for value in columns])
    name = display_name(_other_axes(methods[0], pair), report.style.names) or methods[0].config["plugins"]
    labels: Mapping[str, str] = {"title": f"{name}, {section.heading}", "ylabel": pair[0], "xlabel": pair[1]}
    panel.set(**{key: wrapped(text, _LONGEST_TITLE, lines=1) for key, text in labels.items()})
    return figure


def _write_figures(panel: Any, image: Any, means: np.ndarray) -> None:
    for row, column in np.argwhere(np.isfinite(means)):
        is_dark = sum(image.to_rgba(means[row, column])[:3]) < 1.5
        colour = "white" if is_dark else "black"
        panel.text(column, row, f"{means[row, column]:.1f}", ha="center", va="center", color=colour, fontsize=6)
