"""The folder in which a grid keeps its results, and from which it resumes."""

import collections
import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
from filelock import FileLock, Timeout
from loguru import logger

from .._common.errors import FscilError
from .._common.files import check_writable, write_text
from .._common.outputs import Outputs
from .._common.settings import Role, settings_with
from .._results.folders import report_files
from .._results.manifest import MANIFEST, failure_file, read_manifest
from .._results.provenance import changes_between
from .._results.result import RESULT_FILE, RESULT_FORMAT, Result, read_result
from .cells import Cell
from .grid_file import Grid, Point
from .plan import Plan

# While a grid under `--fresh` has cells left, this file holds its token.
_UNFINISHED_FRESH = ".fscil-fresh"

_SECONDS_TO_WAIT_IN_SILENCE = 0.2


@attrs.frozen
class Progress:
    """How far a grid's folder is.

    Attributes:
        finished: the results that still hold.
        reasons: for each cell that had a result and must run again, why that is.
    """

    finished: dict[Cell, Result] = attrs.field(factory=dict)
    reasons: dict[Cell, str] = attrs.field(factory=dict)

    def explanations(self, noun: str = "cell") -> list[str]:
        """Return one sentence for each reason."""
        sentences = []
        for reason, count in collections.Counter(self.reasons.values()).items():
            subject = f"1 {noun} runs" if count == 1 else f"{count} {noun}s run"
            sentences.append(f"{subject} again: {reason}.")
        return sentences


@contextlib.contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Keep other grids and shards out of a folder during the block, since each replaces its list of cells."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".fscil-lock")
    try:
        lock.acquire(timeout=_SECONDS_TO_WAIT_IN_SILENCE)
    except Timeout:
        logger.info("Waiting for another grid that is running in {}", folder)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def unfinished_fresh_token(folder: Path) -> str | None:
    """Return the token of a grid under `--fresh` that was stopped in this folder, if there is one."""
    file = folder / _UNFINISHED_FRESH
    return file.read_text() if file.is_file() else None


def record_fresh_token(folder: Path, token: str | None) -> None:
    if token:
        write_text(folder / _UNFINISHED_FRESH, token)
    else:
        (folder / _UNFINISHED_FRESH).unlink(missing_ok=True)


def read_progress(folder: Path, cells: Sequence[Cell], earlier_files: Mapping[str, str]) -> Progress:
    """Find the cells or trials that are finished. `earlier_files` is what `files_of_earlier_grid` returned."""
    progress = Progress()
    for cell in cells:
        has_own_file = (folder / cell.file).exists()
        file = cell.file if has_own_file else earlier_files.get(_identity(cell.axes))
        if file is None or not (folder / file).exists():
            continue
        try:
            result = read_result(folder / file)
            changes = changes_since(result, cell)
        except (FscilError, KeyError, TypeError):
            progress.reasons[cell] = "the result is damaged"
            continue
        if cell.job.settings.fresh:
            progress.reasons[cell] = "fresh results are asked for"
        elif changes or not has_own_file:
            progress.reasons[cell] = " and ".join(changes or _changes(result, cell)) or _other_reason(cell)
        else:
            progress.finished[cell] = result
    return progress


def _other_reason(cell: Cell) -> str:
    if cell.tuned:
        return "the trials or the split have changed"
    return "the split or the preprocessing has changed"


def changes_since(result: Result, cell: Cell) -> list[str]:
    """Say how a cell differs from what made a result, if it computes anything else."""
    if result["config"]["key"] == cell.job.key and not result["config"]["edited_files"]:
        return []
    return _changes(result, cell) or [_other_reason(cell)]


def _changes(result: Result, cell: Cell) -> list[str]:
    is_unknown = [name for name in settings_with(Role.COMPUTATION) if cell.config[name] == "auto"]
    return changes_between(result["config"], cell.config | {name: result["config"][name] for name in is_unknown})


def files_of_earlier_grid(folder: Path) -> dict[str, str]:
    """Return the result files of the grid that last ran in this folder, by the axes of its cells and trials."""
    try:
        manifest = read_manifest(folder / MANIFEST)
        return {_identity(cell["axes"]): cell["file"] for cell in [*manifest["cells"], *manifest["trials"]]}
    except (FscilError, FileNotFoundError, KeyError, TypeError):
        return {}


def _identity(axes: Point) -> str:
    return json.dumps(axes, default=str, sort_keys=True)


def discard_outdated(outputs: Outputs, pending: Iterable[Cell]) -> None:
    """Delete what the pending cells will replace, so that a kill or a failure can't leave old figures as new ones."""
    outputs.write({}, outdated=["results.csv", *report_files(outputs.folder)])
    for cell in pending:
        (outputs.folder / cell.file).unlink(missing_ok=True)
        failure_file(outputs.folder / cell.file).unlink(missing_ok=True)


def discard_earlier(folder: Path, cells: Iterable[Cell], earlier_files: Mapping[str, str]) -> None:
    """Delete the results that an earlier grid had for these cells, whichever options it chose."""
    own_files = {f"cells/{path.name}": path for path in (folder / "cells").glob("*.json")}
    for cell in cells:
        for file in (cell.file, earlier_files.get(_identity(cell.axes))):
            if file in own_files:
                own_files[file].unlink(missing_ok=True)


def check_folder(outputs: Outputs, grid: Grid, records: Iterable[str] = ()) -> None:
    """Refuse a folder in which a run or any file of the user's is in the way."""
    folder = outputs.folder
    if (folder / RESULT_FILE).exists():
        raise FscilError(f"{folder} holds the result of a run. Give the grid a folder of its own.")
    check_writable(folder / "cells/cell.json")
    reports = report_files(folder, tunes=bool(grid.tune.options))
    outputs.check([MANIFEST, "results.csv", "failures.csv", *records, *reports])


def check_is_same_grid(outputs: Outputs, grid: Grid, cells: Sequence[Cell]) -> None:
    """Refuse the folder of another grid. One that has this title, or any of these cells, is an earlier version."""
    folder = outputs.folder
    try:
        earlier = read_manifest(folder / MANIFEST)
    except (FscilError, FileNotFoundError):
        return
    earlier_files = files_of_earlier_grid(folder)
    # A grid without a title gets its folder's name, which says nothing.
    is_alike = grid.title != folder.resolve().name or any(_identity(cell.axes) in earlier_files for cell in cells)
    shared_files = {cell.file for cell in cells}.intersection(earlier_files.values())
    if (earlier["title"] == grid.title and is_alike) or shared_files:
        return
    if not outputs.force:
        raise FscilError(f"{folder} holds another grid, '{earlier['title']}'. Choose another folder, or use --force.")
    (folder / MANIFEST).unlink()  # Its cells stay, and none is taken for an earlier version of this grid's.


def manifest_of(plan: Plan, own_cells: Mapping[Cell, Cell], folder: Path) -> dict[str, Any]:
    """List the cells, so that reports know which of the folder's results belong to the grid as it is now.

    `own_cells` has those of the plan's cells that this job runs, each as far as its options are chosen. Only another
    shard knows the file of any other cell, which depends on its hardware and its trials. So its entry stays.
    """
    try:
        listed = {
            (_identity(one["axes"]), one.get("work")): one["file"] for one in read_manifest(folder / MANIFEST)["cells"]
        }
    except (FscilError, FileNotFoundError, KeyError, TypeError):
        listed = {}
    entries = []
    for cell in plan.cells:
        work = plan.work_of(cell)
        file = own_cells[cell].file if cell in own_cells else listed.get((_identity(cell.axes), work), cell.file)
        entries.append({"axes": cell.axes, "data": cell.data_name, "work": work, "file": file})
    return {
        "format": RESULT_FORMAT,
        "title": plan.grid.title,
        "published": plan.grid.published,
        **attrs.asdict(plan.style),
        "cells": entries,
        "trials": [{"axes": trial.axes, "file": trial.file} for trial in plan.trials],
    }


def write_failure(folder: Path, cell: Cell, cause: str) -> None:
    write_text(failure_file(folder / cell.file), cause)


def write_cell(folder: Path, cell: Cell, result: Result) -> None:
    write_text(folder / cell.file, json.dumps(result))
