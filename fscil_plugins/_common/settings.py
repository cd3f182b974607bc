"""The settings of a run. Each is declared here alone, and commands, config files, grids and reports take it from here.

A new setting needs a line in `Settings`, and the code that acts on it.
"""

import enum
import numbers
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

import attrs

import fscil_registry as registry

from . import conversion, defaults
from .errors import FscilError
from .options import option_key, option_metadata, options_of, parse_options
from .references import is_file_reference
from .spellings import spellings_in, with_typed_paths

MAX_SEEDS = 1000

# The settings that name data.
DATASETS = ("dataset", "novel_dataset", "validation_dataset")

# The class orders that are no files.
CLASS_ORDERS = ("fixed", "random", "novel")


class Role(enum.Enum):
    """What a setting decides, and therefore how results and reports treat it."""

    # Which plugins run. A report names its rows after them, and of them `fscil grid` has a flag for `preset` alone.
    PLUGINS = enum.auto()
    # What the data is and how it is divided. Results record it, and each division gets its own section of a report.
    DATA = enum.auto()
    # How the figures are computed. Results record it, and each value gets its own row of a report.
    COMPUTATION = enum.auto()
    # Anything else. The code that acts on the setting records it, if need be.
    OTHER = enum.auto()


def _setting(default: Any, role: Role, help: str, *, metavar: str | None = None, least: int | None = None) -> Any:
    """Declare a setting. `metavar` stands for its value in the help, which otherwise lists a Literal's choices."""
    metadata = option_metadata(help, least=least) | {"role": role, "metavar": metavar}
    return attrs.field(default=default, metadata=metadata)


@attrs.frozen(kw_only=True)
class Settings:
    """What the user asked of a run, converted and checked.

    A program's own data sets and presets are named like any others. `given` has them by those names.
    """

    plugins: Any = _setting(
        None, Role.PLUGINS, "The plugins, separated by commas: NAME, ALIAS=NAME or FILE.py:Class.", metavar="LIST"
    )
    preset: str | None = _setting(
        None, Role.PLUGINS, "A named composition, or FILE.py:NAME, in place of plugins.", metavar="NAME"
    )
    classifiers: str | None = _setting(
        None, Role.PLUGINS, "Classifiers that replace the preset's, on its backbones.", metavar="LIST"
    )
    dataset: str = _setting(
        defaults.DATASET,
        Role.DATA,
        "A data set's name, FILE.py:Class, an image folder, a label table or a features file.",
        metavar="NAME|FOLDER|FILE",
    )
    novel_dataset: str | None = _setting(
        None, Role.DATA, "Take the novel classes from this other data set.", metavar="NAME|FOLDER|FILE"
    )
    label_column: str | None = _setting(None, Role.DATA, "The column of a table that has the labels.", metavar="NAME")
    photos: Path | None = _setting(
        None, Role.DATA, "The folder of a table's photos. By default it is the table's own.", metavar="DIR"
    )
    keep_names: bool = _setting(
        False, Role.DATA, "Take the classes as they are named, though names or folders look mistaken."
    )
    root: Path | None = _setting(
        None, Role.DATA, "The folder that holds named data sets. By default it is in the cache.", metavar="DIR"
    )
    protocol: str | None = _setting(
        None, Role.DATA, "Use this data set's session sizes, transforms and preset options.", metavar="NAME"
    )
    index_list: Path | None = _setting(None, Role.DATA, "A folder of session_K.txt lists to follow.", metavar="DIR")
    base: int | None = _setting(None, Role.DATA, "The number of base classes.", metavar="N", least=1)
    ways: int | None = _setting(None, Role.DATA, "The number of new classes per later session.", metavar="N", least=1)
    shots: int | Literal["all"] | None = _setting(
        None,
        Role.DATA,
        "The number of training images per novel class, by default 5. With 0, a class has only its name. With all, "
        "learning is no longer few-shot.",
        metavar="K|all",
        least=0,
    )
    sessions: int | None = _setting(None, Role.DATA, "Stop after this many later sessions.", metavar="N", least=1)
    base_shots: int | None = _setting(
        None, Role.DATA, "Use at most this many training images per base class.", metavar="K", least=1
    )
    draw: Literal["fixed", "random"] = _setting(
        "fixed", Role.DATA, "Take the standard or the first shots, or draw them by the seed."
    )
    class_order: Literal["fixed", "random", "novel"] | Path = _setting(
        "fixed",
        Role.DATA,
        "Keep the order of the classes, shuffle all or only the novel ones by the seed, or take it from a file.",
        metavar="fixed|random|novel|FILE",
    )
    validate: bool = _setting(
        False, Role.DATA, "Run on sessions made of base training data or of held-out classes, and use no test image."
    )
    validation_classes: Any = _setting(
        None,
        Role.DATA,
        "Hold these classes out of all sessions, and validate on them: names, numbers such as 80-99, or a file.",
        metavar="LIST|FILE",
    )
    validation_dataset: str | None = _setting(
        None, Role.DATA, "Validate on the classes of this other data set.", metavar="NAME|FOLDER|FILE"
    )
    skip_damaged: bool = _setting(False, Role.DATA, "Leave out and count the images that can't be read.")
    metrics: Any = _setting(
        None, Role.OTHER, "Metric plugins, such as top5,ece, whose figures join the results.", metavar="LIST"
    )
    seeds: tuple[int, ...] = _setting(
        (0,), Role.OTHER, "Run once for each of these seeds, by default 0.", metavar="0,1,2", least=0
    )
    train_seed: int | None = _setting(
        None,
        Role.COMPUTATION,
        "The seed of the base session's images and of training, so that all seeds share one network.",
        metavar="N",
        least=0,
    )
    device: Literal["auto", "cpu", "cuda", "mps"] = _setting(
        "auto", Role.COMPUTATION, "Where to compute. auto takes CUDA where it works. mps only encodes images."
    )
    precision: Literal["auto", "fp32", "bf16", "fp16", "int8"] = _setting(
        "auto",
        Role.COMPUTATION,
        "The precision of the backbones. auto is bf16 where that is native, fp16 on an older GPU, or else fp32.",
    )
    fresh: bool = _setting(
        False, Role.OTHER, "Train, encode and run everything again, and replace what was cached or finished."
    )
    set: dict[Any, Any] = _setting(
        attrs.Factory(dict), Role.OTHER, "Set a plugin's option. Give it once per option.", metavar="ALIAS.OPTION=VALUE"
    )
    _given: Mapping[str, object] = attrs.field(factory=dict, repr=False)
    _spellings: dict[str, str] = attrs.field(factory=dict, repr=False)

    def __attrs_post_init__(self) -> None:
        names = {name: getattr(self, name) for name in ("preset", "classifiers", "protocol", *DATASETS)}
        paths = [self.photos, self.root, self.index_list, self.class_order, self.validation_classes]
        typed = spellings_in([names, paths, self.set])
        object.__setattr__(self, "_spellings", typed | self._spellings)  # A copy gets paths that are absolute already.
        for name, value in names.items():
            object.__setattr__(self, name, _checked_name(name, value, self._given))
        parse_options(self)
        object.__setattr__(self, "validation_classes", _classes_or_file(self.validation_classes))
        if self.class_order == "novel" and self.train_seed is None:
            object.__setattr__(self, "train_seed", 0)  # All seeds have one base session, and so share one network.
        object.__setattr__(self, "set", _by_option_key(self.set))
        check_choice_of_plugins(self.plugins, self.preset, self.classifiers)
        has_repeats = len(frozenset(self.seeds)) < len(self.seeds)
        if has_repeats or not 1 <= len(self.seeds) <= MAX_SEEDS:
            raise FscilError(f"seeds must be from 1 to {MAX_SEEDS} different numbers.")

    def given(self, name: str) -> object:
        """Return the object that a program has given under this name, or None."""
        return self._given.get(name)

    def with_paths_of_preset(self, options: Mapping[str, object]) -> "Settings":
        """Return settings that spell the paths among the options of a preset's file as the user would have to."""
        texts = [value for value in conversion.plain_values(options) if isinstance(value, conversion.TextFromFile)]
        if not texts:
            return self
        typed_folder = os.path.dirname(self.with_typed_paths(self.preset))
        typed = {}
        for text in texts:
            path = conversion.as_path(text)
            is_relative = not os.path.isabs(os.path.expanduser(text))
            if text.strip() and (is_relative or path.is_relative_to(text.folder)):
                typed[str(path)] = os.path.join(typed_folder, os.path.relpath(path, text.folder))
        return attrs.evolve(self, spellings=typed | self._spellings)

    def with_typed_paths(self, value: Any, files: Iterable[Path] = ()) -> Any:
        """Return JSON in which each path is as the user typed it. Of other `files`, only the names are left."""
        return with_typed_paths(value, self._spellings, files)

    @property
    def holds_out_classes(self) -> bool:
        """Whether validation is on classes that the real run never learns."""
        return bool(self.validation_classes or self.validation_dataset)

    def base_seed(self, seed: int) -> int:
        """Return the seed that decides the base session and the trained networks in the run of `seed`."""
        return seed if self.train_seed is None else self.train_seed

    def as_json(self, role: Role) -> dict[str, Any]:
        """Return the settings that have this role, as a result holds them."""
        return {name: conversion.as_json(getattr(self, name)) for name in settings_with(role)}


SETTINGS = options_of(Settings)


def _checked_name(setting: str, value: object, given: Mapping[str, object]) -> object:
    """Unlike an option's text, a name has no spaces around it. A path in a file starts from that file's folder."""
    if not isinstance(value, str):
        return value
    if not value.strip():
        raise FscilError(f"{setting} must be some text, not {value!r}.")
    name = value.strip()
    is_unset = setting != "dataset" and name.lower() == "none"
    if not isinstance(value, conversion.TextFromFile) or name in given or is_unset:
        return name
    is_path = is_file_reference(name) or (setting in DATASETS and not registry.is_installed(name, ["dataset"]))
    return str(conversion.as_path(value)) if is_path else name


def _classes_or_file(value: object) -> tuple[str, ...] | Path | None:
    if value is None or (isinstance(value, str) and value.strip().lower() == "none"):
        return None
    if isinstance(value, os.PathLike) or (isinstance(value, str) and os.path.isfile(conversion.as_path(value))):
        return conversion.as_path(value)
    entries = conversion.convert(value, tuple[Any, ...])
    if not entries or not all(isinstance(entry, str | numbers.Integral) for entry in entries):
        raise FscilError(f"validation_classes must be a file or a list of names or numbers, not {value!r:.200}.")
    return tuple(str(entry).strip() for entry in entries)


def _by_option_key(options: Mapping[Any, Any] | None) -> dict[str, Any]:
    return {option_key(str(key)): value for key, value in (options or {}).items()}


def settings_with(*roles: Role) -> list[str]:
    """Return the names of the settings that have one of these roles."""
    return [field.name for field in attrs.fields(Settings) if field.metadata.get("role") in roles]


def metavar_of(name: str) -> str | None:
    return attrs.fields_dict(Settings)[name].metadata["metavar"]


def check_choice_of_plugins(plugins: object, preset: object, classifiers: str | None = None) -> None:
    if plugins is not None and preset:
        raise FscilError("Give plugins or a preset, not both. --set changes a preset's options.")
    if classifiers and not preset:
        raise FscilError("classifiers replaces a preset's classifiers. Without a preset, name them in plugins.")


def setting_name(key: str) -> str:
    """Return the setting that a user means by `key`, which may have hyphens, or say `seed` for `seeds`."""
    name = key.strip().replace("-", "_")
    if name == "seed":
        return "seeds"
    if name not in SETTINGS:
        raise FscilError(f"Unknown setting '{key}'. {registry.suggest(name, SETTINGS)}")
    return name


def names_plugins(values: Mapping[str, Any]) -> bool:
    """Say whether some settings choose the plugins, by a list or by a preset."""
    return "plugins" in values or "preset" in values


def override(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merge two groups of settings. If `overrides` chooses the plugins, the earlier choice is dropped whole."""
    dropped = settings_with(Role.PLUGINS) if names_plugins(overrides) else []
    merged = {name: value for name, value in values.items() if name not in dropped}
    merged.update(overrides)
    merged["set"] = _by_option_key(values.get("set")) | _by_option_key(overrides.get("set"))
    return merged
