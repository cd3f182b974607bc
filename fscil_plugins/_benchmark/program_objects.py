"""Names the data sets and the presets that a program passes as objects, since settings and results are text."""

from collections.abc import Mapping
from typing import Any

from .._common.errors import FscilError
from .._common.options import option_values
from .._common.settings import DATASETS
from .._plugins.discovery import PluginClass, find_plugin
from .._plugins.plugin import Plugin
from .._plugins.presets import Preset


def name_of_preset(preset: Preset) -> str:
    """A preset has no other name than its summary, unless a file or an entry point gives it one."""
    return preset.summary.strip() or "preset"


def with_names_for_objects(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return arguments for `Settings`, with the objects under "given", and an instance's options under "set"."""
    named = dict(settings)
    classes: dict[str, PluginClass] = {}
    for setting in (*DATASETS, "protocol"):
        value = settings.get(setting)
        if isinstance(value, type | Plugin):
            found = find_plugin(value)
            if classes.setdefault(found.name, found).cls is not found.cls:
                raise FscilError(f"Two different classes are named {found.name}. Rename one.")
            named[setting] = found.name
            if isinstance(value, Plugin) and setting != "protocol":
                own = {f"{found.name}.{name}": option for name, option in option_values(value).items()}
                named["set"] = own | dict(named.get("set", {}))
    presets = {}
    if isinstance(preset := settings.get("preset"), Preset):
        named["preset"] = name_of_preset(preset)
        presets[named["preset"]] = preset
    return named | {"given": classes | presets}
