"""A grid's cells, checked, and grouped into tasks so that shared work is done once."""

import functools
import hashlib
import json
from collections.abc import Sequence
from typing import Any

import attrs

import fscil_registry as registry

from .._data.protocol import Plan
from .._data.source import Source
from .._errors import FscilError
from .._files import content_key
from .._job import Job, Preparer, composition_of, has_images
from .spec import Spec


@attrs.frozen(eq=False)
class Cell:
    """One run. An option's axis is None in a cell that lacks its alias. `key` changes with anything that the result
    depends on, the data's content included."""

    axes: dict[str, Any]
    job: Job
    key: str

    @property
    def seed(self) -> int:
        return self.job.settings.seeds[0]


def describe_point(axes: dict[str, Any]) -> str:
    return ", ".join(f"{axis}={value}" for axis, value in axes.items() if value is not None) or "the only cell"


def _content(source: Source, plan: Plan, hashed: dict[int, str]) -> str:
    if (features := source.data.features) is None:
        return content_key([source.pictures[row].digest for row in plan.labels], list(plan.labels.values()))
    if id(source) not in hashed:
        hashed[id(source)] = hashlib.sha256(features.numpy().tobytes()).hexdigest()
    return content_key(hashed[id(source)], list(plan.labels.values()), plan.classes)


def make_cells(spec: Spec, preparer: Preparer) -> list[Cell]:
    """Every cell is prepared, so that a mistake in the last stops the grid before the first runs."""
    cells: dict[str, Cell] = {}
    all_aliases: set[str] = set()
    content = functools.partial(_content, hashed={})
    for point in spec.points():
        try:
            settings = spec.settings(point)
            aliases = {m.alias for m in composition_of(settings, images=has_images(settings), strict=False).members}
            all_aliases |= aliases
            options = {key: value for key, value in settings.set.items() if key.rpartition(".")[0] in aliases}
            axes = {axis: value if "." not in axis or axis in options else None for axis, value in point.items()}
            if (identity := json.dumps(axes, default=str)) not in cells:
                job = preparer.prepare(attrs.evolve(settings, set=options))
                plan = job.plans[settings.seeds[0]]
                # On a cluster, auto may mean another device than it does here.
                asked = {"device": settings.device, "precision": settings.precision}
                cells[identity] = Cell(
                    axes, job, content_key(job.describe() | asked, plan.key, content(job.source, plan))
                )
        except FscilError as error:
            raise FscilError(f"In the cell {describe_point(point)}: {error}") from error
    if not cells:
        raise FscilError("The exclusions leave no cell.")
    for key in [*spec.run["set"], *(axis for axis in spec.axes if "." in axis)]:
        if (alias := key.rpartition(".")[0]) not in all_aliases:
            raise FscilError(f"'{key}' is for '{alias}', which is in no cell. {registry.suggest(alias, all_aliases)}")
    return list(cells.values())


def features_key(cell: Cell) -> str:
    """Equal for cells whose classifiers get the same features in the same sessions."""
    job = cell.job
    parts = [[m.key for m in part.members] for part in job.composition.parts]
    return content_key(job.data_settings, cell.seed, job.settings.device, job.settings.precision, parts)


def make_tasks(cells: Sequence[Cell]) -> list[list[Cell]]:
    """Cells that share a fitted classifier, directly or through others, run together. Trained backbones and features
    are shared between tasks through the cache."""
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(range(len(cells)))
    first_user: dict[tuple[str, str], int] = {}
    for index, cell in enumerate(cells):
        context = features_key(cell)
        for member in cell.job.composition.classifiers:
            groups.merge(first_user.setdefault((context, member.key), index), index)
    return [[cells[index] for index in group] for group in sorted(map(sorted, groups.subsets()))]
