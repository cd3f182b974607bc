"""Reads grid files. This imports no torch, so that a faulty or oversized grid is refused at once."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

import fscil_registry as registry

from .._benchmark.config_file import (
    PLUGIN_LISTS,
    flatten,
    is_option,
    read_run_table,
    read_toml,
    relative_to_folder,
    setting_or_option,
)
from .._common.conversion import as_json, as_path
from .._common.errors import FscilError
from .._common.files import read_text
from .._common.settings import SETTINGS, Settings, override
from .._results.published import check_published
from .._results.style import Style
from .extra_tables import Tune, read_datasets, read_report, read_tune

MAX_CELLS = 10_000

_TOP_LEVEL_KEYS = ("title", "run", "datasets", "axes", "exclude", "tune", "report", "published")

# Values as the user typed them, by axis. An axis has the name of a setting, the name `seed`, or `ALIAS.OPTION`.
ValuesByAxis = dict[str, list[Any]]

# One value for each axis.
Point = dict[str, Any]


@attrs.frozen
class Grid:
    """The content of a grid file.

    Attributes:
        title: the report's title.
        run: the settings that all cells share, with the plugins' options under "set".
        datasets: more such settings, for the cells whose `dataset` is one of these names.
        axes: the values of each axis.
        exclusions: rules that leave points out. A rule matches a point that has one of its values on each of its axes.
        tune: the options that each cell chooses on validation.
        style: how its report is to look. The baseline is as the user named it.
        published: published figures, by data set and then by method.
        folder: the folder that the file's paths start from.
        text: the file's text, or the tables as JSON if a program gave them.
        flags: the settings that override those.
        given: the data sets and the presets that a program has handed to it, by their names.
    """

    title: str
    run: dict[str, Any]
    datasets: dict[str, dict[str, Any]]
    axes: ValuesByAxis
    exclusions: list[ValuesByAxis]
    tune: Tune
    style: Style
    published: dict[str, Any]
    folder: Path
    text: str
    flags: Mapping[str, Any] = attrs.field(factory=dict)
    given: Mapping[str, object] = attrs.field(factory=dict)

    @property
    def option_keys(self) -> list[str]:
        """Every `ALIAS.OPTION` that the grid sets, for all cells, along an axis or by tuning."""
        return [*self.run["set"], *filter(is_option, self.axes), *self.tune.options]

    def points(self) -> Iterator[Point]:
        """Yield each combination of the axes that isn't excluded."""
        for values in itertools.product(*self.axes.values()):
            point = dict(zip(self.axes, values, strict=True))
            if not any(_matches(rule, point) for rule in self.exclusions):
                yield point

    def data_name_at(self, point: Point) -> str:
        """Return the name that `[datasets]` gives a point's data, or ""."""
        name = point.get("dataset", self.run.get("dataset"))
        return str(name) if name in self.datasets else ""

    def settings_at(self, point: Point) -> Settings:
        """Return a point's settings, in which each tuned option has the first value of its list."""
        of_data = self.datasets.get(self.data_name_at(point), {"set": {}})
        settings = override(self.run, of_data)
        options = settings["set"]
        first_tried = {key: values[0] for key, values in self.tune.options.items()}
        for axis, typed_value in (point | first_tried).items():
            value = relative_to_folder(axis, typed_value, self.folder)
            if is_option(axis):
                options[axis] = value
            elif axis != "dataset" or "dataset" not in of_data:
                settings[setting_or_option(axis)] = value
        return Settings(**settings, given=self.given)


def read_grid(name: str, flags: Mapping[str, Any], baseline: str | None = None) -> Grid:
    """Read a grid file or a study. `flags` are settings that override the file's, its axes and its tuning."""
    path = _find_file(name)
    document = read_toml(path)
    try:
        grid = grid_of({"title": path.stem} | document, path.parent, flags, baseline)
        return attrs.evolve(grid, text=read_text(path))
    except FscilError as error:
        raise FscilError(f"{path}: {error}") from error


def grid_of(document: Mapping[str, Any], folder: Path, flags: Mapping[str, Any], baseline: str | None) -> Grid:
    """Return the grid of a file's content, whose paths start from `folder`."""
    grid = _with_seeds_as_axis(_overridden(_read_tables(document, folder), flags))
    _check_size(grid)
    return grid if baseline is None else attrs.evolve(grid, style=attrs.evolve(grid.style, baseline=baseline))


def _matches(rule: ValuesByAxis, point: Point) -> bool:
    """A rule about an axis that a flag has replaced matches nothing."""
    return all(axis in point and point[axis] in values for axis, values in rule.items())


def _find_file(name: str) -> Path:
    if Path(name).is_file() or name.lower().endswith(".toml"):
        return as_path(name)
    path = registry.find(name, ["study"], "study").load()
    if not isinstance(path, Path):
        raise FscilError(f"The entry point of the study '{name}' must name the Path of a grid file.")
    return path


def _read_tables(document: Mapping[str, Any], folder: Path) -> Grid:
    if unknown := [key for key in document if key not in _TOP_LEVEL_KEYS]:
        hint = registry.suggest(unknown[0], _TOP_LEVEL_KEYS)
        raise FscilError(f"'{unknown[0]}' has no meaning at the top. Settings go under [run]. {hint}")
    run = read_run_table(document.get("run", {}), folder)
    axes = _read_axes(document.get("axes", {}), run)
    tune = read_tune(document.get("tune", {}), [*run["set"], *filter(is_option, axes)])
    return Grid(
        title=str(document["title"]),
        run=run,
        datasets=read_datasets(document.get("datasets", {}), folder, [*axes, *tune.options]),
        axes=axes,
        exclusions=[_read_exclusion(rule, axes) for rule in _as_list(document.get("exclude", []))],
        tune=tune,
        style=read_report(document.get("report", {})),
        published=check_published(document.get("published", {})),
        folder=folder,
        text=json.dumps(document, indent=1, default=str),
    )


def _overridden(grid: Grid, flags: Mapping[str, Any]) -> Grid:
    """Return the grid with the flags among its shared settings, and without the axes that they set."""
    table = {name: value if name == "set" else as_json(value) for name, value in flags.items()}
    settings = read_run_table(table, Path.cwd())
    run = grid.run | settings
    run["set"] = grid.run["set"] | settings["set"]
    axes = {axis: values for axis, values in grid.axes.items() if not _sets_axis(settings, axis)}
    if "preset" in settings:  # It takes the place of a list of plugins too.
        run.pop("plugins", None)
        axes.pop("plugins", None)
    but_for_data = {name: value for name, value in settings.items() if name not in ("dataset", "seeds")}
    datasets = {name: override(own, but_for_data) for name, own in grid.datasets.items()}
    tune = grid.tune.without(settings["set"])
    return attrs.evolve(grid, run=run, datasets=datasets, axes=axes, tune=tune, flags=table)


def _with_seeds_as_axis(grid: Grid) -> Grid:
    """Turn shared `seeds` into an axis, since a cell has one seed."""
    if "seeds" not in grid.run:
        return grid
    run = dict(grid.run)
    seeds = Settings(seeds=run.pop("seeds")).seeds
    return attrs.evolve(grid, run=run, axes=grid.axes | {"seed": list(seeds)})


def _check_size(grid: Grid) -> None:
    cells = math.prod(len(values) for values in grid.axes.values())
    if cells > MAX_CELLS:
        raise FscilError(f"Its axes make {cells:,} cells, and the limit is {MAX_CELLS:,}. Split the grid.")


def _sets_axis(run: Mapping[str, Any], axis: str) -> bool:
    return axis in run["set"] if is_option(axis) else setting_or_option(axis) in run


def _read_axes(table: object, run: Mapping[str, Any]) -> ValuesByAxis:
    axes = {axis: _read_values(axis, values) for axis, values in _by_axis(table, "[axes]").items()}
    for axis, values in axes.items():
        if _sets_axis(run, axis):
            raise FscilError(f"'{axis}' is both under [run] and an axis. Keep one.")
        if len({repr(value) for value in values}) < len(values):
            raise FscilError(f"The axis '{axis}' has a value twice.")
    return axes


def _read_exclusion(table: object, axes: ValuesByAxis) -> ValuesByAxis:
    rule = {axis: _read_values(axis, _as_list(values)) for axis, values in _by_axis(table, "[[exclude]]").items()}
    for axis, values in rule.items():
        if unknown := [value for value in values if value not in axes.get(axis, ())]:
            raise FscilError(f"[[exclude]] has {axis} = {unknown[0]!r}, which is on no axis.")
    return rule


def _by_axis(table: object, heading: str) -> dict[str, Any]:
    """Return the entries of a TOML table by the names of their axes."""
    if not isinstance(table, dict):
        raise FscilError(f"{heading} must be a table.")
    entries = {}
    for key, value in flatten(table).items():
        name = setting_or_option(key)
        axis = "seed" if name == "seeds" else name
        if axis in entries:
            raise FscilError(f"{heading} names an axis twice.")
        entries[axis] = value
    return entries


def _read_values(axis: str, values: object) -> list[Any]:
    """Return an axis's values in one spelling, so that 5 and "5" are the same."""
    if not isinstance(values, list) or not values:
        raise FscilError(f"The axis '{axis}' must be a list of at least one value, such as [{values!r}].")
    if len(values) > MAX_CELLS:
        raise FscilError(f"The axis '{axis}' is past the limit of {MAX_CELLS:,} cells. Split the grid.")
    if axis == "seed":
        return [seed for value in values for seed in SETTINGS["seeds"].parse(value)]
    if axis in PLUGIN_LISTS:
        return [_without_spaces(value) for value in values]
    # An option is checked by its plugin. A path stays as it was typed, since it starts from the file's folder.
    if is_option(axis) or SETTINGS[axis].is_path:
        return values
    parsed = [as_json(SETTINGS[axis].parse(value)) for value in values]
    return [value.strip() if isinstance(value, str) else value for value in parsed]


def _without_spaces(plugin_list: object) -> object:
    if not isinstance(plugin_list, str):
        return plugin_list  # Its cell will refuse it.
    return ",".join(item.strip() for item in plugin_list.split(","))


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]
