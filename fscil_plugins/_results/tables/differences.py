"""The tables of the differences from a baseline, and of their p-values."""

from collections.abc import Callable, Sequence

from ..collect import Report
from ..metrics import FINAL_METRICS
from ..notes import notes_on
from ..result import format_figure
from ..sections import NO_SUMMARY, Section
from ..significance import Difference
from .comparisons import main_metrics, protocols_of, spread_in_words
from .table import Heading, ResultTable, Row, TableCell, summary_cell

# One section has room for more metrics than the main table.
_METRICS_OF_ONE_SECTION = ("last", "average", "base", "novel", "harmonic", "session_avg")
_SMALLEST_P_VALUE_SHOWN = 0.001


def tables_of_differences(report: Report) -> list[ResultTable]:
    """Return the differences and their p-values. One seed gets only the first, and only if a baseline is named."""
    differences = [difference for some in report.differences.values() for difference in some]
    has_pairs = any(difference.pairs > 1 for difference in differences)
    if not has_pairs and not (differences and report.style.baseline):
        return []
    sections = [section for section in report.sections if report.differences[section]]
    baselines = {section.heading: report.differences[section][0].baseline.name for section in sections}
    baseline = differences[0].baseline.name
    if len(set(baselines.values())) > 1:
        baseline = ", ".join(f"{name} on {heading}" for heading, name in baselines.items())

    def table(key: str, title: str, caption: str, cell_of: Callable[[Difference, str], TableCell]) -> ResultTable:
        metrics = _metrics_of(report)
        return ResultTable(
            key=key,
            title=f"{title} from {baseline}",
            caption=f"{protocols_of(sections)} {caption}",
            headings=[Heading(name, report.group_of(one)) for one in sections for name in metrics],
            rows=_rows(report, sections, metrics, cell_of),
            notes=notes_on(report, sections, only_limits=True),
        )

    if not has_pairs:
        return [table("differences", "Differences", "Points. Spreads and p-values need several seeds.", _gap_cell)]
    counts = sorted({difference.pairs for difference in differences})
    pairs = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
    on_gaps = f"Points, paired on the same {pairs} draws, with {spread_in_words(report)}."
    on_tests = "Two-sided paired t-tests"
    if any(len(some) > 1 for some in report.differences.values()):
        on_tests += ", with Holm's correction for the comparisons in each column"
    on_tests += ". A dash means that the differences don't vary, or that there are none."
    return [
        table("differences", "Differences", on_gaps, _gap_cell),
        table("p-values", "p-values of the differences", on_tests, _p_value_cell),
    ]


def _metrics_of(report: Report) -> Sequence[str]:
    if report.style.metrics or len(report.sections) > 1:
        return main_metrics(report)
    return [*_METRICS_OF_ONE_SECTION, *(name for name in report.directions if name not in FINAL_METRICS)]


def _rows(
    report: Report, sections: list[Section], metrics: Sequence[str], cell_of: Callable[[Difference, str], TableCell]
) -> list[Row]:
    by_section = [{one.method.label: one for one in report.differences[section]} for section in sections]
    rows = []
    for label, method in report.methods.items():
        found = [by_label.get(label) for by_label in by_section]
        if any(found):
            absent = TableCell(format_figure(None))
            cells = [cell_of(one, metric) if one else absent for one in found for metric in metrics]
            rows.append(Row(method.name, cells, label=label))
    return rows


def _gap_cell(difference: Difference, metric: str) -> TableCell:
    return summary_cell(difference.summaries.get(metric, NO_SUMMARY))


def _p_value_cell(difference: Difference, metric: str) -> TableCell:
    p_value = difference.corrected.get(metric)
    if p_value is None:
        return TableCell(format_figure(None))
    return TableCell(f"<{_SMALLEST_P_VALUE_SHOWN}" if p_value < _SMALLEST_P_VALUE_SHOWN else f"{p_value:.3f}")
