"""The tables that compare a section's methods, as a paper prints them."""

import statistics
from collections.abc import Sequence

from ..collect import Report
from ..metrics import FINAL_METRICS, HIGHER
from ..published import PublishedRow
from ..result import format_figure
from ..row_names import display_name
from ..sections import MethodRuns, Section
from ..significance import Difference, differences_in
from .table import ResultTable, TableCell, figure_cells, interval_cell, ranked_column, rows_of

# The per-session table has these after its sessions.
OVER_ALL_SESSIONS = ("average", "drop")

_COMPARED_METRICS = ("last", "average", "base", "novel", "harmonic", "session_avg")
_SMALLEST_P_VALUE_SHOWN = 0.001


def main_table(report: Report, section: Section) -> ResultTable:
    """Return the final metrics. A published row stands in the columns of its method, or else below the methods."""
    methods = list(section.methods.values())
    directions = section.directions
    columns = {
        name: ranked_column([method.summary(name) for method in methods], directions[name]) for name in directions
    }
    columns["runs"] = [TableCell(str(len(method.runs))) for method in methods]

    published = report.published_for(section)
    figures_by_label = {row.label: row.figures for row in published}
    for metric in FINAL_METRICS:
        figures = [figures_by_label.get(method.label, {}).get(metric) for method in methods]
        if any(figure is not None for figure in figures):
            columns[f"published {metric}"] = figure_cells(figures)
    return ResultTable(
        title=section.title,
        caption=_caption("Percent.", methods, report, published),
        header=["method", *columns],
        rows=rows_of([method.name for method in methods], list(columns.values())),
        published_rows=[
            (published_name(report, row), figure_cells([row.figures.get(name) for name in columns]))
            for row in published
            if row.label not in section.methods
        ],
    )


def sessions_table(report: Report, section: Section) -> ResultTable:
    """Return the accuracy after each session, with its average and its drop."""
    methods = list(section.methods.values())
    sessions = range(1 + section.data["sessions"])
    accuracies = [accuracy_by_session(method) for method in methods]
    columns = []
    for session in sessions:
        columns.append(ranked_column([{"mean": means[session], "low": None} for means in accuracies], HIGHER))
    for metric in OVER_ALL_SESSIONS:
        columns.append(ranked_column([method.summary(metric) for method in methods], FINAL_METRICS[metric]))
    published = published_by_session(report, section)
    subject = f"{section.title}. Percent, on all classes so far."
    return ResultTable(
        title="Accuracy after each session",
        caption=_caption(subject, methods, report, [row for row, _ in published]),
        header=["method", *map(str, sessions), *OVER_ALL_SESSIONS],
        rows=rows_of([method.name for method in methods], columns),
        published_rows=[(published_name(report, row), figure_cells(figures)) for row, figures in published],
    )


def accuracy_by_session(method: MethodRuns) -> list[float]:
    """Return the accuracy after each session, as a mean over the seeds."""
    by_run = [[session["accuracy"] for session in run["sessions"]] for run in method.runs.values()]
    return [statistics.fmean(accuracies) for accuracies in zip(*by_run, strict=True)]


def published_by_session(report: Report, section: Section) -> list[tuple[PublishedRow, list[float | None]]]:
    """Return the published rows that have any figure of the per-session table, each with that table's figures."""
    rows = []
    for row in report.published_for(section):
        only_last = [None] * section.data["sessions"] + [row.figures.get("last")]
        figures = [*(row.sessions or only_last), *map(row.figures.get, OVER_ALL_SESSIONS)]
        if any(figure is not None for figure in figures):
            rows.append((row, figures))
    return rows


def published_name(report: Report, row: PublishedRow) -> str:
    return f"{_name_of(report, row)} (published)"


def _name_of(report: Report, row: PublishedRow) -> str:
    name = display_name({"plugins": row.label}, report.names)
    return row.label if name == display_name({"plugins": row.label}, {}) else name  # Its "=" marks no alias.


def _caption(subject: str, methods: Sequence[MethodRuns], report: Report, published: Sequence[PublishedRow]) -> str:
    sentences = [subject]
    if any(len(method.runs) > 1 for method in methods):
        sentences.append("Means with 95% intervals over the seeds.")
    if published:
        sentences.append("Published figures come from their authors' own backbones, schedules and splits.")
    names_by_source: dict[str, list[str]] = {}
    for row in published:
        if row.source:
            names_by_source.setdefault(row.source, []).append(_name_of(report, row))
    for source, names in names_by_source.items():
        subject = "all" if len(names) == len(published) > 1 else ", ".join(names)
        sentences.append(f"Source of {subject}: {source.rstrip('.')}.")
    return " ".join(sentences)


def tables_of_differences(report: Report, section: Section) -> list[ResultTable]:
    """Return the differences from the baseline and their p-values. One seed gets only the first, and only if asked."""
    differences = differences_in(section, report.baseline_in(section))
    metrics = [*_COMPARED_METRICS, *(name for name in section.directions if name not in FINAL_METRICS)]
    if any(difference.pairs > 1 for difference in differences):
        return [_table_of_gaps(section, differences, metrics), _table_of_p_values(section, differences, metrics)]
    if differences and report.baseline:
        return [_table_of_gaps(section, differences, metrics)]
    return []


def _table_of_gaps(section: Section, differences: Sequence[Difference], metrics: Sequence[str]) -> ResultTable:
    rows = []
    for difference in differences:
        intervals = [difference.intervals.get(metric, {"mean": None, "low": None}) for metric in metrics]
        rows.append((difference.method.name, [*map(interval_cell, intervals), TableCell(str(difference.pairs))]))
    if any(difference.pairs > 1 for difference in differences):
        explanation = "Points, paired on the same draws, with 95% intervals."
    else:
        explanation = "Points. Intervals and p-values need several seeds."
    return ResultTable(
        title=f"Differences from {differences[0].baseline.name}",
        caption=f"{section.title}. {explanation}",
        header=["method", *metrics, "pairs"],
        rows=rows,
    )


def _table_of_p_values(section: Section, differences: Sequence[Difference], metrics: Sequence[str]) -> ResultTable:
    caption = f"{section.title}. Two-sided paired t-tests"
    if len(differences) > 1:
        caption += f", with Holm's correction for the {len(differences)} comparisons in each column"
    p_values = [[difference.corrected.get(metric) for metric in metrics] for difference in differences]
    if any(None in row for row in p_values):
        caption += ". A dash means that the differences don't vary"
    return ResultTable(
        title=f"p-values of the differences from {differences[0].baseline.name}",
        caption=f"{caption}.",
        header=["method", *metrics],
        rows=[
            (difference.method.name, [TableCell(_p_value_text(p_value)) for p_value in row])
            for difference, row in zip(differences, p_values, strict=True)
        ],
    )


def _p_value_text(p_value: float | None) -> str:
    if p_value is None:
        return format_figure(None)
    if p_value < _SMALLEST_P_VALUE_SHOWN:
        return f"<{_SMALLEST_P_VALUE_SHOWN}"
    return f"{p_value:.3f}"
