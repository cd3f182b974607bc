"""Writes a report: its tables in every format, its figures, and the page that shows both."""

from importlib import resources
from pathlib import Path

import jinja2

from .._common.errors import FscilError
from .._common.files import write_text
from .._common.terminal import TextTable, render
from . import formats
from .collect import Report, collect, report_files
from .figures.comparisons import MOST_CURVES
from .figures.saving import clear_figures, save_section_figures, save_sweeps
from .result import Result
from .tables import ResultTable, main_table, tables_of


def write_report(folder: Path, only: Result | None = None) -> Report:
    """Report on the results in a folder, or on one given result, and write the report into that folder."""
    try:
        report = collect(folder, only)
    except (KeyError, TypeError) as error:
        raise FscilError(f"A result file under {folder} is incomplete or not fscil's: {error!r}.") from error
    tables_by_section = [tables_of(report, section) for section in report.sections]
    all_tables = [table for tables in tables_by_section for table in tables]
    write_text(folder / "tables.md", formats.markdown(all_tables))
    write_text(folder / "tables.tex", formats.latex(all_tables))
    write_text(folder / "summary.csv", formats.summary_csv(report))
    write_text(folder / "differences.csv", formats.differences_csv(report))
    _write_figures_and_page(report, tables_by_section)
    return report


def remove_report(folder: Path) -> None:
    """Delete a folder's report, which shows results that no longer hold."""
    for file in report_files(folder):
        file.unlink(missing_ok=True)
    if (folder / "figures").is_dir():
        clear_figures(folder / "figures")


def _write_figures_and_page(report: Report, tables_by_section: list[list[ResultTable]]) -> None:
    folder = report.folder / "figures"
    clear_figures(folder)
    figures_by_section = [save_section_figures(report, index, folder) for index in range(len(report.sections))]
    source = (resources.files(__package__) / "page.html").read_text(encoding="utf-8")
    page = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True).render(
        report=report,
        sections=zip(report.sections, tables_by_section, figures_by_section, strict=True),
        sweeps=save_sweeps(report, folder),
        most_curves=MOST_CURVES,
    )
    write_text(report.folder / "report.html", page)


def summary_text(report: Report) -> str:
    """Return each section's main table, for the terminal."""
    blocks: list[str | TextTable] = []
    for section in report.sections:
        table = main_table(report, section)
        rows = [[label, *(f"{cell.value} {cell.spread}".strip() for cell in cells)] for label, cells in table.rows]
        blocks += [table.title, TextTable(table.header, rows), ""]
    return render(*blocks, f"Report: {report.folder / 'report.html'}")
