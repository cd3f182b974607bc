"""Runs the cells of a grid that aren't done yet, and reports on all of them."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
from loguru import logger

from .._benchmark.shared_work import SharedWork
from .._common.environment import shows_tracebacks
from .._common.errors import FscilError
from .._common.progress import progress
from .._plugins.selection import GivenClasses
from .._results.report import summary_text, write_report
from .._results.result import Result
from .cells import Cell, make_tasks, point_text
from .folder import (
    changes_since,
    check_folder_is_writable,
    discard_earlier,
    discard_outdated,
    files_of_earlier_grid,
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
from .plan import Plan, make_plan
from .tasks import Failure, run_locally

Outcomes = dict[Cell, Result | Failure]


@attrs.frozen
class GridSummary:
    """How a grid ended.

    Attributes:
        text: its main tables, for the terminal.
        rows: the rows of `results.csv`, by column.
        causes: why each of the failed cells failed.
    """

    text: str
    rows: list[dict[str, Any]]
    causes: list[str]

    @property
    def failures(self) -> int:
        return len(self.causes)


def run_grid(
    grid: Grid, folder: Path, executor: str, address: str | None, given_classes: GivenClasses | None = None
) -> GridSummary:
    """Run a grid into a folder. `executor` is "local" or "ray", and `address` is that of an existing Ray cluster."""
    _check_executor(executor, address)
    check_folder_is_writable(folder)
    with SharedWork(given_classes=given_classes) as shared:
        plan = make_plan(grid, shared, on_cluster=address is not None)
        with holding(folder):
            return _GridRun(plan, folder, executor, address, shared).run_and_report()


class _GridRun:
    """One execution of a plan in a folder that it holds: first the trials, then the cells, and then the report."""

    def __init__(self, plan: Plan, folder: Path, executor: str, address: str | None, shared: SharedWork) -> None:
        self._plan = plan
        self._folder = folder
        self._executor = executor
        self._address = address
        self._given_classes = shared.given_classes
        self._earlier_files = files_of_earlier_grid(folder)
        self._is_fresh = any(cell.job.settings.fresh for cell in plan.cells)
        # What a stopped grid under `--fresh` has left mustn't use the cached work which its finished cells ignored.
        self._resumed_token = None if self._is_fresh else unfinished_fresh_token(folder)
        self._fresh_token = self._resumed_token or shared.fresh_token

    def run_and_report(self) -> GridSummary:
        if self._is_fresh:
            record_fresh_token(self._folder, self._fresh_token)
        cells, outcomes = self._choose_options()
        outcomes |= self._finish([cell for cell in cells if cell not in outcomes], "cell", listed_cells=cells)

        rows = write_outcomes(self._folder, self._plan.grid, {cell: outcomes[cell] for cell in cells})
        causes = [outcome.cause for outcome in outcomes.values() if isinstance(outcome, Failure)]
        if not causes:
            record_fresh_token(self._folder, None)
        text = summary_text(write_report(self._folder)) if rows else "No cell succeeded."
        return GridSummary(text, rows, causes)

    def _choose_options(self) -> tuple[list[Cell], Outcomes]:
        """Run the trials. Return all cells with their chosen options, and the failures of those that have no winner."""
        plan = self._plan
        if not plan.searches:
            return plan.cells, {}
        if self._is_fresh:
            discard_earlier(self._folder, plan.cells, self._earlier_files)
        trial_outcomes = self._finish(plan.trials, "trial", listed_cells=plan.cells)
        cells = []
        failures: Outcomes = {}
        for cell in plan.cells:
            winner = plan.searches[cell].winner(trial_outcomes) if cell in plan.searches else cell
            if isinstance(winner, Failure):
                failures[cell] = winner
                self._record(cell, winner)
            cells.append(cell if isinstance(winner, Failure) else winner)
        if failures:
            discard_outdated(self._folder, failures)
        return cells, failures

    def _finish(self, cells: Sequence[Cell], noun: str, *, listed_cells: Sequence[Cell]) -> Outcomes:
        """Run those cells or trials that aren't done, and return the outcomes of all.

        `listed_cells` are the grid's cells as far as they are known, for a report that is made after a kill.
        """
        so_far = read_progress(self._folder, cells, self._earlier_files)
        pending = [cell for cell in cells if cell not in so_far.finished]
        logger.info("{} {}s: {} done, {} to run", len(cells), noun, len(so_far.finished), len(pending))
        for explanation in so_far.explanations(noun):
            logger.info("{}", explanation)
        if pending:
            discard_outdated(self._folder, pending)
        write_manifest(self._folder, self._plan.grid, listed_cells, self._plan.trials, self._plan.baseline)
        return {**so_far.finished, **self._run(pending, noun)}

    def _run(self, cells: Sequence[Cell], noun: str) -> Outcomes:
        """Run some cells. Each result is written as soon as it exists, so that a killed grid can resume."""
        if not cells:
            return {}
        to_run = [cell.made_fresh(self._resumed_token) for cell in cells] if self._resumed_token else cells
        tasks = make_tasks(to_run)
        if self._executor == "ray":
            ended_tasks = run_on_ray(tasks, self._address, self._fresh_token, self._given_classes)
        else:
            ended_tasks = run_locally(tasks)
        outcomes = {}
        with progress(f"{noun.capitalize()}s", len(cells)) as advance:
            for task, task_outcomes in ended_tasks:
                for cell, outcome in zip(task, task_outcomes, strict=True):
                    outcomes[cell] = outcome
                    self._record(cell, outcome)
                advance(len(task))
        return {cell: outcomes[ran] for cell, ran in zip(cells, to_run, strict=True)}

    def _record(self, cell: Cell, outcome: Result | Failure) -> None:
        name = f"The trial {point_text(cell.axes)}" if cell.job.is_trial else point_text(cell.axes)
        if isinstance(outcome, Failure):
            logger.error("{} failed: {}", name, outcome.cause)
            if shows_tracebacks():
                print(outcome.traceback, file=sys.stderr)
            return
        write_cell(self._folder, cell, outcome)
        if changes := changes_since(outcome, cell):  # A cell reads the code and the data later than its preparation.
            logger.warning("Since the grid started, {}. So {} will run again next time.", " and ".join(changes), name)


def _check_executor(executor: str, address: str | None) -> None:
    if executor not in ("local", "ray") or (address and executor != "ray"):
        raise FscilError("--executor is local or ray, and --address goes with ray.")
    if executor == "ray":
        check_ray_is_installed()
