"""Turns a grid into checked cells, and groups them into tasks so that shared work is done once."""

import collections
import contextlib
import functools
import json
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import attrs

import fscil_registry as registry

from .._benchmark.config_file import is_option
from .._benchmark.datasets import has_images
from .._benchmark.job import Job, applicable_options, prepare
from .._benchmark.shared_work import SharedWork
from .._benchmark.split import Split
from .._common.digests import digest_of
from .._common.errors import FscilError
from .._common.settings import DATASETS, Role, settings_with
from .._plugins.selection import alias_of
from .._results.renaming import renamed
from .._results.result import Result
from .executor import Executor
from .extra_tables import check_number_of_trials
from .grid_file import Grid, Point
from .tuned import Tuned

_AXES_THAT_CHOOSE_PLUGINS = (*settings_with(Role.PLUGINS), "metrics", *DATASETS, "protocol")


@attrs.frozen(eq=False)
class Cell:
    """One run of a grid, with one seed.

    Attributes:
        axes: its value on each axis. It has None on the axis of an option whose alias isn't among its plugins.
        job: the run, ready to start.
        on_cluster: whether it runs on a cluster, of which only the nodes know what "auto" means.
        data_name: what the grid calls its data, if it names that.
        tuned: how the grid chose its options, if it did.
        is_trial: whether it is one of the validation runs by which a grid chooses. Observers don't see those.
        twin: the number of earlier cells that differ from it only in names, and so have its key.
    """

    axes: Point
    job: Job
    on_cluster: bool
    data_name: str = ""
    tuned: Tuned | None = None
    is_trial: bool = False
    twin: int = 0

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        """The `config` that its result will have, but for a cluster's "auto"."""
        config: dict[str, Any] = self.job.as_json() | {"edited_files": []}
        if self.on_cluster:
            config |= self.job.settings.as_json(Role.COMPUTATION)
        if self.tuned:
            config["tune"] = {"by": self.tuned.by, "options": self.tuned.options}
            if self.tuned.held_out:
                config["tune"]["held_out"] = self.tuned.held_out
        return config

    @functools.cached_property
    def key(self) -> str:
        """A digest of all that its result depends on. No alias and no path is part of it."""
        tuned = self.tuned
        tuning = [tuned.by, tuned.held_out, [trial["score"] for trial in tuned.trials]] if tuned else None
        return digest_of(self.job.key, self.config["device"], self.config["precision"], tuning)

    def finished(self, result: Result) -> Result:
        """Return a result of its key with its own names, and with what the grid knows beyond the run."""
        result = renamed(result, self.config)
        runs = result["runs"]
        notes = result["notes"]
        if self.tuned:
            runs = [run | self.tuned.for_run() for run in runs]
            notes = list(dict.fromkeys(notes + self.tuned.notes))
        if self.is_trial:  # A grid may keep thousands, and reads only their final figures.
            runs = [{key: run[key] for key in ("seed", "split", "final")} for run in runs]
        return Result(result, runs=runs, notes=notes)

    def made_fresh(self, token: str) -> "Cell":
        """Return the cell as it would be under `--fresh`, with this token."""
        settings = attrs.evolve(self.job.settings, fresh=True)
        return attrs.evolve(self, job=attrs.evolve(self.job, settings=settings, fresh_token=token))

    @property
    def seed(self) -> int:
        return self.job.settings.seeds[0]

    @property
    def split(self) -> Split:
        return self.job.splits[self.seed]

    @property
    def file(self) -> str:
        """The path of its result, inside the grid's folder."""
        name = f"{self.key}-{self.twin}" if self.twin else self.key
        return f"{'trials' if self.is_trial else 'cells'}/{name}.json"

    @property
    def features_key(self) -> str:
        """A key that is equal for cells whose classifiers get the same features in the same sessions."""
        job = self.job
        branches = [[branch.recipe, [member.learning_key for member in branch.members]] for branch in job.branches]
        return digest_of(job.data_key, job.settings.as_json(Role.COMPUTATION), job.settings.fresh, branches)


# Cells that run one after the other in one process, since they share fitted classifiers.
Task = list[Cell]


def point_text(point: Point) -> str:
    """Return a cell's name for messages."""
    values = [f"{axis}={value}" for axis, value in point.items() if value is not None]
    return ", ".join(values) or "the only cell"


def make_cells(grid: Grid, shared: SharedWork, executor: Executor) -> list[Cell]:
    """Prepare every cell, so that a mistake in the last one stops the grid before the first one runs.

    Points that differ only in options which don't apply to them give one cell.
    """
    points: dict[str, Point] = {}
    trials = 0
    for point in grid.points():
        with _in_the_cell(point):
            applicable = _applicable_keys(grid, point, shared)
        identity = json.dumps(_applicable_axes(point, applicable), default=str)
        if identity not in points and (lists := grid.tune.lists_for(applicable)):
            trials += math.prod(map(len, lists.values()))
        points.setdefault(identity, point)
    if not points:
        raise FscilError("The exclusions leave no cell.")
    check_number_of_trials(trials)

    cells = []
    for point in points.values():
        with _in_the_cell(point):
            applicable = _applicable_keys(grid, point, shared)
            settings = grid.settings_at(point)
            settings = attrs.evolve(settings, set={key: settings.set[key] for key in applicable})
            job = prepare(executor.placed(settings), shared)
            cells.append(Cell(_applicable_axes(point, applicable), job, executor.is_cluster, grid.data_name_at(point)))
    _check_options_are_used(grid, cells)
    return cells


@contextlib.contextmanager
def _in_the_cell(point: Point) -> Iterator[None]:
    try:
        yield
    except FscilError as error:
        raise FscilError(f"In the cell {point_text(point)}: {error}") from error


class Twins:
    """Numbers the cells that have one key, so that each gets a file of its own."""

    def __init__(self) -> None:
        self._seen: collections.Counter[str] = collections.Counter()

    def numbered(self, cell: Cell) -> Cell:
        twin = self._seen[cell.file]
        self._seen[cell.file] += 1
        return attrs.evolve(cell, twin=twin) if twin else cell


def _applicable_keys(grid: Grid, point: Point, shared: SharedWork) -> list[str]:
    """Return the `ALIAS.OPTION` of each of the grid's options that is for a point's plugins or data set."""

    def find() -> list[str]:
        settings = grid.settings_at(point)
        return list(applicable_options(settings, shared.selection(settings, on_images=has_images(settings.dataset))))

    return shared.once(("applicable", repr([point.get(axis) for axis in _AXES_THAT_CHOOSE_PLUGINS])), find)


def _applicable_axes(point: Point, applicable: Collection[str]) -> Point:
    return {axis: None if is_option(axis) and axis not in applicable else value for axis, value in point.items()}


def _check_options_are_used(grid: Grid, cells: Sequence[Cell]) -> None:
    aliases = {member.alias for cell in cells for member in cell.job.members}
    of_data = [key for name in {cell.data_name for cell in cells} - {""} for key in grid.datasets[name]["set"]]
    for key in [*grid.option_keys, *of_data]:
        alias = alias_of(key)
        if alias not in aliases:
            raise FscilError(f"'{key}' is for '{alias}', which is in no cell. {registry.suggest(alias, aliases)}")


def make_tasks(cells: Sequence[Cell]) -> list[Task]:
    """Put cells that share a fitted classifier, directly or through other cells, into one task.

    Trained backbones and features needn't be in one task to be shared, since they go through the cache.
    """
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(range(len(cells)))
    first_cell_with: dict[tuple[str, str], int] = {}
    for index, cell in enumerate(cells):
        features_key = cell.features_key
        for classifier in cell.job.composition.classifiers:
            first = first_cell_with.setdefault((features_key, classifier.learning_key), index)
            groups.merge(first, index)
    in_grid_order = sorted(sorted(group) for group in groups.subsets())
    return [[cells[index] for index in group] for group in in_grid_order]
