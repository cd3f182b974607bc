"""The training curves of a section's methods."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..sections import Section
from .drawing import COLOURS, Legend, make_panels

_PANEL_HEIGHT = 0.8
_LEFT_MARGIN = 0.58
_LABELS = {"loss": "loss", "accuracy": "accuracy (%)", "learning_rate": "learning rate"}
_MOST_EPOCHS_WITH_MARKERS = 20

Epochs = Sequence[Mapping[str, Any]]


def curves(section: Section) -> Figure | None:
    """Draw a line for each stage of each training. Methods that share a training share its lines."""
    stages = _distinct_stages(section)
    if not stages:
        return None
    legend = Legend(list(stages))
    figure, panels = make_panels(len(_LABELS), 1, _PANEL_HEIGHT, legend.lines, _LEFT_MARGIN, sharex=True)
    for panel, (key, label) in zip(panels, _LABELS.items(), strict=True):
        for index, epochs in enumerate(stages.values()):
            panel.plot(
                [row["epoch"] for row in epochs],
                [math.nan if row[key] is None else row[key] for row in epochs],
                color=COLOURS[index % len(COLOURS)],
                linestyle="-" if index < len(COLOURS) else "--",
                linewidth=1.0,
                marker="." if len(epochs) <= _MOST_EPOCHS_WITH_MARKERS else "",
                markersize=3,
            )
        panel.set_ylabel(label)
        panel.grid(axis="y", alpha=0.25)
    panels[-1].set_xlabel("epoch")
    panels[-1].xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    legend.draw(figure, panels[0])
    return figure


def _distinct_stages(section: Section) -> dict[str, Epochs]:
    """Return each stage's epochs, by its name in the legend."""
    stages: dict[str, Epochs] = {}
    for method in section.methods.values():
        for trainer, curve in method.first_run["training"].items():
            for stage in dict.fromkeys(row["stage"] for row in curve):
                epochs = [row for row in curve if row["stage"] == stage]
                name = trainer if stage == "base" else f"{trainer}, {stage}"
                if epochs not in stages.values():
                    stages[f"{name} of {method.name}" if name in stages else name] = epochs
    return stages
