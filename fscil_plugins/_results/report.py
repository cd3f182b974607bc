"""Writes a report: its tables in every format, its figures, and the page that shows both."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._common.errors import FscilError
from .._common.files import write_text
from .._common.outputs import Outputs
from .._common.terminal import TextTable, render
from .collect import GridResults, collect
from .figures.saving import notes_on_figures
from .folders import outputs_in, report_files
from .page import page_of
from .result import Result
from .tables.csv_files import csv_files, summary_records
from .tables.latex import latex
from .tables.markdown import markdown
from .tables.selection import Tables
from .tables.table import ResultTable


def report(
    folder: str | os.PathLike[str],
    *,
    baseline: str | None = None,
    metrics: str | Sequence[str] | None = None,
    spread: str | None = None,
    force: bool = False,
) -> list[dict[str, Any]]:
    """Write the report on a folder's results, as `fscil report` does, and return the rows of its `summary.csv`.

    Each row is a dict of one method's means and intervals, so `pandas.DataFrame(rows)` takes them.

    Args:
        folder: a folder with the results of runs and of grids, at any depth.
        baseline: the method that the others are compared with.
        metrics: the columns of the main table.
        spread: what follows a mean: "interval" or "std".
        force: whether to replace files in the way that no earlier report wrote, or that were edited since.
    """
    outputs = outputs_in(Path(folder), force)
    return summary_records(write_report(outputs, baseline=baseline, metrics=metrics, spread=spread).report)


def write_report(outputs: Outputs, only: Result | GridResults | None = None, **choices: Any) -> Tables:
    """Write the report that `collect` makes of these arguments into the folder."""
    folder = outputs.folder
    try:
        collected = collect(folder, only, **choices)
    except (KeyError, TypeError) as error:
        raise FscilError(f"A result file under {folder} is incomplete or not fscil's: {error!r}.") from error
    tables = Tables.of(collected)
    files = csv_files(collected)
    files["tables.md"] = markdown([*tables.for_paper, *tables.trials])
    files["tables.tex"] = latex(tables.for_paper, collected)
    files["costs.tex"] = latex(tables.costs, collected)
    files |= {f"tables/{table.key}.tex": latex([table], collected) for table in (*tables.for_paper, *tables.finals)}
    outputs.check([*files, *report_files(folder, tunes=False)])
    with outputs.writing(outdated=report_files(folder)) as scratch:
        for name, text in files.items():
            write_text(scratch / name, text)
        write_text(scratch / "report.html", page_of(tables, scratch / "figures"))
    return tables


def summary_text(tables: Tables, *, is_written: bool = True) -> str:
    """Return for the terminal the main table with its notes, any comparison with a named baseline, and the tuning."""
    collected = tables.report
    has_room_for_all_metrics = len(collected.sections) == 1 and not collected.style.metrics
    first = tables.finals[0] if has_room_for_all_metrics else tables.main
    blocks: list[str | TextTable] = [first.title, _as_text(first), first.caption]
    blocks += [*(f"Note: {note}" for note in first.notes), ""]
    for table in [*(tables.differences if collected.style.baseline else []), *tables.choices]:
        blocks += [table.title, _as_text(table), ""]
    blocks += [f"Warning: {warning}" for table in tables.choices for warning in table.notes]
    if is_written:
        blocks += [*notes_on_figures(collected), f"Report: {collected.folder / 'report.html'}"]
    return render(*blocks)


def _as_text(table: ResultTable) -> TextTable:
    rows = [
        [f"{row.group}: {row.name}" if row.group else row.name, *(one.text for one in row.cells)] for row in table.rows
    ]
    return TextTable(table.header, rows)
