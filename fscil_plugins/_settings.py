"""A run's settings, from flags, Python arguments and TOML files."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import attrs

import fscil_registry as registry

from . import _defaults
from ._errors import FscilError
from ._files import read_text
from ._options import option, options_of, parse_options
from ._values import FromFile, as_path

MAX_SEEDS = 1000
_MAX_TOML_BYTES = 2**20


@attrs.frozen(kw_only=True)
class Settings:
    plugins: Any = option(None, "Comma-separated plugins, each NAME, ALIAS=NAME or FILE.py:Class.")
    preset: str | None = option(None, "A named composition, in place of plugins.")
    classifiers: str | None = option(None, "Classifiers in place of the preset's, on its backbones.")
    dataset: str = option(_defaults.DATASET, "A data set's name, an image folder or a features file.")
    root: Path | None = option(None, "Where named data sets lie.")
    protocol: str | None = option(None, "Take a named data set's session sizes, transforms and preset options.")
    index_list: Path | None = option(None, "A folder of session_K.txt lists to follow.")
    base: int | None = option(None, "The number of base classes.", least=1)
    ways: int | None = option(None, "New classes in each later session.", least=1)
    shots: int | None = option(None, "Training images of each novel class.", least=1)
    sessions: int | None = option(None, "Stop after this many later sessions.", least=1)
    base_shots: int | None = option(None, "At most this many training images of each base class.", least=1)
    draw: Literal["fixed", "random"] = option("fixed", "Take the standard or first shots, or draw them by the seed.")
    class_order: Literal["fixed", "random"] = option("fixed", "Keep the classes' order, or shuffle it by the seed.")
    seeds: tuple[int, ...] = option((0,), "One run for each.", least=0)
    device: Literal["auto", "cpu", "cuda"] = option("auto", "auto takes CUDA where there is one.")
    precision: Literal["auto", "fp32", "bf16", "int8"] = option("auto", "auto is fp32 on the CPU and bf16 on CUDA.")
    skip_damaged: bool = option(False, "Leave out and count images that can't be read.")
    set: dict[str, Any] = option(attrs.Factory(dict), "Plugins' options, by ALIAS.OPTION.")

    def __attrs_post_init__(self) -> None:
        parse_options(self)
        if self.plugins is not None and self.preset:
            raise FscilError("Give plugins or a preset, not both. --set changes a preset's options.")
        if self.classifiers and not self.preset:
            raise FscilError("classifiers replaces a preset's classifiers. Without a preset, name them in plugins.")
        if not 0 < len(self.seeds) <= MAX_SEEDS or len({*self.seeds}) < len(self.seeds):
            raise FscilError(f"seeds must be from 1 to {MAX_SEEDS} different numbers.")


def setting_name(key: str) -> str:
    name = key.strip().replace("-", "_")
    name = "seeds" if name == "seed" else name
    if name not in options_of(Settings):
        raise FscilError(f"Unknown setting '{key}'. {registry.suggest(name, options_of(Settings))}")
    return name


def overlay(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> dict[str, Any]:
    """Settings where `upper` wins. Plugins and a preset displace each other."""
    displaced = {"plugins", "preset", "classifiers"} if upper.keys() & {"plugins", "preset"} else set()
    kept = {key: value for key, value in lower.items() if key not in displaced}
    return kept | dict(upper) | {"set": {**lower.get("set", {}), **upper.get("set", {})}}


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
