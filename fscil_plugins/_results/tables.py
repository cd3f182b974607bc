"""The tables of a section, before they are put into any format."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from .collect import Report
from .metrics import FINAL_METRICS, badness, interval_over
from .result import format_figure, format_spread
from .sections import MethodRuns, Section

BEST = 1
SECOND_BEST = 2

_COMPARED_METRICS = ("last", "base", "novel", "harmonic", "session_avg")


@attrs.frozen
class TableCell:
    """One figure of a table. `spread` follows its `value`, and `rank` is `BEST`, `SECOND_BEST` or None."""

    value: str
    spread: str = ""
    rank: int | None = None


@attrs.frozen
class ResultTable:
    """A table with one row per method. Each row is the method's label with its cells."""

    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[tuple[str, Sequence[TableCell]]]


@attrs.frozen
class Difference:
    """One method's figures minus a baseline's, paired by seed.

    Attributes:
        pairs: the number of seeds that both have.
        intervals: the interval of the difference in each final metric.
    """

    method: MethodRuns
    baseline: MethodRuns
    pairs: int
    intervals: dict[str, dict[str, Any]]


def tables_of(report: Report, section: Section) -> list[ResultTable]:
    """Return a section's main table, followed by its table of differences if there are several seeds to pair."""
    tables = [main_table(report, section)]
    differences = differences_in(section)
    if any(difference.pairs > 1 for difference in differences):
        tables.append(_table_of_differences(section, differences))
    return tables


def main_table(report: Report, section: Section) -> ResultTable:
    methods = list(section.methods.values())
    columns = {metric: _ranked_column(methods, metric) for metric in FINAL_METRICS}
    columns["runs"] = [TableCell(str(len(method.runs))) for method in methods]
    published_columns = _published_columns(report, section)
    columns |= published_columns

    caption = "Percent."
    if any(len(method.runs) > 1 for method in methods):
        caption += " Means with 95% intervals over the seeds."
    if published_columns:
        caption += " Published figures come from their authors' own backbones, schedules and splits."
    rows = [(method.label, [column[index] for column in columns.values()]) for index, method in enumerate(methods)]
    return ResultTable(section.title, caption, ["method", *columns], rows)


def differences_in(section: Section) -> list[Difference]:
    """Compare each method with the section's first, if they have any seed in common."""
    baseline, *others = section.methods.values()
    differences = []
    for method in others:
        seeds = [seed for seed in method.runs if seed in baseline.runs]
        if not seeds:
            continue
        intervals = {}
        for metric in FINAL_METRICS:
            gaps = [method.runs[seed]["final"][metric] - baseline.runs[seed]["final"][metric] for seed in seeds]
            intervals[metric] = interval_over([method.runs[seed] for seed in seeds], gaps)
        differences.append(Difference(method, baseline, len(seeds), intervals))
    return differences


def _table_of_differences(section: Section, differences: Sequence[Difference]) -> ResultTable:
    rows = []
    for difference in differences:
        cells = [_cell(difference.intervals[metric]) for metric in _COMPARED_METRICS]
        rows.append((difference.method.label, [*cells, TableCell(str(difference.pairs))]))
    return ResultTable(
        title=f"Differences from {differences[0].baseline.label}",
        caption=f"{section.title}. Points, paired on the same draws, with 95% intervals.",
        header=["method", *_COMPARED_METRICS, "pairs"],
        rows=rows,
    )


def _cell(summary: Mapping[str, Any], rank: int | None = None) -> TableCell:
    return TableCell(format_figure(summary["mean"]), format_spread(summary), rank)


def _ranked_column(methods: Sequence[MethodRuns], metric: str) -> list[TableCell]:
    """Figures that print the same share a rank. One method gets no rank, and two get only the first."""
    summaries = [method.summary(metric) for method in methods]
    scores = [badness(metric, round(summary["mean"], 2)) for summary in summaries]
    ranks = (BEST, SECOND_BEST)[: len(methods) - 1]
    rank_of = dict(zip(sorted(set(scores)), ranks, strict=False))
    return [_cell(summary, rank_of.get(score)) for summary, score in zip(summaries, scores, strict=True)]


def _published_columns(report: Report, section: Section) -> dict[str, list[TableCell]]:
    """Return a column for each metric that the grid file has a published figure of."""
    by_method = report.published.get(section.data["protocol"] or section.data["dataset"], {})
    columns = {}
    for metric in FINAL_METRICS:
        figures = [by_method.get(label, {}).get(metric) for label in section.methods]
        if any(figure is not None for figure in figures):
            columns[f"published {metric}"] = [TableCell(format_figure(figure)) for figure in figures]
    return columns
