"""Grid files. Reading one imports no torch, so that a faulty or oversized grid is refused at once."""

import itertools
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

import fscil_registry as registry

from .._config import anchored, flatten, read_toml, run_table
from .._errors import FscilError
from .._metrics import FINAL
from .._options import options_of
from .._settings import Settings, setting_name
from .._values import as_path, plain

MAX_CELLS = 10_000

_KEYS = ("title", "run", "axes", "exclude", "published")


@attrs.frozen
class Spec:
    """`axes` holds the values as typed, under a setting's name, `seed`, or ALIAS.OPTION. `folder` anchors paths."""

    title: str
    run: dict[str, Any]
    axes: dict[str, list[Any]]
    exclusions: list[dict[str, list[Any]]]
    published: dict[str, Any]
    folder: Path

    def points(self) -> Iterator[dict[str, Any]]:
        """Each combination of the axes that isn't excluded."""
        for values in itertools.product(*self.axes.values()):
            point = dict(zip(self.axes, values, strict=True))
            if not any(all(point[axis] in among for axis, among in rule.items()) for rule in self.exclusions):
                yield point

    def settings(self, point: Mapping[str, Any]) -> Settings:
        values: dict[str, Any] = self.run | {"set": dict(self.run["set"])}
        for axis, value in point.items():
            (values["set"] if "." in axis else values)["seeds" if axis == "seed" else axis] = anchored(
                axis, value, self.folder
            )
        return Settings(**values)


def _axis_name(key: str) -> str:
    name = key.removeprefix("set.") if "." in key else setting_name(key)
    return "seed" if name == "seeds" else name


def _values(axis: str, values: object) -> list[Any]:
    """A setting's values in one spelling, so that 5 and "5" are the same. Options are checked by their plugins."""
    if not isinstance(values, list) or not values:
        raise FscilError(f"The axis '{axis}' must be a list of at least one value, such as [{values!r}].")
    if len(values) > MAX_CELLS:
        raise FscilError(f"The axis '{axis}' is past the limit of {MAX_CELLS:,} cells. Split the grid.")
    if axis == "seed":
        return [seed for value in values for seed in options_of(Settings)["seeds"].parse(value)]
    if axis in ("plugins", "classifiers"):
        return [",".join(map(str.strip, value.split(","))) if isinstance(value, str) else value for value in values]
    if "." in axis or axis in ("root", "index_list"):
        return values
    return [plain(options_of(Settings)[axis].parse(value)) for value in values]


def _table(document: object, what: str) -> dict[str, Any]:
    if not isinstance(document, dict):
        raise FscilError(f"{what} must be a table.")
    flat = flatten(document)
    named = {_axis_name(key): value for key, value in flat.items()}
    if len(named) < len(flat):
        raise FscilError(f"{what} names an axis twice.")
    return named


def _exclusions(rules: object, axes: Mapping[str, list[Any]]) -> list[dict[str, list[Any]]]:
    exclusions = []
    for rule in rules if isinstance(rules, list) else [rules]:
        table = _table(rule, "[[exclude]]")
        exclusions.append({axis: _values(axis, v if isinstance(v, list) else [v]) for axis, v in table.items()})
        for axis, values in exclusions[-1].items():
            if unknown := [value for value in values if value not in axes.get(axis, ())]:
                raise FscilError(f"[[exclude]] has {axis} = {unknown[0]!r}, which is on no axis.")
    return exclusions


def _published(table: Any) -> dict[str, Any]:
    try:
        figures = [figure for rows in table.values() for row in rows.values() for figure in row.items()]
    except AttributeError:
        figures = [("", None)]
    if not all(key in FINAL and isinstance(value, int | float) for key, value in figures):
        raise FscilError(
            f"[published.DATASET] takes rows like ln = {{ last = 50.0 }}, with keys among {', '.join(FINAL)}."
        )
    return dict(table)


def _locate(name: str) -> Path:
    if Path(name).is_file() or name.lower().endswith(".toml"):
        return as_path(name)
    path = registry.find(name, ["study"], "study").load()
    if not isinstance(path, Path):
        raise FscilError(f"The entry point of the study '{name}' must name the Path of a grid file.")
    return path


def _build(document: dict[str, Any], path: Path, overrides: Mapping[str, Any]) -> Spec:
    for key in document.keys() - set(_KEYS):
        raise FscilError(f"'{key}' has no meaning at the top. Settings go under [run]. {registry.suggest(key, _KEYS)}")
    run = run_table(document.get("run", {}), path.parent)
    axes = {axis: _values(axis, values) for axis, values in _table(document.get("axes", {}), "[axes]").items()}
    for axis, values in axes.items():
        if ("seeds" if axis == "seed" else axis) in run.keys() | run["set"].keys():
            raise FscilError(f"'{axis}' is both under [run] and an axis. Keep one.")
        if len(set(map(repr, values))) < len(values):
            raise FscilError(f"The axis '{axis}' has a value twice.")
    exclusions = _exclusions(document.get("exclude", []), axes)
    flags = run_table({key: plain(value) if key != "set" else value for key, value in overrides.items()}, Path.cwd())
    replaced = {_axis_name(key) for key in flags.keys() - {"set"}} | flags["set"].keys()
    run |= flags | {"set": run["set"] | flags["set"]}
    axes = {axis: values for axis, values in axes.items() if axis not in replaced}
    if "seeds" in run:
        axes["seed"] = list(Settings(seeds=run.pop("seeds")).seeds)
    if (count := math.prod(map(len, axes.values()))) > MAX_CELLS:
        raise FscilError(f"Its axes make {count:,} cells, and the limit is {MAX_CELLS:,}. Split the grid.")
    exclusions = [rule for rule in exclusions if rule.keys() <= axes.keys()]
    title, published = str(document.get("title", path.stem)), _published(document.get("published", {}))
    return Spec(title, run, axes, exclusions, published, path.parent)


def read_grid(name: str, overrides: Mapping[str, Any]) -> Spec:
    """A grid file or a study. `overrides` replace its settings and its axes."""
    path = _locate(name)
    document = read_toml(path)
    try:
        return _build(document, path, overrides)
    except FscilError as error:
        raise FscilError(f"{path}: {error}") from error
