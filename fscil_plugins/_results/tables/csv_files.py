"""A report's CSV files, each of which has all its sections."""

from collections.abc import Iterable, Mapping
from typing import Any

from ..._common.terminal import csv_text
from ..collect import Report
from ..metrics import directions_of
from ..sections import MethodRuns, Section
from ..significance import differences_in
from .comparisons import OVER_ALL_SESSIONS, accuracy_by_session, published_by_session, published_name
from .details import SIZES, STAGES, cost_of, mean_accuracy_matrix, mean_class_accuracy
from .tuning import candidates_of, tuned_methods

# One row of a file, by column.
Record = dict[str, Any]

_DECIMALS = 4
_PARTS_OF_INTERVAL = {"": "mean", "_low": "low", "_high": "high"}


def csv_files(report: Report) -> dict[str, str]:
    """Return the text of each file by its name. Only a grid that tunes gets `tuning.csv`."""
    interval_columns = [metric + suffix for metric in _metrics_of(report) for suffix in _PARTS_OF_INTERVAL]
    p_columns = [metric + suffix for metric in _metrics_of(report) for suffix in ("_p", "_p_holm")]
    files = {
        "summary.csv": _text(["data", "method", "runs", *interval_columns], summary_records(report)),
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


def _metrics_of(report: Report) -> list[str]:
    return list(directions_of(*(method.config for _, method in _all_methods(report))))


def _sessions_of(report: Report) -> list[str]:
    return [str(session) for session in range(1 + max(section.data["sessions"] for section in report.sections))]


def _identity(section: Section, method: MethodRuns) -> Record:
    return {"data": section.title, "method": method.name_in_csv}


def _interval_record(intervals: Mapping[str, Mapping[str, Any]]) -> Record:
    record: Record = {}
    for metric, interval in intervals.items():
        record |= {metric + suffix: _rounded(interval[part]) for suffix, part in _PARTS_OF_INTERVAL.items()}
    return record


def summary_records(report: Report) -> list[Record]:
    """Return the rows of `summary.csv`."""
    metrics = _metrics_of(report)
    records = []
    for section, method in _all_methods(report):
        intervals = _interval_record({metric: method.summary(metric) for metric in metrics})
        records.append(_identity(section, method) | {"runs": len(method.runs)} | intervals)
    return records


def _difference_records(report: Report) -> list[Record]:
    records = []
    for section in report.sections:
        for difference in differences_in(section, report.baseline_in(section)):
            record = _identity(section, difference.method) | _interval_record(difference.intervals)
            record |= {"minus": difference.baseline.name_in_csv, "pairs": difference.pairs}
            for metric, p_value in difference.p_values.items():
                record |= {f"{metric}_p": p_value, f"{metric}_p_holm": difference.corrected[metric]}
            records.append(record)
    return records


def _sessions_text(report: Report) -> str:
    """The file is the paper's table alone, unless its rows need their data or their source to be told apart."""
    records = []
    for section in report.sections:
        for method in section.methods.values():
            record = {"method": method.name, "data": section.title} | _by_session(accuracy_by_session(method))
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
