"""Writes a report: its tables in every format, its figures, and the page that shows both."""

import os
from importlib import resources
from pathlib import Path
from typing import Any

import attrs
import jinja2

from .._common.errors import FscilError
from .._common.files import write_text
from .._common.outputs import Outputs
from .._common.terminal import TextTable, render
from .collect import Report, collect
from .figures.comparisons import MOST_CURVES
from .figures.saving import save_section_figures, save_sweeps
from .folders import outputs_in, report_files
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


def report(folder: str | os.PathLike[str], *, baseline: str | None = None, force: bool = False) -> list[dict[str, Any]]:
    """Write the report on a folder's results, as `fscil report` does, and return the rows of its `summary.csv`.

    Each row is a dict of one method's means and intervals, so `pandas.DataFrame(rows)` takes them.

    Args:
        folder: a folder with the results of runs, or of a grid.
        baseline: the method that the others are compared with.
        force: whether to replace files in the way that no earlier report wrote, or that were edited since.
    """
    return summary_records(write_report(outputs_in(Path(folder), force), baseline=baseline))


def write_report(outputs: Outputs, only: Result | None = None, *, baseline: str | None = None) -> Report:
    """Report on the results in a folder, or on one given result, and write the report into that folder."""
    folder = outputs.folder
    try:
        collected = collect(folder, only, baseline)
    except (KeyError, TypeError) as error:
        raise FscilError(f"A result file under {folder} is incomplete or not fscil's: {error!r}.") from error
    sections = [_tables_of(collected, section) for section in collected.sections]
    files = csv_files(collected)
    files["tables.md"] = "\n".join(formats.markdown(one.for_paper + one.trials, one.notes) for one in sections)
    files["tables.tex"] = formats.latex([table for one in sections for table in one.for_paper])
    files["costs.tex"] = formats.latex([table for one in sections for table in one.costs])
    outputs.check([*files, *report_files(folder, tunes=False)])
    with outputs.writing(outdated=report_files(folder)) as scratch:
        for name, text in files.items():
            write_text(scratch / name, text)
        _write_figures_and_page(collected, sections, scratch)
    return collected


def _tables_of(collected: Report, section: Section) -> _SectionTables:
    drawn_methods = list(section.methods.values())[:MOST_CURVES]
    return _SectionTables(
        section=section,
        for_paper=_with_caveats(
            section,
            comparisons.main_table(collected, section),
            comparisons.sessions_table(collected, section),
            *comparisons.tables_of_differences(collected, section),
            tuning.choices_table(section),
        ),
        trials=_with_caveats(section, *map(tuning.trials_table, tuning.tuned_methods(section))),
        costs=_present(details.costs_table(section)),
        details=_with_caveats(section, *map(details.matrix_table, drawn_methods), details.classes_table(drawn_methods)),
        notes=collected.notes_on(section),
        warnings=tuning.edge_warnings(section),
    )


def _with_caveats(section: Section, *tables: ResultTable | None) -> list[ResultTable]:
    return [attrs.evolve(table, caption=" ".join([table.caption, *section.caveats])) for table in _present(*tables)]


def _present(*tables: ResultTable | None) -> list[ResultTable]:
    return [table for table in tables if table is not None]


def _write_figures_and_page(collected: Report, sections: list[_SectionTables], destination: Path) -> None:
    folder = destination / "figures"
    figures_by_section = [save_section_figures(collected, index, folder) for index in range(len(sections))]
    source = (resources.files(__package__) / "page.html").read_text(encoding="utf-8")
    page = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True).render(
        report=collected,
        sections=zip(sections, figures_by_section, strict=True),
        sweeps=save_sweeps(collected, folder),
        most_curves=MOST_CURVES,
    )
    write_text(destination / "report.html", page)


def summary_text(collected: Report, *, is_written: bool = True) -> str:
    """Return for the terminal each section's main table, its tuning, and its comparison with a named baseline."""
    blocks: list[str | TextTable] = []
    for section in collected.sections:
        differences = comparisons.tables_of_differences(collected, section) if collected.baseline else []
        for table in _present(comparisons.main_table(collected, section), *differences, tuning.choices_table(section)):
            rows = [[name, *(cell.text for cell in cells)] for name, cells in table.all_rows]
            blocks += [table.title, TextTable(table.header, rows), *(f"Note: {one}" for one in section.caveats), ""]
        for warning in tuning.edge_warnings(section):
            blocks += [f"Warning: {warning}", ""]
    return render(*blocks, *([f"Report: {collected.folder / 'report.html'}"] if is_written else []))
