"""Turns a grid into checked cells, and groups them into tasks so that shared work is done once."""

import functools
import json
from collections.abc import Sequence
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
from .._common.settings import Role, Settings
from .._plugins.selection import alias_of
from .grid_file import Grid, Point


@attrs.frozen(eq=False)
class Cell:
    """One run of a grid, with one seed.

    Attributes:
        axes: its value on each axis. It has None on the axis of an option whose alias isn't among its plugins.
        job: the run, ready to start.
        config: the `config` that its result will have. On a cluster, "auto" stands for the device and the precision.
    """

    axes: Point
    job: Job
    config: dict[str, Any]

    @functools.cached_property
    def key(self) -> str:
        """A digest of all that its result depends on: the plugins' fingerprints, the data's content and the device."""
        tuning = self.job.tuned.for_run() if self.job.tuned else None
        return digest_of(self.config, self.split.digest, tuning)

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
        return f"{'trials' if self.job.is_trial else 'cells'}/{self.key}.json"

    @property
    def features_key(self) -> str:
        """A key that is equal for cells whose classifiers get the same features in the same sessions."""
        settings = self.job.settings
        branches = [[member.learning_key for member in branch.members] for branch in self.job.branches]
        data = [settings.as_json(Role.DATA), self.config["dataset_options"], self.job.data_digest]
        return digest_of(data, settings.as_json(Role.COMPUTATION), settings.fresh, self.seed, branches)


# Cells that run together in one process, since they share fitted classifiers.
Task = list[Cell]


def point_text(point: Point) -> str:
    """Return a cell's name for messages."""
    values = [f"{axis}={value}" for axis, value in point.items() if value is not None]
    return ", ".join(values) or "the only cell"


def make_cells(grid: Grid, shared: SharedWork, *, on_cluster: bool) -> list[Cell]:
    """Prepare every cell, so that a mistake in the last one stops the grid before the first one runs.

    Points that differ only in options which don't apply to them give one cell.
    """
    cells: dict[str, Cell] = {}
    for point in grid.points():
        try:
            axes, settings = _without_inapplicable_options(point, grid.settings_at(point), shared)
            identity = json.dumps(axes, default=str)
            if identity not in cells:
                cells[identity] = make_cell(axes, prepare(settings, shared), on_cluster=on_cluster)
        except FscilError as error:
            raise FscilError(f"In the cell {point_text(point)}: {error}") from error
    if not cells:
        raise FscilError("The exclusions leave no cell.")
    _check_options_are_used(grid, list(cells.values()))
    return list(cells.values())


def _without_inapplicable_options(point: Point, settings: Settings, shared: SharedWork) -> tuple[Point, Settings]:
    options = applicable_options(settings, shared.selection(settings, on_images=has_images(settings.dataset)))
    axes = {axis: None if is_option(axis) and axis not in options else value for axis, value in point.items()}
    return axes, attrs.evolve(settings, set=options)


def make_cell(axes: Point, job: Job, *, on_cluster: bool) -> Cell:
    config = job.as_json()
    if on_cluster:  # Only its nodes know what auto means there.
        config |= job.settings.as_json(Role.COMPUTATION)
    return Cell(axes, job, config)


def _check_options_are_used(grid: Grid, cells: Sequence[Cell]) -> None:
    aliases = {member.alias for cell in cells for member in cell.job.composition.members}
    aliases |= {cell.job.installed.alias for cell in cells if cell.job.installed}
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
