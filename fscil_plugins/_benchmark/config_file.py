"""Reads settings from TOML files: a `--config` file, or the `[run]` table of a grid file."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._common.conversion import TextFromFile, as_path
from .._common.errors import FscilError
from .._common.files import read_text
from .._common.options import option_key
from .._common.settings import setting_name

# These settings hold a comma-separated list of plugins.
PLUGIN_LISTS = ("plugins", "classifiers", "metrics")

_TABLES_OF_GRIDS = ("axes", "tune", "report", "published")
_MAX_TOML_BYTES = 2**20
_MAX_DEPTH = 16
_LONG_DOTTED_KEY = re.compile(r"(?:^|[{,])(?:[^.,={#\n]*+\.){200}", re.MULTILINE)


def read_config(path: Path) -> dict[str, Any]:
    """Return the settings of a `--config` file. They stand under `[run]`, or at the top."""
    document = read_toml(path)
    try:
        for table in _TABLES_OF_GRIDS:
            if table in document:
                raise FscilError(f"It has [{table}], so it is for `fscil grid`.")
        if "run" in document and len(document) > 1:
            raise FscilError(f"Move {', '.join(sorted(document.keys() - {'run'}))} under [run].")
        return read_run_table(document.get("run", document), as_path(path).parent)
    except FscilError as error:
        raise FscilError(f"{path}: {error}") from error


def read_toml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise FscilError(f"There is no file {path}.")
    if path.stat().st_size > _MAX_TOML_BYTES:
        raise FscilError(f"{path} is past the limit of 1 MiB for settings.")
    text = read_text(path)
    too_deep = FscilError(f"{path} is nested more than {_MAX_DEPTH} levels deep.")
    if _LONG_DOTTED_KEY.search(text):  # Reading one would take minutes.
        raise too_deep
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise FscilError(
            f"{path} is not valid TOML: {error}. Use plain spaces and straight quotes, and single quotes around a "
            "path with backslashes."
        ) from error
    if is_too_deep(document):
        raise too_deep
    if not document:
        raise FscilError(f"{path} is empty. Settings go under [run].")
    return document


def is_too_deep(value: object, depth: int = 0) -> bool:
    if not isinstance(value, Mapping | list | tuple):
        return False
    items = value.values() if isinstance(value, Mapping) else value
    return depth >= _MAX_DEPTH or any(is_too_deep(item, depth + 1) for item in items)


def read_run_table(table: object, folder: Path) -> dict[str, Any]:
    """Return the settings of a `[run]` table, with the plugins' options under "set". Paths start from `folder`."""
    if not isinstance(table, dict) or not isinstance(table.get("set", {}), dict):
        raise FscilError("[run] and [run.set] must be tables.")
    settings: dict[str, Any] = {"set": {}}
    for key, value in flatten(table).items():
        name = setting_or_option(key)
        destination = settings["set"] if is_option(key) else settings
        if name in destination:
            raise FscilError(f"'{name}' is set twice.")
        destination[name] = relative_to_folder(name, value, folder)
    return settings


def is_option(key: str) -> bool:
    """Say whether a key names a plugin's option, as `ALIAS.OPTION` does, and not a setting."""
    return "." in key


def setting_or_option(key: str) -> str:
    """Return the setting's name, or the `ALIAS.OPTION`, that a key of a flattened table stands for."""
    return option_key(key).removeprefix("set.") if is_option(key) else setting_name(key)


def flatten(table: Mapping[str, Any]) -> dict[str, Any]:
    """Join nested keys with dots. TOML reads `ln.lr = 1` as a nested table and `"ln.lr" = 1` as one key."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            entries = {f"{key}.{inner_key}": inner_value for inner_key, inner_value in flatten(value).items()}
        else:
            entries = {key: value}
        if repeated := [name for name in entries if name in flat]:
            raise FscilError(f"'{repeated[0]}' is set twice.")
        flat |= entries
    return flat


def relative_to_folder(name: str, value: Any, folder: Path) -> Any:
    """Return the value of a setting or an option from a file in `folder`, so that any path in it starts from there."""
    if name in PLUGIN_LISTS:
        return _plugins_relative_to_folder(name, value, folder)
    if isinstance(value, list):
        return [relative_to_folder(name, item, folder) for item in value]
    return TextFromFile(value, folder) if isinstance(value, str) else value


def _plugins_relative_to_folder(name: str, value: object, folder: Path) -> str:
    if name == "metrics" and isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = ",".join(value)  # A list of the other plugins could be meant as an axis.
    if not isinstance(value, str):
        raise FscilError(f'{name} must be one comma-separated string, such as "dino,ln,ncm", not {value!r}.')
    items = []
    for item in value.split(","):
        alias, equals_sign, reference = item.strip().rpartition("=")
        if ".py:" in reference:
            reference = str(folder / reference)
        items.append(alias + equals_sign + reference)
    return ",".join(items)
