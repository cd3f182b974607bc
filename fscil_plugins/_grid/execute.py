"""Runs the cells of a grid that aren't done yet, and reports on all of them."""

import sys
from collections.abc import Sequence
from pathlib import Path

import attrs
from loguru import logger

from .._benchmark.shared_work import SharedWork
from .._common.environment import shows_tracebacks
from .._common.errors import FscilError
from .._common.progress import progress
from .._results.report import summary_text, write_report
from .._results.result import Result
from .cells import Cell, make_cells, make_tasks, point_text
from .folder import (
    changes_since,
    check_folder_is_writable,
    discard_outdated,
    holding,
    read_progress,
    record_fresh_token,
    unfinished_fresh_token,
    write_cell,
    write_manifest,
    write_outcomes,
)
from .grid_file import Grid
from .on_ray import check_ray_is_installed, run_on_ray
from .tasks import Failure, run_locally


@attrs.frozen
class GridSummary:
    """How a grid ended: its main tables for the terminal, and the number of cells that failed."""

    text: str
    failures: int


def run_grid(grid: Grid, folder: Path, executor: str, address: str | None) -> GridSummary:
    """Run a grid into a folder. `executor` is "local" or "ray", and `address` is that of an existing Ray cluster."""
    _check_executor(executor, address)
    check_folder_is_writable(folder)
    with SharedWork() as shared:
        cells = make_cells(grid, shared, on_cluster=address is not None)
        with holding(folder):
            return _run_and_report(grid, cells, folder, executor, address, shared.fresh_token)


def _run_and_report(
    grid: Grid, cells: Sequence[Cell], folder: Path, executor: str, address: str | None, fresh_token: str
) -> GridSummary:
    progress_so_far = read_progress(folder, cells)
    outcomes: dict[Cell, Result | Failure] = dict(progress_so_far.finished)
    pending = [cell for cell in cells if cell not in outcomes]
    logger.info("{} cells: {} done, {} to run", len(cells), len(outcomes), len(pending))
    for explanation in progress_so_far.explanations():
        logger.info("{}", explanation)

    to_run = pending
    if any(cell.job.settings.fresh for cell in pending):
        record_fresh_token(folder, fresh_token)
    elif earlier_token := unfinished_fresh_token(folder):
        # The cells that are left mustn't use the cached work which the finished ones have ignored.
        fresh_token = earlier_token
        to_run = [cell.made_fresh(fresh_token) for cell in pending]
    if pending:
        discard_outdated(folder, pending)
    write_manifest(folder, grid, cells)
    outcomes.update(zip(pending, _run_cells(to_run, folder, executor, address, fresh_token), strict=True))

    write_outcomes(folder, grid, {cell: outcomes[cell] for cell in cells})
    failures = sum(isinstance(outcome, Failure) for outcome in outcomes.values())
    if failures == 0:
        record_fresh_token(folder, None)
    if failures == len(cells):
        return GridSummary("No cell succeeded.", failures)
    return GridSummary(summary_text(write_report(folder)), failures)


def _check_executor(executor: str, address: str | None) -> None:
    if executor not in ("local", "ray") or (address and executor != "ray"):
        raise FscilError("--executor is local or ray, and --address goes with ray.")
    if executor == "ray":
        check_ray_is_installed()


def _run_cells(
    cells: Sequence[Cell], folder: Path, executor: str, address: str | None, fresh_token: str
) -> list[Result | Failure]:
    """Run some cells. Each result is written as soon as it exists, so that a killed grid can resume."""
    if not cells:
        return []
    tasks = make_tasks(cells)
    ended_tasks = run_on_ray(tasks, address, fresh_token) if executor == "ray" else run_locally(tasks)
    outcomes = {}
    with progress("Cells", len(cells)) as advance:
        for task, task_outcomes in ended_tasks:
            for cell, outcome in zip(task, task_outcomes, strict=True):
                outcomes[cell] = outcome
                _record(folder, cell, outcome)
            advance(len(task))
    return [outcomes[cell] for cell in cells]


def _record(folder: Path, cell: Cell, outcome: Result | Failure) -> None:
    name = point_text(cell.axes)
    if isinstance(outcome, Failure):
        logger.error("{} failed: {}", name, outcome.cause)
        if shows_tracebacks():
            print(outcome.traceback, file=sys.stderr)
        return
    write_cell(folder, cell, outcome)
    if changes := changes_since(outcome, cell):  # A cell reads the code and the data later than its preparation did.
        logger.warning("Since the grid started, {}. So {} will run again next time.", " and ".join(changes), name)
