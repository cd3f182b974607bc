"""Runs a grid from a script or a notebook, with the plugin classes that are defined there."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from .._benchmark.config_file import PLUGIN_LISTS, is_too_deep
from .._benchmark.program_objects import name_of_preset
from .._common.conversion import as_list
from .._common.errors import FscilError
from .._common.settings import setting_name
from .._plugins.discovery import PluginClass, find_plugin
from .._plugins.plugin import Plugin
from .._plugins.presets import Preset
from .execute import run_grid
from .executor import Executor
from .grid_file import grid_of, read_grid
from .shards import Shard


def grid(
    file: str | os.PathLike[str] | Mapping[str, Any],
    *,
    out: str | os.PathLike[str],
    plugins: Sequence[type[Plugin]] = (),
    options: Mapping[str, object] | None = None,
    baseline: str | type[Plugin] | None = None,
    executor: str = "local",
    address: str | None = None,
    shard: str | None = None,
    force: bool = False,
    **settings: Any,
) -> list[dict[str, Any]]:
    """Run a grid, as `fscil grid` does, and return the rows of its `results.csv`.

    Each row is a dict of one cell's axes, figures and tuned options, so `pandas.DataFrame(rows)` takes them. If any
    cell fails, the others are finished and reported first, and then an `FscilError` is raised.

    Args:
        file: a grid file, a study's name, or a dict of a grid file's tables. In a dict, a plugin class or a `Preset`
            may stand for a name, and a list for a comma-separated string.
        out: the folder for the results and the report. Give it again to resume.
        plugins: classes that the grid may name as if they were installed, by the names of the classes.
        options: the plugins' options, by `ALIAS.OPTION`.
        baseline: the method that the report compares the others with.
        executor: local or ray.
        address: the address of a Ray cluster. Without it, Ray starts on this machine.
        shard: "K/N" runs the Kth of N parts of the grid, and returns its rows. All may share one `out`.
        force: whether to replace files in the way that aren't this grid's own earlier output.
        **settings: any other setting of `fscil grid`, such as `dataset`, `seeds` or `validate`. Like `options`, they
            override the grid's own.
    """
    if is_too_deep([file, options, settings]):
        raise FscilError("The grid is nested too deeply, or holds itself.")
    translator = _Translator()
    for plugin in plugins:
        translator.name_of(plugin)
    given = {setting_name(key): value for key, value in {"set": options, **settings}.items() if value is not None}
    flags = translator.settings(given)
    if isinstance(file, Mapping):
        document = {"title": Path(out).resolve().name} | translator.document(file)
        checked_grid = grid_of(document, Path.cwd(), flags, translator.plain(baseline))
    else:
        checked_grid = read_grid(os.fspath(file), flags, translator.plain(baseline))
    datasets = {name: found for name, found in translator.classes.items() if found.kind == "dataset"}
    checked_grid = attrs.evolve(checked_grid, given=datasets | translator.presets)

    part = None if shard is None else Shard.parse(shard)
    summary = run_grid(
        checked_grid, Path(out), Executor(executor, address), translator.classes, shard=part, force=force
    )
    if summary.causes:
        raise FscilError(
            f"{summary.failures} cells failed, and {len(summary.rows)} are finished and kept. The causes are in "
            f"{Path(out, 'failures.csv')}. The first: {summary.causes[0]}"
        )
    return summary.rows


class _Translator:
    """Turns Python values into those that a grid file would have.

    Attributes:
        classes: the plugin classes that it has replaced by their names.
        presets: the same for presets, in which classes are replaced too.
    """

    def __init__(self) -> None:
        self.classes: dict[str, PluginClass] = {}
        self.presets: dict[str, Preset] = {}

    def name_of(self, cls: object) -> str:
        if not isinstance(cls, type):
            raise FscilError(
                f"A grid takes plugin classes, and not the {type(cls).__name__} {cls!r:.80}. Options go under "
                "[run.set], and names under [run] or [axes]."
            )
        found = find_plugin(cls)
        if self.classes.setdefault(found.name, found).cls is not cls:
            raise FscilError(f"Two different classes are named {found.name}. Rename one.")
        return found.name

    def _name_of_preset(self, preset: Preset) -> str:
        name = name_of_preset(preset)
        datasets = {data: self.settings(options) for data, options in preset.datasets.items()}
        with_names = attrs.evolve(preset, plugins=str(_joined(self.plain(preset.plugins))), datasets=datasets)
        if self.presets.setdefault(name, with_names) != with_names:
            raise FscilError(f"A grid names presets by their summaries, and two have '{name}'. Change one.")
        return name

    def plain(self, value: Any) -> Any:
        if isinstance(value, Preset):
            return self._name_of_preset(value)
        if isinstance(value, Plugin) or (isinstance(value, type) and issubclass(value, Plugin)):
            return self.name_of(value)
        if isinstance(value, Mapping):
            return {str(self.plain(key)): self.plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple | range):
            return [self.plain(item) for item in as_list(value)]
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        return value

    def settings(self, table: Mapping[str, Any]) -> dict[str, Any]:
        return {key: _joined(value) if key in PLUGIN_LISTS else value for key, value in self.plain(table).items()}

    def document(self, tables: Mapping[str, Any]) -> dict[str, Any]:
        document: dict[str, Any] = self.plain(tables)
        if isinstance(document.get("run"), dict):
            document["run"] = self.settings(document["run"])
        axes = document.get("axes")
        for axis in PLUGIN_LISTS:
            if isinstance(axes, dict) and isinstance(axes.get(axis), list):
                axes[axis] = [_joined(value) for value in axes[axis]]
        return document


def _joined(plugins: object) -> object:
    return ",".join(map(str, plugins)) if isinstance(plugins, list) else plugins
