"""The tables that show what a grid's `[tune]` tried, and what it chose."""

import collections
import json
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from ..._common.conversion import as_typed
from ..collect import Report
from ..metrics import badness, directions_of
from ..result import format_figure
from ..sections import MethodRuns, Section
from .table import ResultTable, Row, TableCell, plain_headings

_MOST_TRIALS_SHOWN = 20
_MOST_VALUES_SHOWN = 9


@attrs.frozen
class Candidate:
    """One combination of options that a method tried.

    Attributes:
        score: its mean on validation over the seeds, or None if it failed with any.
        wins: the number of seeds that chose it.
    """

    options: Mapping[str, Any]
    score: float | None
    wins: int

    @property
    def text(self) -> str:
        return " ".join(f"{key}={as_typed(value)}" for key, value in self.options.items())


def tuned_methods(section: Section) -> list[MethodRuns]:
    return [method for method in section.methods.values() if "tune" in method.config]


def candidates_of(method: MethodRuns) -> list[Candidate]:
    """Return what a tuned method tried, in the grid's order."""
    runs = list(method.runs.values())
    candidates = []
    for trials in zip(*(run["trials"] for run in runs), strict=True):
        options = trials[0]["options"]
        scores = [trial["score"] for trial in trials]
        score = None if None in scores else statistics.fmean(scores)
        candidates.append(Candidate(options, score, wins=sum(run["tuned"] == options for run in runs)))
    return candidates


def edge_warnings(section: Section) -> list[str]:
    """Return a sentence for each method and option whose winner, with any seed, lies at the edge of its list."""
    warnings = []
    for method in tuned_methods(section):
        for key in method.config["tune"]["options"]:
            winners = [run["tuned"][key] for run in method.runs.values() if key in run["tuned_at_edge"]]
            if winners:
                values = " or ".join(map(as_typed, dict.fromkeys(winners)))
                share = f" in {len(winners)} of {len(method.runs)} runs" if len(method.runs) > 1 else ""
                warnings.append(
                    f"{method.name} chose {key}={values}{share}, at the edge of its list. Try values beyond it."
                )
    return warnings


def choices_table(report: Report) -> ResultTable:
    """Return each tuned option's list, with the values that won."""
    rows, warnings = [], []
    figures: dict[str, None] = {}
    for section in report.sections:
        group = report.group_of(section)
        warnings += [f"{group}: {warning}" if group else warning for warning in edge_warnings(section)]
        for method in tuned_methods(section):
            figures[method.config["tune"]["by"]] = None
            for key, values in method.config["tune"]["options"].items():
                cells = [TableCell(text) for text in (key, _list_text(values), _winners_text(method, key))]
                rows.append(Row(method.name, cells, label=method.label, group=group))
    return ResultTable(
        key="tuned",
        title="Tuned options",
        caption=f"Each run chose by {' or '.join(figures)} on its own validation sessions.",
        headings=plain_headings(["option", "tried", "chosen"]),
        rows=rows,
        notes=warnings,
    )


def _list_text(values: Sequence[Any]) -> str:
    if len(values) > _MOST_VALUES_SHOWN:
        return f"{len(values)} values from {as_typed(values[0])} to {as_typed(values[-1])}"
    return ", ".join(map(as_typed, values))


def _winners_text(method: MethodRuns, key: str) -> str:
    counts = collections.Counter(json.dumps(run["tuned"][key]) for run in method.runs.values())
    if len(counts) == 1:
        return as_typed(method.first_run["tuned"][key])
    return ", ".join(f"{as_typed(json.loads(value))} ({count}x)" for value, count in counts.most_common())


def trials_table(section: Section, method: MethodRuns) -> ResultTable:
    """Return a tuned method's best candidates, with their validation scores."""
    by = method.config["tune"]["by"]
    direction = directions_of(method.config)[by]
    candidates = candidates_of(method)
    candidates.sort(key=lambda one: float("inf") if one.score is None else badness(direction, one.score))
    caption = "Validation figures, as means over the seeds."
    if len(candidates) > _MOST_TRIALS_SHOWN:
        caption += f" These are the best {_MOST_TRIALS_SHOWN} of {len(candidates)}, and tuning.csv has all."
    rows = []
    for candidate in candidates[:_MOST_TRIALS_SHOWN]:
        score = "failed" if candidate.score is None else format_figure(candidate.score)
        rows.append(Row(candidate.text, [TableCell(score), TableCell(str(candidate.wins))]))
    return ResultTable(
        key="trials",
        title=f"What {method.name} tried on {section.heading}",
        caption=caption,
        corner="options",
        headings=plain_headings([f"validation {by}", "times chosen"]),
        rows=rows,
    )
