"""Writes a grid's `results.csv` and `failures.csv`, which have a row for each cell."""

from collections.abc import Collection, Mapping
from typing import Any

from .._common.outputs import Outputs
from .._common.terminal import csv_text
from .._results.metrics import directions_of
from .._results.result import Result
from .cells import Cell
from .grid_file import Grid
from .tasks import Failure


def _column_of(axis: str) -> str:
    """The column `base` is the figure of that name. No other setting shares its name with one."""
    return "base_classes" if axis == "base" else axis


def rows_of(grid: Grid, outcomes: Mapping[Cell, Result | Failure]) -> list[dict[str, Any]]:
    """Return the rows of `results.csv`, by column."""
    header = _header_of(grid, outcomes)
    records = []
    for cell, outcome in outcomes.items():
        if not isinstance(outcome, Failure):
            (run,) = outcome["runs"]
            values = {name: round(value, 4) for name, value in run["final"].items()}
            values |= run.get("tuned", {}) | {"validate": cell.job.settings.validate}
            values |= {_column_of(axis): value for axis, value in cell.axes.items()}
            records.append({column: values.get(column) for column in header})
    return records


def _header_of(grid: Grid, cells: Collection[Cell]) -> list[str]:
    header = [*map(_column_of, grid.axes), *directions_of(*(cell.config for cell in cells)), *grid.tune.options]
    if "validate" not in header and any(cell.job.settings.validate for cell in cells):
        header.append("validate")
    return header


def write_outcomes(outputs: Outputs, grid: Grid, outcomes: Mapping[Cell, Result | Failure]) -> None:
    """Write `results.csv`, and `failures.csv` if any cell failed."""
    rows = [list(record.values()) for record in rows_of(grid, outcomes)]
    texts = {"results.csv": csv_text([_header_of(grid, outcomes), *rows])}
    if failures := [[*cell.axes.values(), one.cause] for cell, one in outcomes.items() if isinstance(one, Failure)]:
        texts["failures.csv"] = csv_text([[*map(_column_of, grid.axes), "cause"], *failures])
    outputs.write(texts, outdated=["failures.csv"])
