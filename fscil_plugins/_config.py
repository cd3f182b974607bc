"""Settings in TOML files."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import fscil_registry as registry

from ._errors import FscilError
from ._files import read_text
from ._settings import setting_name
from ._values import FromFile, as_path

_MAX_TOML_BYTES = 2**20


def read_toml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise FscilError(f"There is no file {path}.")
    if path.stat().st_size > _MAX_TOML_BYTES:
        raise FscilError(f"{path} is past the limit of 1 MiB for settings.")
    try:
        document = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise FscilError(
            f"{path} is not valid TOML: {error}. Use plain spaces and straight quotes, and single quotes around a "
            "path with backslashes."
        ) from error
    if not document:
        raise FscilError(f"{path} is empty. Settings go under [run].")
    return document


def flatten(table: Mapping[str, Any]) -> dict[str, Any]:
    """TOML reads `ln.lr = 1` as a nested table and `"ln.lr" = 1` as one key. Both mean the same here."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        inner = {f"{key}.{k}": v for k, v in flatten(value).items()} if isinstance(value, dict) else {key: value}
        for name in inner.keys() & flat.keys():
            raise FscilError(f"'{name}' is set twice.")
        flat |= inner
    return flat


def anchored(name: str, value: Any, folder: Path) -> Any:
    """A value from a file in `folder`, so that the paths in it are relative to that file."""
    if name in ("plugins", "classifiers") and not isinstance(value, str):
        raise FscilError(f'{name} must be one comma-separated string, such as "dino,ln,ncm", not {value!r}.')
    if not isinstance(value, str):
        return value
    if name in ("plugins", "classifiers"):
        items = (item.strip().rpartition("=") for item in value.split(","))
        return ",".join(alias + sign + (str(folder / n) if ".py:" in n else n) for alias, sign, n in items)
    text = FromFile(value.strip())
    text.folder = folder
    if name == "dataset" and text and not any(entry.name == text for entry in registry.entries(["dataset"])):
        return str(as_path(text))
    return text


def run_table(table: object, folder: Path) -> dict[str, Any]:
    """The settings in a `[run]` table."""
    if not isinstance(table, dict) or not isinstance(table.get("set", {}), dict):
        raise FscilError("[run] and [run.set] must be tables.")
    values: dict[str, Any] = {"set": {}}
    for key, value in flatten(table).items():
        name = key.removeprefix("set.") if "." in key else setting_name(key)
        target = values["set"] if "." in key else values
        if name in target:
            raise FscilError(f"'{name}' is set twice.")
        target[name] = anchored(name, value, folder)
    return values


def read_config(path: Path) -> dict[str, Any]:
    """A `--config` file: settings under `[run]`, or at the top."""
    document = read_toml(path)
    try:
        if "axes" in document:
            raise FscilError("It has [axes], so it is for `fscil grid`.")
        if "run" in document and len(document) > 1:
            raise FscilError(f"Move {', '.join(sorted(document.keys() - {'run'}))} under [run].")
        return run_table(document.get("run", document), as_path(path).parent)
    except FscilError as error:
        raise FscilError(f"{path}: {error}") from error
