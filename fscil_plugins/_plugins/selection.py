"""Reads which plugins a user asks for, from a list or from a preset. No plugin is instantiated here."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

import fscil_registry as registry

from .._common import defaults
from .._common.conversion import TextFromFile, as_path
from .._common.errors import FscilError
from .._common.options import option_values
from .._common.references import is_file_reference
from .discovery import COMPOSABLE_KINDS, PluginClass, PluginReference, find_plugin
from .kinds import Method
from .plugin import Plugin
from .presets import Preset, find_preset

# What `run` and `fit` take as plugins: a comma-separated string, or a list of such strings, classes and instances.
Plugins = str | Sequence[PluginReference]

# Classes that a program hands to a grid, by name.
GivenClasses = Mapping[str, PluginClass]

# The kinds of plugin that lead from images to features.
BRANCH_KINDS = ("backbone", "trainer", "wrapper")


def alias_of(option_key: str) -> str:
    """Return the ALIAS of `ALIAS.OPTION`, or "" if the key has none."""
    alias, _, _ = option_key.rpartition(".")
    return alias


@attrs.define
class Selection:
    """The plugin classes of one run, in order.

    Attributes:
        classes: the classes by alias.
        options: the options that came with them, from a preset or from instances, by `ALIAS.OPTION`.
        given: classes from a program, which lists may name as if they were installed.
        preset_texts: the source of the preset, if that is a file.
    """

    classes: dict[str, PluginClass] = attrs.field(factory=dict)
    options: dict[str, object] = attrs.field(factory=dict)
    given: GivenClasses = attrs.field(factory=dict)
    preset_texts: dict[Path, str] = attrs.field(factory=dict)

    def add(self, plugins: Plugins, folder: Path | None = None) -> None:
        """`folder` is where the path of a `FILE.py:Class` starts, if not in the working folder."""
        references = [plugins] if isinstance(plugins, str) else plugins
        for reference in references:
            if isinstance(reference, str):
                self._add_listed(reference, folder)
            else:
                self._add_object(reference)

    def add_metrics(self, metrics: Plugins) -> None:
        earlier = set(self.classes)
        self.add(metrics)
        for alias, plugin_class in self.classes.items():
            if alias not in earlier and plugin_class.kind != "metric":
                raise FscilError(f"'{alias}' is no metric, but of the kind {plugin_class.kind}. Name it in plugins.")

    def has(self, kind: str) -> bool:
        return any(plugin_class.kind == kind for plugin_class in self.classes.values())

    def applicable(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options of the selected aliases. A key that has no alias stays too, so that it is refused."""
        return {key: value for key, value in options.items() if alias_of(key) in self.classes or not alias_of(key)}

    def _add_listed(self, text: str, folder: Path | None) -> None:
        for item in text.split(","):
            if item.strip():
                alias, _, name = item.rpartition("=")
                if folder and is_file_reference(name.strip()):
                    name = str(as_path(TextFromFile(name, folder)))
                plugin_class = self.given.get(name.strip()) or find_plugin(name.strip())
                self._add_class(alias.strip() or plugin_class.name, plugin_class)

    def _add_object(self, plugin: Plugin | type[Plugin]) -> None:
        plugin_class = find_plugin(plugin)
        self._add_class(plugin_class.name, plugin_class)
        if isinstance(plugin, Plugin):
            for name, value in option_values(plugin).items():
                self.options[f"{plugin_class.name}.{name}"] = value

    def _add_class(self, alias: str, plugin_class: PluginClass) -> None:
        if alias in self.classes:
            raise FscilError(f"'{alias}' appears twice. Give one an alias, as in other={plugin_class.name}.")
        self.classes[alias] = plugin_class


def select_plugins(plugins: Plugins, *, on_images: bool, given: GivenClasses | None = None) -> Selection:
    """Select the listed plugins. `on_images` is false where the data consists of features, and needs no backbone."""
    selection = Selection(given=given or {})
    selection.add(plugins)
    _add_defaults(selection, on_images)
    return selection


def select_preset(
    preset: str | Preset,
    *,
    on_images: bool,
    protocol: str | None = None,
    classifiers: str | None = None,
    given: GivenClasses | None = None,
) -> Selection:
    """Select a preset's plugins, with its options for a protocol. `classifiers` replace the preset's own."""
    found = find_preset(preset)
    plugins, options = found.plugins_and_options(protocol)
    selection = Selection(given=given or {}, preset_texts=found.texts)
    selection.add(plugins, found.folder)
    selection.options |= options
    own_aliases = list(selection.classes)
    if classifiers:
        _replace_classifiers(selection, classifiers, on_images)
    _add_defaults(selection, on_images)
    _check_aliases(options, [*own_aliases, *selection.classes])
    selection.options = selection.applicable(selection.options)
    return selection


def _check_aliases(options: Mapping[str, Any], aliases: Sequence[str]) -> None:
    """A preset may have options for an installed plugin that it lacks, since `classifiers` may bring that in."""
    for key in options:
        alias = alias_of(key)
        if alias and alias not in aliases and not registry.is_installed(alias, COMPOSABLE_KINDS):
            hint = registry.suggest(alias, aliases)
            raise FscilError(f"The preset's option '{key}' is for '{alias}', which is none of its plugins. {hint}")


def _replace_classifiers(selection: Selection, classifiers: str, on_images: bool) -> None:
    dropped_kinds = ["classifier"]
    if not on_images:  # The features stand for the preset's backbones.
        dropped_kinds += BRANCH_KINDS
    for alias, plugin_class in list(selection.classes.items()):
        if plugin_class.kind in dropped_kinds:
            del selection.classes[alias]
        elif issubclass(plugin_class.cls, Method):
            selection.options[f"{alias}.classify"] = False
    selection.add(classifiers)


def _add_defaults(selection: Selection, on_images: bool) -> None:
    if on_images and not selection.has("backbone"):
        selection.add(defaults.BACKBONE)
        backbone = selection.classes.pop(defaults.BACKBONE)
        selection.classes = {defaults.BACKBONE: backbone} | selection.classes  # It goes first.
    if not selection.has("aggregator"):
        selection.add(defaults.AGGREGATOR)
