"""Writes a report: its tables in every format, its figures, and the page that shows both."""

import os
from importlib import resources
from pathlib import Path
from typing import Any

import attrs
import jinja2

from .._common.errors import FscilError
from .._common.files import write_text
from .._common.terminal import TextTable, render
from .collect import Report, collect, report_files
from .figures.comparisons import MOST_CURVES
from .figures.saving import clear_figures, save_section_figures, save_sweeps
from .result import Result
from .sections import Section
from .tables import comparisons, details, formats, tuning
from .tables.csv_files import csv_files, summary_records
from .tables.table import ResultTable


@attrs.frozen
class _SectionTables:
    """What a report shows of one section, apart from figures.

    Attributes:
        for_paper: the tables of every format, with the main one first.
        trials: what each tuned method tried.
        costs: the table of costs, unless the results are too old to have any. Unlike the others, it isn't repeatable.
        details: the tables that the page shows on request.
    """

    section: Section
    for_paper: list[ResultTable]
    trials: list[ResultTable]
    costs: list[ResultTable]
    details: list[ResultTable]
    notes: list[str]
    warnings: list[str]


def report(folder: str | os.PathLike[str], *, baseline: str | None = None) -> list[dict[str, Any]]:
    """Write the report on a folder's results, as `fscil report` does, and return the rows of its `summary.csv`.

    Each row is a dict of one method's means and intervals, so `pandas.DataFrame(rows)` takes them.

    Args:
        folder: a folder with the results of runs, or of a grid.
        baseline: the method that the others are compared with.
    """
    return summary_records(write_report(Path(folder), baseline=baseline))


def write_report(folder: Path, only: Result | None = None, *, baseline: str | None = None) -> Report:
    """Report on the results in a folder, or on one given result, and write the report into that folder."""
    try:
        collected = collect(folder, only, baseline)
    except (KeyError, TypeError) as error:
        raise FscilError(f"A result file under {folder} is incomplete or not fscil's: {error!r}.") from error
    sections = [_tables_of(collected, section) for section in collected.sections]
    files = csv_files(collected)
    files["tables.md"] = "\n".join(formats.markdown(one.for_paper + one.trials, one.notes) for one in sections)
    files["tables.tex"] = formats.latex([table for one in sections for table in one.for_paper])
    files["costs.tex"] = formats.latex([table for one in sections for table in one.costs])
    remove_report(folder)
    for name, text in files.items():
        write_text(folder / name, text)
    _write_figures_and_page(collected, sections)
    return collected


def _tables_of(collected: Report, section: Section) -> _SectionTables:
    drawn_methods = list(section.methods.values())[:MOST_CURVES]
    return _SectionTables(
        section=section,
        for_paper=_present(
            comparisons.main_table(collected, section),
            comparisons.sessions_table(collected, section),
            *comparisons.tables_of_differences(collected, section),
            tuning.choices_table(section),
        ),
        trials=[tuning.trials_table(method) for method in tuning.tuned_methods(section)],
        costs=_present(details.costs_table(section)),
        details=_present(*map(details.matrix_table, drawn_methods), details.classes_table(drawn_methods)),
        notes=collected.notes_on(section),
        warnings=tuning.edge_warnings(section),
    )


def _present(*tables: ResultTable | None) -> list[ResultTable]:
    return [table for table in tables if table is not None]


def remove_report(folder: Path) -> None:
    """Delete a folder's report, which shows results that no longer hold."""
    for file in report_files(folder):
        file.unlink(missing_ok=True)
    if (folder / "figures").is_dir():
        clear_figures(folder / "figures")


def _write_figures_and_page(collected: Report, sections: list[_SectionTables]) -> None:
    folder = collected.folder / "figures"
    folder.mkdir(exist_ok=True)
    figures_by_section = [save_section_figures(collected, index, folder) for index in range(len(sections))]
    source = (resources.files(__package__) / "page.html").read_text(encoding="utf-8")
    page = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True).render(
        report=collected,
        sections=zip(sections, figures_by_section, strict=True),
        sweeps=save_sweeps(collected, folder),
        most_curves=MOST_CURVES,
    )
    write_text(collected.folder / "report.html", page)


def summary_text(collected: Report) -> str:
    """Return for the terminal each section's main table, its tuning, and its comparison with a named baseline."""
    blocks: list[str | TextTable] = []
    for section in collected.sections:
        differences = comparisons.tables_of_differences(collected, section) if collected.baseline else []
        for table in _present(comparisons.main_table(collected, section), *differences, tuning.choices_table(section)):
            rows = [[name, *(cell.text for cell in cells)] for name, cells in table.all_rows]
            blocks += [table.title, TextTable(table.header, rows), ""]
        for warning in tuning.edge_warnings(section):
            blocks += [f"Warning: {warning}", ""]
    return render(*blocks, f"Report: {collected.folder / 'report.html'}")
