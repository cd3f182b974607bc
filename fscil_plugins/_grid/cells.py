"""Turns a grid into checked cells, and groups them into tasks so that shared work is done once."""

import json
from collections.abc import Sequence

import attrs

import fscil_registry as registry

from .._benchmark.config_file import is_option
from .._benchmark.datasets import has_images
from .._benchmark.job import Job, SharedWork, prepare, selection_of
from .._benchmark.split import Split
from .._common.digests import digest_of
from .._common.errors import FscilError
from .._common.settings import Role, Settings
from .._data.items import content_digest
from .._plugins.selection import alias_of
from .grid_file import Grid, Point


@attrs.frozen(eq=False)
class Cell:
    """One run of a grid, with one seed.

    Attributes:
        axes: its value on each axis. It has None on the axis of an option whose alias isn't among its plugins.
        job: the run, ready to start.
        key: a digest of all that its result depends on, the data's content included.
    """

    axes: Point
    job: Job
    key: str

    @property
    def seed(self) -> int:
        return self.job.settings.seeds[0]

    @property
    def split(self) -> Split:
        return self.job.splits[self.seed]

    @property
    def file(self) -> str:
        """The path of its result, inside the grid's folder."""
        return f"cells/{self.key}.json"

    @property
    def features_key(self) -> str:
        """A key that is equal for cells whose classifiers get the same features in the same sessions."""
        settings = self.job.settings
        branches = [[member.learning_key for member in branch.members] for branch in self.job.branches]
        return digest_of(settings.as_json(Role.DATA), settings.as_json(Role.COMPUTATION), self.seed, branches)


# Cells that run together in one process, since they share fitted classifiers.
Task = list[Cell]


def point_text(point: Point) -> str:
    """Return a cell's name for messages."""
    values = [f"{axis}={value}" for axis, value in point.items() if value is not None]
    return ", ".join(values) or "the only cell"


def make_cells(grid: Grid) -> list[Cell]:
    """Prepare every cell, so that a mistake in the last one stops the grid before the first one runs."""
    maker = _CellMaker()
    for point in grid.points():
        try:
            maker.add(point, grid.settings_at(point))
        except FscilError as error:
            raise FscilError(f"In the cell {point_text(point)}: {error}") from error
    cells = list(maker.cells.values())
    if not cells:
        raise FscilError("The exclusions leave no cell.")
    _check_options_are_used(grid, cells)
    return cells


class _CellMaker:
    """Makes the cells of one grid. Points that differ only in options which don't apply to them give one cell."""

    def __init__(self) -> None:
        self.cells: dict[str, Cell] = {}
        self._shared = SharedWork()
        self._content_digests: dict[int, str] = {}  # By the identity of a split, which `_shared` keeps alive.

    def add(self, point: Point, settings: Settings) -> None:
        options = selection_of(settings, on_images=has_images(settings.dataset)).applicable(settings.set)
        axes = {axis: None if is_option(axis) and axis not in options else value for axis, value in point.items()}
        identity = json.dumps(axes, default=str)
        if identity not in self.cells:
            job = prepare(attrs.evolve(settings, set=options), self._shared)
            self.cells[identity] = Cell(axes, job, self._key_of(job))

    def _key_of(self, job: Job) -> str:
        (split,) = job.splits.values()
        if id(split) not in self._content_digests:
            self._content_digests[id(split)] = content_digest(job.data, split.labels, split.classes)
        # The key has the device and the precision as they were asked for, since auto may mean others on a cluster.
        config = job.as_json() | job.settings.as_json(Role.COMPUTATION)
        return digest_of(config, split.digest, self._content_digests[id(split)])


def _check_options_are_used(grid: Grid, cells: Sequence[Cell]) -> None:
    aliases = {member.alias for cell in cells for member in cell.job.composition.members}
    for key in grid.option_keys:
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
