"""Calls the metric plugins of a run, and checks what they declare and what they return."""

import math
import numbers
import re
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from .._common.errors import FscilError, listing
from .._common.settings import SETTINGS
from .._engine.hardware import Hardware
from .._plugins.kinds import Metric
from .._plugins.member import Member
from .._results.metrics import FINAL_METRICS, HIGHER, LOWER, SESSION_METRICS
from ..hookspecs import Answers

_FIGURE_NAME = re.compile(r"[^\W\d][\w@-]*")

# Results and tables use these names already.
_TAKEN_NAMES = {
    *FINAL_METRICS,
    *SESSION_METRICS,
    *SETTINGS,
    "session",
    "classes",
    "seed",
    "data",
    "method",
    "runs",
    "base_classes",
}


def declared_figures(metrics: Sequence[Member[Metric]]) -> dict[str, str]:
    """Return the figures of all these metrics, each with its direction, or say what is wrong with one."""
    directions: dict[str, str] = {}
    for metric in metrics:
        figures = metric.plugin.figures
        if not isinstance(figures, Mapping) or not figures or any(d not in (HIGHER, LOWER) for d in figures.values()):
            raise FscilError(
                f"The metric '{metric.alias}' must declare its figures, and whether each is better \"{HIGHER}\" or "
                f'"{LOWER}", as in figures = {{"margin": "{HIGHER}"}}.'
            )
        for name in figures:
            if not isinstance(name, str) or not _FIGURE_NAME.fullmatch(name):
                raise FscilError(f"The figure {name!r} of '{metric.alias}' must be named by one word.")
            if name in _TAKEN_NAMES or name in directions:
                raise FscilError(f"The metric '{metric.alias}' has a figure '{name}', but that name is taken.")
        directions |= figures
    return directions


def measure(metric: Member[Metric], answers: Answers, *, is_last: bool) -> dict[str, float | None]:
    """Return a metric's figures for one session. Its random draws disturb nobody else's."""
    with Hardware(torch.device("cpu"), "fp32").seeded(metric.stream, len(answers.session_sizes)):
        returned = metric.call("measure", answers=answers)
    declared = metric.plugin.figures
    if not isinstance(returned, Mapping) or set(returned) != set(declared):
        found = listing(returned) if isinstance(returned, Mapping) else type(returned).__name__
        raise FscilError(f"'{metric.alias}' must return a dict of {listing(declared)} from measure, not {found}.")
    return {name: _checked_figure(metric, name, returned[name], is_last) for name in declared}


def _checked_figure(metric: Member[Metric], name: str, value: object, is_last: bool) -> float | None:
    if value is None and not is_last:
        return None
    if isinstance(value, Tensor) and value.numel() == 1:
        value = value.item()
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise FscilError(
            f"'{metric.alias}' returned {value!r} for {name}. A figure is a finite number, or None before the last "
            "session."
        )
    return float(value)
