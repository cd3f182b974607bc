"""A report's CSV files, each of which has all its sections."""

from collections.abc import Iterable, Mapping
from typing import Any

from ..._common.conversion import as_typed
from ..._common.terminal import csv_text
from ..collect import Report
from ..notes import notes_on
from ..sections import FINAL, NO_SUMMARY, MethodRuns, Section, Summary
from . import comparisons
from .comparisons import OVER_ALL_SESSIONS, published_by_session, published_name
from .details import SIZES, STAGES, cost_of, mean_accuracy_matrix, mean_class_accuracy
from .tuning import candidates_of, tuned_methods

# One row of a file, by column.
Record = dict[str, Any]

_DECIMALS = 4
_PARTS_OF_INTERVAL = {"": "mean", "_low": "low", "_high": "high"}


def csv_files(report: Report) -> dict[str, str]:
    """Return the text of each file by its name. Only a grid that tunes gets `tuning.csv`."""
    interval_columns = [metric + suffix for metric in report.directions for suffix in _PARTS_OF_INTERVAL]
    std_columns = [f"{metric}_std" for metric in report.directions]
    p_columns = [metric + suffix for metric in report.directions for suffix in ("_p", "_p_holm")]
    files = {
        "main.csv": _main_text(report),
        "notes.csv": csv_text([["note"], *([note] for note in notes_on(report, report.sections))]),
        "tidy.csv": _tidy_text(report),
        "summary.csv": _text(["data", "method", "runs", *interval_columns, *std_columns], summary_records(report)),
        "differences.csv": _text(
            ["data", "method", "minus", "pairs", *interval_columns, *p_columns], _difference_records(report)
        ),
        "sessions.csv": _sessions_text(report),
        "accuracy_matrix.csv": _text(["data", "method", "after", *_sessions_of(report)], _matrix_records(report)),
        "class_accuracy.csv": _text(["data", "method", "class", "accuracy"], _class_records(report)),
        "costs.csv": _text(
            ["data", "method", *(f"{stage}_seconds" for stage in STAGES), *SIZES], _cost_records(report)
        ),
    }
    if tuning_records := _tuning_records(report):
        files["tuning.csv"] = _text(["data", "method", "options", "by", "validation", "chosen"], tuning_records)
    return files


def _text(header: list[str], records: Iterable[Record]) -> str:
    return csv_text([header, *([record.get(column) for column in header] for record in records)])


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, _DECIMALS)


def _by_session(values: Iterable[float | None]) -> Record:
    return {str(session): _rounded(value) for session, value in enumerate(values)}


def _all_methods(report: Report) -> list[tuple[Section, MethodRuns]]:
    return [(section, method) for section in report.sections for method in section.methods.values()]


def _sessions_of(report: Report) -> list[str]:
    return [str(session) for session in range(1 + max(section.data["sessions"] for section in report.sections))]


def _identity(section: Section, method: MethodRuns) -> Record:
    return {"data": section.title, "method": method.name_in_csv}


def _interval_record(summaries: Mapping[str, Summary]) -> Record:
    record: Record = {}
    for metric, summary in summaries.items():
        record |= {metric + suffix: _rounded(summary[part]) for suffix, part in _PARTS_OF_INTERVAL.items()}
    return record


def _main_text(report: Report) -> str:
    pairs = [(section, metric) for section in report.sections for metric in comparisons.main_metrics(report)]
    rows: list[list[object]] = [["method", *(f"{section.heading} {metric}" for section, metric in pairs)]]
    for label, first in report.methods.items():
        summaries = [
            one.methods[label].summary(metric) if label in one.methods else NO_SUMMARY for one, metric in pairs
        ]
        rows.append([first.name, *(_rounded(summary["mean"]) for summary in summaries)])
    for row in comparisons.published_in_main_table(report):
        rows.append([published_name(report, row), *map(_rounded, comparisons.published_figures(report, row.label))])
    return csv_text(rows)


def _tidy_text(report: Report) -> str:
    """Each run's settings are turned into text once, since they fill most of the file."""
    tidy = report.tidy
    choices = tidy.runs.drop(columns=["section", "row", "paired_by", "forced"])
    starts = []
    for section, row, values in zip(tidy.runs["section"], tidy.runs["row"], choices.values, strict=True):
        cells = [as_typed(one) if isinstance(one, list | dict) else None if one != one else one for one in values]
        identity = _identity(report.sections[section], tidy.methods[row])
        starts.append(csv_text([[*identity.values(), *cells]]).removesuffix("\n"))
    metrics = {metric: csv_text([[metric]]).removesuffix("\n") for metric in tidy.figures["metric"].unique()}
    figures = zip(*(tidy.figures[name].tolist() for name in ("run", "session", "metric", "value")), strict=True)
    lines = (
        f"{starts[run]},{'' if session == FINAL else session},{metrics[metric]},{round(value, _DECIMALS)}\n"
        for run, session, metric, value in figures
    )
    return csv_text([["data", "method", *choices.columns, "session", "metric", "value"]]) + "".join(lines)


def summary_records(report: Report) -> list[Record]:
    """Return the rows of `summary.csv`."""
    metrics = list(report.directions)
    records = []
    for section, method in _all_methods(report):
        summaries = {metric: method.summary(metric) for metric in metrics}
        deviations = {f"{metric}_std": _rounded(summary["std"]) for metric, summary in summaries.items()}
        records.append(
            _identity(section, method) | {"runs": len(method.runs)} | _interval_record(summaries) | deviations
        )
    return records


def _difference_records(report: Report) -> list[Record]:
    records = []
    for section, differences in report.differences.items():
        for difference in differences:
            record = _identity(section, difference.method) | _interval_record(difference.summaries)
            record |= {"minus": difference.baseline.name_in_csv, "pairs": difference.pairs}
            for metric, corrected in difference.corrected.items():
                record |= {f"{metric}_p": difference.summaries[metric]["p"], f"{metric}_p_holm": corrected}
            records.append(record)
    return records


def _sessions_text(report: Report) -> str:
    """The file is the paper's table alone, unless its rows need their data or their source to be told apart."""
    records = []
    for section in report.sections:
        for method in section.methods.values():
            means = [method.summary("accuracy", session)["mean"] for session in range(1 + section.data["sessions"])]
            record = {"method": method.name, "data": section.title} | _by_session(means)
            records.append(record | {metric: _rounded(method.summary(metric)["mean"]) for metric in OVER_ALL_SESSIONS})
        for row, figures in published_by_session(report, section):
            record = {"method": published_name(report, row), "data": section.title, "source": row.source}
            record |= _by_session(figures[: -len(OVER_ALL_SESSIONS)])
            records.append(record | {metric: _rounded(row.figures.get(metric)) for metric in OVER_ALL_SESSIONS})
    header = ["method", *_sessions_of(report), *OVER_ALL_SESSIONS]
    if len(report.sections) > 1 or report.sections[0].data["validate"]:
        header.append("data")
    if any("source" in record for record in records):
        header.append("source")
    return _text(header, records)


def _matrix_records(report: Report) -> list[Record]:
    records = []
    for section, method in _all_methods(report):
        for session, accuracies in enumerate(mean_accuracy_matrix(method)):
            records.append(_identity(section, method) | {"after": session} | _by_session(accuracies))
    return records


def _class_records(report: Report) -> list[Record]:
    records = []
    for section, method in _all_methods(report):
        for name, accuracy in mean_class_accuracy(method).items():
            records.append(_identity(section, method) | {"class": name, "accuracy": _rounded(accuracy)})
    return records


def _cost_records(report: Report) -> list[Record]:
    records = []
    for section, method in _all_methods(report):
        if cost := cost_of(method):
            seconds = {f"{stage}_seconds": _rounded(cost[stage]) for stage in STAGES}
            records.append(_identity(section, method) | seconds | {size: cost[size] for size in SIZES})
    return records


def _tuning_records(report: Report) -> list[Record]:
    records = []
    for section in report.sections:
        for method in tuned_methods(section):
            for candidate in candidates_of(method):
                scores = {"by": method.config["tune"]["by"], "validation": _rounded(candidate.score)}
                records.append(
                    _identity(section, method) | {"options": candidate.text, "chosen": candidate.wins} | scores
                )
    return records
