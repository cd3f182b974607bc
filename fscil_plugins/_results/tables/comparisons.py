"""The tables that compare methods, as a paper prints them."""

from collections.abc import Sequence

from ..collect import Report
from ..metrics import FINAL_METRICS, HIGHER
from ..notes import notes_on
from ..published import PublishedRow
from ..row_names import display_name
from ..sections import NO_SUMMARY, MethodRuns, Section
from .table import Heading, ResultTable, Row, TableCell, figure_cells, plain_headings, summary_column

# The per-session table has these after its sessions.
OVER_ALL_SESSIONS = ("average", "drop")

_MAIN_METRICS = ("last", "average", "harmonic")


def main_metrics(report: Report) -> Sequence[str]:
    return report.style.metrics or _MAIN_METRICS


def main_table(report: Report) -> ResultTable:
    """Return a row for each method, and a column for each section and metric."""
    headings, rows = measured_rows(report, list(report.methods.values()))
    published = published_in_main_table(report)
    rows += [_published_row(report, row, published_figures(report, row.label)) for row in published]
    labels = {row.label for row in published}
    sources = [row for section in report.sections for row in report.published.rows[section] if row.label in labels]
    return ResultTable(
        key="main",
        title=report.title,
        caption=caption_of(report, f"{protocols_of(report.sections)} Percent.", report.sections, sources),
        headings=headings,
        rows=rows,
        notes=notes_on(report, report.sections),
    )


def published_in_main_table(report: Report) -> list[PublishedRow]:
    """Return one row for each label that has a figure in any of the main table's columns."""
    rows = [row for section in report.sections for row in report.published.rows[section]]
    return list({row.label: row for row in rows if row.figures.keys() & set(main_metrics(report))}.values())


def published_figures(report: Report, label: str) -> list[float | None]:
    """Return a published row's figure for each column of the main table."""
    figures: list[float | None] = []
    for section in report.sections:
        known = next((row.figures for row in report.published.rows[section] if row.label == label), {})
        figures += map(known.get, main_metrics(report))
    return figures


def measured_rows(report: Report, methods: Sequence[MethodRuns]) -> tuple[list[Heading], list[Row]]:
    """Return the main table's headings, and its rows for the methods that have these methods' labels."""
    headings, columns = [], []
    for section in report.sections:
        found = [section.methods.get(method.label) for method in methods]
        for metric in main_metrics(report):
            summaries = [method.summary(metric) if method else NO_SUMMARY for method in found]
            headings.append(Heading(metric, section.heading))
            columns.append(summary_column(summaries, report.directions[metric] if section.is_complete else None))
    return headings, _rows_of(methods, columns)


def _rows_of(methods: Sequence[MethodRuns], columns: Sequence[Sequence[TableCell]], group: str = "") -> list[Row]:
    cells = zip(*columns, strict=True)
    return [Row(one.name, row, label=one.label, group=group) for one, row in zip(methods, cells, strict=True)]


def final_table(report: Report, section: Section) -> ResultTable:
    """Return all final metrics. A published row stands in the columns of its method, or else below the methods."""
    methods = list(section.methods.values())
    columns = {
        name: summary_column([method.summary(name) for method in methods], direction if section.is_complete else None)
        for name, direction in section.directions.items()
    }
    columns["runs"] = [TableCell(str(len(method.runs))) for method in methods]

    published = report.published.rows[section]
    figures_by_label = {row.label: row.figures for row in published}
    for metric in FINAL_METRICS:
        figures = [figures_by_label.get(method.label, {}).get(metric) for method in methods]
        if any(figure is not None for figure in figures):
            columns[f"published {metric}"] = figure_cells(figures)
    below = [row for row in published if row.label not in section.methods]
    return ResultTable(
        key=numbered("final", report.sections.index(section)),
        title=section.title,
        caption=caption_of(report, "All final metrics, in percent.", [section], published),
        headings=plain_headings(list(columns)),
        rows=_rows_of(methods, list(columns.values()))
        + [_published_row(report, row, [row.figures.get(name) for name in columns]) for row in below],
        notes=notes_on(report, [section]),
    )


def sessions_tables(report: Report) -> list[ResultTable]:
    """Return the accuracy after each session. Sections that have as many sessions share a table."""
    by_sessions: dict[int, list[Section]] = {}
    for section in report.sections:
        by_sessions.setdefault(section.data["sessions"], []).append(section)
    tables = []
    for index, (sessions, sections) in enumerate(by_sessions.items()):
        published = [row for section in sections for row, _ in published_by_session(report, section)]
        subject = f"{protocols_of(sections)} Percent, on all classes so far."
        table = ResultTable(
            key=numbered("sessions", index),
            title="Accuracy after each session",
            caption=caption_of(report, subject, sections, published),
            headings=plain_headings([*range(1 + sessions), *OVER_ALL_SESSIONS]),
            rows=[row for one in sections for row in _session_rows(report, one, report.group_of(one))],
            notes=notes_on(report, sections, only_limits=True),
        )
        tables.append(table)
    return tables


def _session_rows(report: Report, section: Section, group: str) -> list[Row]:
    methods = list(section.methods.values())
    columns = []
    for session in range(1 + section.data["sessions"]):
        means = [{**method.summary("accuracy", session), "spread": None} for method in methods]
        columns.append(summary_column(means, HIGHER if section.is_complete else None))
    for metric in OVER_ALL_SESSIONS:
        direction = FINAL_METRICS[metric] if section.is_complete else None
        columns.append(summary_column([method.summary(metric) for method in methods], direction))
    published = [_published_row(report, *pair, group) for pair in published_by_session(report, section)]
    return _rows_of(methods, columns, group) + published


def published_by_session(report: Report, section: Section) -> list[tuple[PublishedRow, list[float | None]]]:
    """Return the published rows that have any figure of the per-session table, each with that table's figures."""
    rows = []
    for row in report.published.rows[section]:
        only_last = [None] * section.data["sessions"] + [row.figures.get("last")]
        figures = [*(row.sessions or only_last), *map(row.figures.get, OVER_ALL_SESSIONS)]
        if any(figure is not None for figure in figures):
            rows.append((row, figures))
    return rows


def _published_row(report: Report, row: PublishedRow, figures: Sequence[float | None], group: str = "") -> Row:
    return Row(published_name(report, row), figure_cells(figures), label=row.label, group=group, is_published=True)


def published_name(report: Report, row: PublishedRow) -> str:
    return f"{_name_of(report, row)} (published)"


def _name_of(report: Report, row: PublishedRow) -> str:
    name = display_name({"plugins": row.label}, report.style.names)
    return row.label if name == display_name({"plugins": row.label}, {}) else name  # Its "=" marks no alias.


def numbered(key: str, index: int) -> str:
    return f"{key}-{index + 1}" if index else key


def protocols_of(sections: Sequence[Section]) -> str:
    """Say how the sections' data is divided. Their shots are left to the headings, if those have them."""
    titles = [
        one.title.replace(f", {one.data['shots']}-shot", "") if "-shot" in one.heading else one.title
        for one in sections
    ]
    return " ".join(f"{title}." for title in dict.fromkeys(titles))


def spread_in_words(report: Report) -> str:
    return "standard deviations" if report.style.spread == "std" else "95% intervals"


def caption_of(report: Report, subject: str, sections: Sequence[Section], published: Sequence[PublishedRow]) -> str:
    sentences = [subject]
    counts = sorted({len(method.runs) for section in sections for method in section.methods.values()})
    if counts[-1] > 1:
        runs = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
        sentences.append(f"Means of {runs} runs, with {spread_in_words(report)} where these differ.")
    if published:
        sentences.append("Published figures come from their authors' own backbones, schedules and splits.")
    names_by_source: dict[str, dict[str, None]] = {}
    for row in published:
        has_one_source = all(other.source == row.source for other in published if other.label == row.label)
        name = _name_of(report, row) if has_one_source else f"{_name_of(report, row)} for {row.heading}"
        names_by_source.setdefault(row.source, {})[name] = None
    for source, names in names_by_source.items():
        if source:
            subject = "all" if len(names_by_source) == 1 and len(names) > 1 else ", ".join(names)
            sentences.append(f"Source of {subject}: {source.rstrip('.')}.")
    return " ".join(sentences)
