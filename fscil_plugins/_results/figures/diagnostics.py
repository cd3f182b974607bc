"""The figures that look inside one run: the first run of a section's first method."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..sections import MethodRuns, Section
from .drawing import COLOURS, FIGURE_WIDTH, Legend, make_panels, wrapped

_BASE_BACKGROUND = "#EEEEEE"
_NOVEL_BACKGROUND = "#DCEBF7"

_MOST_NAMED_CLASSES = 20
_MOST_CELLS_ON_A_SIDE = 500
_LONGEST_NAME_ON_AXIS = 16
_LONGEST_TITLE = 44
_PANEL_HEIGHT = 0.85
_MAP_HEIGHT = 2.2


def logits(section: Section) -> Figure:
    """Draw the first classifier's mean logits, beside its weights' norms, after the first, middle and last session."""
    run = _first_method(section).first_run
    alias, diagnostics = next(iter(run["diagnostics"].items()))
    sessions = sorted({0, len(diagnostics) // 2, len(diagnostics) - 1})
    has_norms = diagnostics[0]["weight_norms"] is not None
    columns = 2 if has_norms else 1
    legend = Legend([f"images of {run['class_names'][label]}" for label in run["watched_classes"]])
    figure, panels = make_panels(len(sessions), columns, _PANEL_HEIGHT, legend.lines, sharey="col", sharex=True)

    for row, session in enumerate(sessions):
        in_row = panels[row * columns : (row + 1) * columns]
        for colour, values in zip(COLOURS, diagnostics[session]["mean_logits"], strict=False):
            in_row[0].plot(values, color=colour, linewidth=0.7)
        if has_norms:
            in_row[1].plot(diagnostics[session]["weight_norms"], ".", color="#444444", markersize=2)
        for panel in in_row:
            _mark_classes(panel, section.data["base"], run["sessions"][session]["classes"])
        in_row[0].set_ylabel(f"validation {session}" if section.data["validate"] else f"session {session}")

    panels[0].set_title(f"{wrapped(alias, _LONGEST_NAME_ON_AXIS, lines=1)}: mean logit")
    if has_norms:
        largest_norm = max(max(session["weight_norms"]) for session in diagnostics)
        panels[1].set(title="weight norm", ylim=(0, 1.1 * largest_norm or 1))
    for panel in panels[-columns:]:
        panel.set_xlabel("class")
    legend.draw(figure, panels[0])
    return figure


def _mark_classes(panel: Axes, base_classes: int, classes: int) -> None:
    panel.axvspan(-0.5, base_classes - 0.5, color=_BASE_BACKGROUND, zorder=0, linewidth=0)
    panel.axvspan(base_classes - 0.5, classes - 0.5, color=_NOVEL_BACKGROUND, zorder=0, linewidth=0)
    panel.xaxis.set_major_locator(MaxNLocator(4, integer=True))


def confusion(section: Section) -> Figure:
    """Draw the confusion matrix after the last session."""
    method = _first_method(section)
    names = [wrapped(name, _LONGEST_NAME_ON_AXIS, lines=1) for name in method.first_run["class_names"]]
    percentages = _confusion_cells(method.first_run["confusion"], len(names))

    shows_names = len(names) <= _MOST_NAMED_CLASSES
    margin = 0.15  # As a share of the figure.
    if shows_names:
        margin += 0.013 * max(len(name) for name in names)
    figure = Figure(figsize=(FIGURE_WIDTH, 3.0))
    panel = figure.add_axes((margin, margin, 0.94 - margin, 0.89 - margin))
    # A square-root scale keeps the rare confusions visible.
    scale = PowerNorm(0.5, 0, 100)
    end = len(names) - 0.5
    image = panel.imshow(percentages, cmap="Blues", norm=scale, interpolation="none", extent=(-0.5, end, end, -0.5))
    figure.colorbar(image, label="% of the true class's images", ticks=[0, 5, 25, 50, 100])
    end_of_base = section.data["base"] - 0.5
    panel.axhline(end_of_base, color=COLOURS[1], linewidth=0.8)
    panel.axvline(end_of_base, color=COLOURS[1], linewidth=0.8)
    if shows_names:
        panel.set_xticks(range(len(names)), names, rotation=90, fontsize=6)
        panel.set_yticks(range(len(names)), names, fontsize=6)
    figure.suptitle(wrapped(_title_of(section), _LONGEST_TITLE), y=0.99, fontsize="medium")
    panel.set(xlabel="predicted class", ylabel="true class (novel below the line)")
    return figure


def _confusion_cells(confusion: list[list[int]], classes: int) -> np.ndarray:
    """Return the matrix in percent of each row. With more classes than a figure can show, neighbours share a cell."""
    cells = min(classes, _MOST_CELLS_ON_A_SIDE)
    counts = np.zeros((cells, cells))
    for label, predicted, count in confusion:
        counts[label * cells // classes, predicted * cells // classes] += count
    return 100 * counts / counts.sum(1, keepdims=True)


def features(section: Section) -> Figure | None:
    """Draw a few classes' test images along the two main axes of their features, with the novel classes' shots."""
    run = _first_method(section).first_run
    if not run["feature_map"]:
        return None
    classes = run["feature_map"]["classes"]
    kinds = ["novel" if one["shots"] else "base" for one in classes]
    legend = Legend([f"{run['class_names'][one['label']]} ({kind})" for one, kind in zip(classes, kinds, strict=True)])
    figure, (panel,) = make_panels(1, 1, _MAP_HEIGHT, legend.lines)
    for one, colour in zip(classes, COLOURS, strict=False):
        panel.plot(
            *zip(*one["queries"], strict=True), "^" if one["shots"] else "o", color=colour, markersize=2.6, alpha=0.7
        )
    legend.draw(figure, panel)
    for one, colour in zip(classes, COLOURS, strict=False):
        if one["shots"]:
            style: dict[str, Any] = {"markersize": 7, "markeredgecolor": "black", "markeredgewidth": 0.4}
            panel.plot(*zip(*one["shots"], strict=True), "*", color=colour, **style)
    first, second = (f"{100 * share:.0f}% of the variance" for share in run["feature_map"]["shares"])
    panel.set(
        title=wrapped(_title_of(section), _LONGEST_TITLE, lines=1), xlabel=first, ylabel=second, xticks=[], yticks=[]
    )
    return figure


def _title_of(section: Section) -> str:
    name = _first_method(section).name
    return f"{name}, on validation" if section.data["validate"] else name


def _first_method(section: Section) -> MethodRuns:
    return next(iter(section.methods.values()))
