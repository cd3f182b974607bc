"""What is installed, described for `fscil plugins` and for the manual."""

import inspect
from pathlib import Path
from typing import Any

import fscil_registry as registry

from . import _values
from ._config import read_toml
from ._errors import EXPECTED
from ._loading import COMPOSABLE, Origin, from_entry
from ._options import options_of


def typed(value: object) -> str:
    """An option's value as it would be typed."""
    if isinstance(value, list | tuple):
        return ",".join(map(typed, value))
    if isinstance(value, float):
        return f"{value:g}"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def describe_plugin(origin: Origin) -> dict[str, Any]:
    summary, _, details = inspect.cleandoc(origin.cls.__doc__ or "").partition("\n")
    options = [
        {
            "name": name,
            "type": _values.describe(option.type),
            "default": _values.plain(option.default),
            "help": option.help,
        }
        for name, option in options_of(origin.cls).items()
    ]
    return {"summary": summary, "details": details.strip(), "paper": origin.cls.paper, "options": options}


def _details(entry: registry.Entry) -> dict[str, Any]:
    if entry.kind == "study":
        path = entry.load()
        return {"summary": read_toml(Path(str(path))).get("title", ""), "details": f"Its grid file: {path}"}
    if entry.kind == "preset":
        from ._job import load_preset

        preset, lines = load_preset(entry.name), []
        for data, options in {
            **preset.datasets,
            "other data" if preset.datasets else "any data": preset.options,
        }.items():
            assignments = [f"{key}={typed(value)}" for key, value in options.items() if key != "plugins"]
            lines.append(" ".join([f"On {data}:", options.get("plugins", preset.plugins), *assignments]))
        return {"summary": preset.summary, "details": "\n".join(lines)}
    return describe_plugin(from_entry(entry))


def describe(entry: registry.Entry) -> dict[str, Any]:
    """`error` says why the entry can't be used, if it can't."""
    about = {"name": entry.name, "kind": entry.kind, "package": entry.package, "version": entry.version}
    try:
        registry.find(entry.name, COMPOSABLE if entry.kind in COMPOSABLE else [entry.kind])
        return about | _details(entry) | {"error": None}
    except EXPECTED as error:
        return about | {"summary": "", "error": str(error)}
    except (NameError, TypeError) as error:
        return about | {"summary": "", "error": f"Its options can't be read: {error}"}
