"""A run's settings, checked."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import attrs

import fscil_registry as registry

from . import _defaults
from ._errors import FscilError
from ._options import option, options_of, parse_options

MAX_SEEDS = 1000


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
