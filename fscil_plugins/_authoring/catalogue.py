"""Describes what is installed, for `fscil plugins` and for the manual. Each description is a JSON object."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import fscil_registry as registry

from .._benchmark.config_file import read_toml
from .._common import conversion
from .._common.errors import USER_ERRORS, FscilError
from .._common.options import options_of
from .._common.references import name_in
from .._plugins.discovery import COMPOSABLE_KINDS, PluginClass, from_entry, from_file, module_of
from .._plugins.presets import Preset, find_preset


def describe_entry(entry: registry.Entry) -> dict[str, Any]:
    """Describe an installed plugin, preset or study. "error" says why it can't be used, and is None if it can."""
    identity = {"name": entry.name, "kind": entry.kind, "package": entry.package, "version": entry.version}
    try:
        _check_name_is_unique(entry)
        return identity | _content_of_entry(entry) | {"error": None}
    except USER_ERRORS as error:
        return identity | {"summary": "", "error": str(error)}
    except TypeError as error:
        return identity | {"summary": "", "error": f"Its options can't be read: {error}"}


def describe_file(reference: str) -> dict[str, Any]:
    """Describe the plugin or the preset that `FILE.py:NAME` names, in the same form."""
    name = name_in(reference)
    values = vars(module_of(reference))
    if isinstance(preset := values.get(name), Preset):
        identity = {"name": name, "kind": "preset", "package": "", "version": ""}
        return identity | _content_of_preset(preset) | {"error": None}
    if name not in values:
        known = [name for name, value in values.items() if isinstance(value, type | Preset)]
        raise FscilError(f"{values['__file__']} has no class '{name}', and no preset. {registry.suggest(name, known)}")
    plugin_class = from_file(reference)
    return plugin_class.as_json() | _content_of_plugin(plugin_class) | {"error": None}


def _check_name_is_unique(entry: registry.Entry) -> None:
    """All the kinds that `--plugins` takes share one set of names."""
    registry.find(entry.name, COMPOSABLE_KINDS if entry.kind in COMPOSABLE_KINDS else [entry.kind])


def _content_of_entry(entry: registry.Entry) -> dict[str, Any]:
    if entry.kind == "study":
        path = Path(str(entry.load()))
        return {"summary": read_toml(path).get("title", ""), "details": f"Its grid file: {path}"}
    if entry.kind == "preset":
        return _content_of_preset(find_preset(entry.name).preset)
    return _content_of_plugin(from_entry(entry))


def _content_of_plugin(plugin_class: PluginClass) -> dict[str, Any]:
    summary, _, details = inspect.cleandoc(plugin_class.cls.__doc__ or "").partition("\n")
    options = [
        {
            "name": option.name,
            "type": conversion.type_in_words(option.type),
            "default": conversion.as_json(option.default),
            "help": option.help,
        }
        for option in options_of(plugin_class.cls).values()
    ]
    return {"summary": summary, "details": details.strip(), "paper": plugin_class.cls.paper, "options": options}


def _content_of_preset(preset: Preset) -> dict[str, Any]:
    lines = [_preset_line(dataset, preset, options) for dataset, options in preset.datasets.items()]
    lines.append(_preset_line("other data" if preset.datasets else "any data", preset, preset.options))
    return {"summary": preset.summary, "details": "\n".join(lines)}


def _preset_line(data: str, preset: Preset, options: Mapping[str, Any]) -> str:
    assignments = [f"{key}={conversion.as_typed(value)}" for key, value in options.items() if key != "plugins"]
    plugins = conversion.plain_values(options.get("plugins", preset.plugins))
    names = [one if isinstance(one, str) else getattr(one, "__name__", type(one).__name__) for one in plugins]
    return " ".join([f"On {data}:", ",".join(names), *assignments])
