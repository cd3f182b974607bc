"""The folder in which a grid keeps its results, and from which it resumes."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from loguru import logger

from .._common.errors import FscilError
from .._common.files import write_text
from .._common.terminal import csv_text
from .._results.collect import MANIFEST
from .._results.metrics import FINAL_METRICS
from .._results.result import RESULT_FORMAT, Result, read_result
from .cells import Cell, point_text
from .grid_file import Grid
from .tasks import Failure


def read_finished(folder: Path, cells: Sequence[Cell]) -> dict[Cell, Result]:
    """Return the results that the folder has of these cells."""
    results = {}
    for cell in cells:
        if not (folder / cell.file).exists():
            continue
        try:
            results[cell] = read_result(folder / cell.file)
        except FscilError:
            logger.warning("The result of {} is damaged, and will be made again", point_text(cell.axes))
    return results


def write_manifest(folder: Path, grid: Grid, cells: Sequence[Cell]) -> None:
    """List the cells, so that reports know which of the folder's results belong to the grid as it is now."""
    manifest = {
        "format": RESULT_FORMAT,
        "title": grid.title,
        "published": grid.published,
        "cells": [{"axes": cell.axes, "file": cell.file} for cell in cells],
    }
    write_text(folder / MANIFEST, json.dumps(manifest, default=str))


def write_cell(folder: Path, cell: Cell, result: Result) -> None:
    write_text(folder / cell.file, json.dumps(result))


def write_outcomes(folder: Path, grid: Grid, outcomes: Mapping[Cell, Result | Failure]) -> None:
    """Write `results.csv`, and `failures.csv` if any cell failed."""
    result_rows = []
    failure_rows = []
    for cell, outcome in outcomes.items():
        if isinstance(outcome, Failure):
            failure_rows.append([*cell.axes.values(), outcome.cause])
        else:
            final = outcome["runs"][0]["final"]
            result_rows.append([*cell.axes.values(), *(round(final[metric], 4) for metric in FINAL_METRICS)])
    write_text(folder / "results.csv", csv_text([[*grid.axes, *FINAL_METRICS], *result_rows]))
    if failure_rows:
        write_text(folder / "failures.csv", csv_text([[*grid.axes, "cause"], *failure_rows]))
    else:
        (folder / "failures.csv").unlink(missing_ok=True)
