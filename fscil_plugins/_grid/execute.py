"""Runs the cells of a grid that aren't done yet, and reports on all of them."""

import contextlib
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
from loguru import logger

from .._benchmark.made_with import GRID_FILE, TABLES_FROM_PYTHON, call_of, earlier_records, records_of
from .._benchmark.observing import Observing
from .._benchmark.shared_work import SharedWork
from .._common.conversion import as_json
from .._common.environment import shows_tracebacks
from .._common.errors import FscilError, WriteError
from .._common.outputs import Outputs
from .._common.progress import progress
from .._plugins.selection import GivenClasses
from .._results.collect import GridResults, collect
from .._results.folders import outputs_in
from .._results.manifest import MANIFEST, cause_of_failure
from .._results.report import summary_text, write_report
from .._results.result import Result, read_result
from .._results.tables.selection import Tables
from .cells import Cell, make_tasks, point_text
from .executor import Executor
from .folder import (
    changes_since,
    check_folder,
    check_is_same_grid,
    discard_earlier,
    discard_outdated,
    files_of_earlier_grid,
    holding,
    manifest_of,
    read_progress,
    record_fresh_token,
    unfinished_fresh_token,
    write_cell,
    write_failure,
)
from .grid_file import Grid
from .on_ray import run_on_ray
from .outcomes import rows_of, write_outcomes
from .plan import Plan, make_plan
from .shards import Shard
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
    grid: Grid,
    folder: Path,
    executor: Executor,
    given_classes: GivenClasses | None = None,
    *,
    shard: Shard | None = None,
    force: bool = False,
) -> GridSummary:
    """Run a grid, or one shard of it, into a folder."""
    outputs = outputs_in(folder, force)
    if not shard:  # This refuses early. A shard may look at the folder only while it holds it.
        check_folder(outputs, grid)
    with SharedWork(given_classes=given_classes) as shared:
        plan = make_plan(grid, shared, executor)
        if shard and any(cell.job.settings.fresh for cell in plan.cells):
            raise FscilError(
                "Each shard under --fresh would undo the others' work. Use a new --out and an empty cache."
            )
        with contextlib.nullcontext() if shard else holding(folder):
            grid_run = _GridRun(plan, shard, outputs, executor, shared)
            try:
                return grid_run.run_and_report()
            except WriteError as error:
                error.result = grid_run.text_so_far()
                raise


def _records_of(plan: Plan) -> dict[str, str]:
    """Return what the folder keeps of how the grid was made."""
    grid, first_job = plan.grid, plan.cells[0].job
    name = TABLES_FROM_PYTHON if grid.text.startswith("{") else GRID_FILE
    flags = {"options" if key == "set" else key: as_json(value) for key, value in grid.flags.items()}
    call = call_of("grid", {"file": Path(name).name, "out": "again", **first_job.with_typed_paths(flags)})
    members = {member.plugin_class: member for cell in plan.cells for member in cell.job.members}
    presets = {cell.job.settings.preset: cell.job.preset_texts for cell in plan.cells}
    return records_of(members.values(), presets.values(), call) | {name: grid.text}


class _GridRun:
    """One execution of a plan: first the trials, then the cells, and then the report.

    A whole grid holds its folder throughout. A shard holds it only while it reads or writes what all shards share.
    """

    def __init__(
        self, plan: Plan, shard: Shard | None, outputs: Outputs, executor: Executor, shared: SharedWork
    ) -> None:
        folder = outputs.folder
        self._whole_plan = plan
        self._plan = plan.part_for(shard)
        self._shard = shard
        self._outputs = outputs
        self._folder = folder
        self._records = _records_of(plan)
        with self._in_turn():
            check_folder(outputs, plan.grid, self._records)
            check_is_same_grid(outputs, plan.grid, [*plan.cells, *plan.trials])
            self._earlier_files = files_of_earlier_grid(folder)
            self._manifest = self._manifest_with(self._plan.cells)
        self._results: dict[str, Result] = {}  # By their files, whether or not these could be written.
        self._executor = executor
        self._announced: set[str] = set()
        self._given_classes = shared.given_classes
        self._is_fresh = any(cell.job.settings.fresh for cell in plan.cells)
        # What a stopped grid under `--fresh` has left mustn't use the cached work which its finished cells ignored.
        self._resumed_token = None if self._is_fresh else unfinished_fresh_token(folder)
        self._fresh_token = self._resumed_token or shared.fresh_token

    def _in_turn(self) -> contextlib.AbstractContextManager[None]:
        return holding(self._folder) if self._shard else contextlib.nullcontext()

    def _manifest_with(self, own_cells: Sequence[Cell]) -> dict[str, Any]:
        return manifest_of(self._whole_plan, dict(zip(self._plan.cells, own_cells, strict=True)), self._folder)

    def run_and_report(self) -> GridSummary:
        if self._is_fresh:
            record_fresh_token(self._folder, self._fresh_token)
        cells, outcomes = self._choose_options()
        outcomes |= self._finish([cell for cell in cells if cell not in outcomes], "cell", listed_cells=cells)
        outcomes = {cell: outcomes[cell] for cell in cells}
        causes = [outcome.cause for outcome in outcomes.values() if isinstance(outcome, Failure)]
        with self._in_turn():
            self._manifest = self._manifest_with(cells)
            text = self._report()
        return GridSummary(text, rows_of(self._plan.grid, outcomes), causes)

    def _report(self) -> str:
        """Report on all cells, unless other shards have some left."""
        files = {
            cell: entry["file"] for cell, entry in zip(self._whole_plan.cells, self._manifest["cells"], strict=True)
        }
        found = {file for file in files.values() if (self._folder / file).exists()}
        causes = {file: cause_of_failure(self._folder / file) for file in files.values() if file not in found}
        if left := list(causes.values()).count(None):
            return (
                f"Shard {self._shard} is done. Others have {left} of the cells left. The last to end writes the report."
            )
        results = {file: self._results.get(file) or read_result(self._folder / file) for file in found}
        outcomes = {cell: results.get(file) or Failure(str(causes[file]), "") for cell, file in files.items()}
        write_outcomes(self._outputs, self._plan.grid, outcomes)
        if not causes:
            record_fresh_token(self._folder, None)
        if not results:
            return "No cell succeeded."
        return summary_text(write_report(self._outputs, GridResults(self._folder, self._manifest, results)))

    def text_so_far(self) -> str | None:
        """Return the tables of the cells that have ended, for when their files can't be written."""
        ended = GridResults(self._folder, self._manifest, self._results)
        return summary_text(Tables.of(collect(self._folder, ended)), is_written=False) if ended.entries() else None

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
            cells.append(cell if isinstance(winner, Failure) else winner)
        if failures:
            with self._in_turn():
                discard_outdated(self._outputs, failures)
        for cell, failure in failures.items():
            self._record(cell, failure)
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
        finished = {cell: cell.finished(result) for cell, result in so_far.finished.items()}
        self._results |= {cell.file: result for cell, result in finished.items()}
        with self._in_turn():
            self._manifest = self._manifest_with(listed_cells)
            if pending:
                discard_outdated(self._outputs, pending)
            texts = {MANIFEST: json.dumps(self._manifest, default=str), **self._records}
            self._outputs.write(texts, outdated=earlier_records(self._outputs))
        for cell, result in finished.items():
            if result["config"] != so_far.finished[cell]["config"]:  # An alias or a path has been renamed.
                write_cell(self._folder, cell, result)
        return {**finished, **self._run(pending, noun)}

    def _run(self, cells: Sequence[Cell], noun: str) -> Outcomes:
        """Run some cells. Each result is written as soon as it exists, so that a killed grid can resume."""
        if not cells:
            return {}
        to_run = [cell.made_fresh(self._resumed_token) for cell in cells] if self._resumed_token else cells
        tasks = make_tasks(to_run)
        observing = {cell.job: Observing(cell.job) for cell in to_run if not cell.is_trial}
        if not self._executor.is_cluster:
            for hardware in dict.fromkeys(cell.job.hardware for cell in cells):
                hardware.announce()
        if self._executor.is_ray:
            ended = run_on_ray(tasks, self._executor.address, self._fresh_token, self._given_classes)
        else:
            ended = run_locally(tasks, observing)
        outcomes = {}
        with progress(f"{noun.capitalize()}s", len(cells)) as advance:
            for cell, outcome in ended:
                if self._executor.is_cluster and not isinstance(outcome, Failure):
                    self._announce_node(outcome)
                outcome = outcomes[cell] = outcome if isinstance(outcome, Failure) else cell.finished(outcome)
                self._record(cell, outcome)
                if cell.job in observing and not isinstance(outcome, Failure):
                    observing[cell.job].result(outcome)
                advance(1)
        return {cell: outcomes[ran] for cell, ran in zip(cells, to_run, strict=True)}

    def _announce_node(self, result: Result) -> None:
        """Only a cluster's nodes know their devices, so each is named when its first result arrives."""
        place = f"{result['environment']['device']}, in {result['config']['precision']}"
        if place not in self._announced:
            self._announced.add(place)
            logger.info("A node is computing on {}", place)

    def _record(self, cell: Cell, outcome: Result | Failure) -> None:
        name = f"The trial {point_text(cell.axes)}" if cell.is_trial else point_text(cell.axes)
        if isinstance(outcome, Failure):
            logger.error("{} failed: {}", name, outcome.cause)
            if shows_tracebacks():
                print(outcome.traceback, file=sys.stderr)
            write_failure(self._folder, cell, cell.job.with_typed_paths(outcome.cause))
            return
        self._results[cell.file] = outcome
        write_cell(self._folder, cell, outcome)
        if changes := changes_since(outcome, cell):  # A cell reads the code and the data later than its preparation.
            logger.warning("Since the grid started, {}. So {} will run again next time.", " and ".join(changes), name)
