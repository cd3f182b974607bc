"""The figures that look inside one run: the first run of a section's first method."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..._common.terminal import printable
from ..sections import MethodRuns, Section
from .drawing import COLOURS, make_panels, wrapped

_BASE_BACKGROUND = "#EEEEEE"
_NOVEL_BACKGROUND = "#DCEBF7"

_MOST_NAMED_CLASSES = 30
_LONGEST_NAME_ON_AXIS = 22
_LONGEST_NAME_IN_LEGEND = 30


def logits(section: Section) -> Figure:
    """Draw the first classifier's mean logits, above its weights' norms, after the first, middle and last session."""
    run = _first_method(section).first_run
    alias, diagnostics = next(iter(run["diagnostics"].items()))
    sessions = sorted({0, len(diagnostics) // 2, len(diagnostics) - 1})
    has_norms = diagnostics[0]["weight_norms"] is not None
    rows = 2 if has_norms else 1
    figure, panels = make_panels(rows, len(sessions), 1.6, legend_rows=1, sharey="row", sharex=True)

    for column, session in enumerate(sessions):
        in_column = panels[column :: len(sessions)]
        top, bottom = in_column[0], in_column[-1]
        for colour, values in zip(COLOURS, diagnostics[session]["mean_logits"], strict=False):
            top.plot(values, color=colour, linewidth=0.9)
        if has_norms:
            bottom.plot(diagnostics[session]["weight_norms"], ".", color="#444444", markersize=3)
        for panel in in_column:
            _mark_classes(panel, section.data["base"], run["sessions"][session]["classes"])
        top.set_title(wrapped(f"{alias}, session {session}"))
        bottom.set_xlabel("class")

    panels[0].set_ylabel("mean logit")
    if has_norms:
        largest_norm = max(max(session["weight_norms"]) for session in diagnostics)
        panels[len(sessions)].set(ylabel="weight norm", ylim=(0, 1.1 * largest_norm or 1))
    names = [printable(run["class_names"][label])[:_LONGEST_NAME_IN_LEGEND] for label in run["watched_classes"]]
    figure.legend(panels[0].lines, [f"images of {name}" for name in names], loc="lower center", ncols=3)
    return figure


def _mark_classes(panel: Axes, base_classes: int, classes: int) -> None:
    panel.axvspan(-0.5, base_classes - 0.5, color=_BASE_BACKGROUND, zorder=0, linewidth=0)
    panel.axvspan(base_classes - 0.5, classes - 0.5, color=_NOVEL_BACKGROUND, zorder=0, linewidth=0)
    panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))


def confusion(section: Section) -> Figure:
    """Draw the confusion matrix after the last session."""
    method = _first_method(section)
    names = [printable(name)[:_LONGEST_NAME_ON_AXIS] for name in method.first_run["class_names"]]
    counts = np.zeros((len(names), len(names)))
    for label, predicted, count in method.first_run["confusion"]:
        counts[label, predicted] = count
    percentages = 100 * counts / counts.sum(1, keepdims=True)

    shows_names = len(names) <= _MOST_NAMED_CLASSES
    margin = 0.12  # As a share of the figure.
    if shows_names:
        margin += 0.009 * max(len(name) for name in names)
    figure = Figure(figsize=(6.4, 5.6))
    panel = figure.add_axes((margin, margin, 0.95 - margin, 0.92 - margin))
    # A square-root scale keeps the rare confusions visible.
    image = panel.imshow(percentages, cmap="Blues", norm=PowerNorm(0.5, 0, 100), interpolation="none")
    figure.colorbar(image, label="% of the true class's images", ticks=[0, 5, 25, 50, 100])
    end_of_base = section.data["base"] - 0.5
    panel.axhline(end_of_base, color=COLOURS[1], linewidth=0.8)
    panel.axvline(end_of_base, color=COLOURS[1], linewidth=0.8)
    if shows_names:
        panel.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
        panel.set_yticks(range(len(names)), names, fontsize=7)
    panel.set(title=wrapped(method.label, 60), xlabel="predicted class", ylabel="true class (novel below the line)")
    return figure


def _first_method(section: Section) -> MethodRuns:
    return next(iter(section.methods.values()))
