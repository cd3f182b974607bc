"""Writes a grid's `results.csv` and `failures.csv`, which have a row for each cell."""

from collections.abc import Mapping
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


def write_outcomes(outputs: Outputs, grid: Grid, outcomes: Mapping[Cell, Result | Failure]) -> list[dict[str, Any]]:
    """Write `results.csv`, and `failures.csv` if any cell failed. Return the rows of the first, by column."""
    axes = list(map(_column_of, grid.axes))
    header = [*axes, *directions_of(*(cell.config for cell in outcomes)), *grid.tune.options]
    if "validate" not in header and any(cell.job.settings.validate for cell in outcomes):
        header.append("validate")
    records = []
    failure_rows = []
    for cell, outcome in outcomes.items():
        if isinstance(outcome, Failure):
            failure_rows.append([*cell.axes.values(), cell.job.with_typed_paths(outcome.cause)])
            continue
        (run,) = outcome["runs"]
        values = {name: round(value, 4) for name, value in run["final"].items()}
        values |= run.get("tuned", {}) | {"validate": cell.job.settings.validate}
        values |= {_column_of(axis): value for axis, value in cell.axes.items()}
        records.append({column: values.get(column) for column in header})
    texts = {"results.csv": csv_text([header, *([record[column] for column in header] for record in records)])}
    if failure_rows:
        texts["failures.csv"] = csv_text([[*axes, "cause"], *failure_rows])
    outputs.write(texts, outdated=["failures.csv"])
    return records
