"""Reads the tables `[tune]`, `[report]` and `[datasets]` of a grid file."""

import math
from collections.abc import Collection
from pathlib import Path
from typing import Any

import attrs

import fscil_registry as registry

from .._benchmark.config_file import flatten, is_option, read_run_table, setting_or_option
from .._common.errors import FscilError
from .._results.style import Style

MAX_TRIALS = 10_000

_DEFAULT_FIGURE = "harmonic"
_REPORT_KEYS = tuple(attrs.fields_dict(Style))


@attrs.frozen
class Tune:
    """The table `[tune]`: the figure to choose `by`, and the values to try for each `ALIAS.OPTION`, as typed."""

    by: str
    options: dict[str, list[Any]]

    def lists_for(self, keys: Collection[str]) -> dict[str, list[Any]]:
        """Return the lists of those of these options that are tuned."""
        return {key: values for key, values in self.options.items() if key in keys}

    def without(self, keys: Collection[str]) -> "Tune":
        return Tune(self.by, {key: values for key, values in self.options.items() if key not in keys})


def read_tune(table: object, set_elsewhere: Collection[str]) -> Tune:
    """Return the table `[tune]`. `set_elsewhere` has the options that the file sets for all cells or along an axis."""
    if not isinstance(table, dict):
        raise FscilError("[tune] must be a table.")
    entries = flatten(table)
    by = entries.pop("by", _DEFAULT_FIGURE)
    if not isinstance(by, str):
        raise FscilError(f'[tune] chooses by one figure, as in by = "{_DEFAULT_FIGURE}", and not by {by!r}.')
    if table and not entries:
        raise FscilError('[tune] has no option to try. Add one, as in "teen.alpha" = [0.1, 0.5, 0.9].')
    options: dict[str, list[Any]] = {}
    for typed_key, values in entries.items():
        _check_list(typed_key, values)
        key = setting_or_option(typed_key)
        if key in options:
            raise FscilError(f"[tune] has '{key}' twice.")
        if key in set_elsewhere:
            raise FscilError(f"'{key}' is under [tune], and also under [run] or an axis. Keep one.")
        options[key] = values
    _check_size(options)
    return Tune(by.strip(), options)


def _check_list(key: str, values: object) -> None:
    if not is_option(key):
        raise FscilError(f"[tune] takes `by` and plugins' options, as ALIAS.OPTION, and '{key}' is neither.")
    if not isinstance(values, list) or not values:
        raise FscilError(f"[tune] needs a list of at least one value for '{key}', such as [0.1, 0.5], not {values!r}.")
    if len(set(map(repr, values))) < len(values):
        raise FscilError(f"[tune] has a value of '{key}' twice.")


def _check_size(options: dict[str, list[Any]]) -> None:
    """One plugin's lists are always crossed. Which plugins meet in a cell is only known later."""
    lengths_by_alias: dict[str, list[int]] = {}
    for key, values in options.items():
        lengths_by_alias.setdefault(key.rpartition(".")[0], []).append(len(values))
    for lengths in lengths_by_alias.values():
        check_number_of_trials(math.prod(lengths))


def check_number_of_trials(trials: int) -> None:
    if trials > MAX_TRIALS:
        raise FscilError(f"[tune] makes {trials:,} trials, and the limit is {MAX_TRIALS:,}. Shorten its lists.")


def read_report(table: object) -> Style:
    if not isinstance(table, dict):
        raise FscilError("[report] must be a table.")
    if unknown := [key for key in table if key not in _REPORT_KEYS]:
        raise FscilError(f"[report] has no key '{unknown[0]}'. {registry.suggest(unknown[0], _REPORT_KEYS)}")
    baseline = table.get("baseline")
    if baseline is not None and not _is_text(baseline):
        raise FscilError(f'[report] takes one method as its baseline, as in baseline = "teen", not {baseline!r}.')
    all_names: dict[str, Any] = {}
    for key in ("names", "latex"):
        names = table.get(key, {})
        if not isinstance(names, dict) or not all(map(_is_text, flatten(names).values())):
            raise FscilError(f'[report] takes {key} as a table of texts, as in {key} = {{ "mine.py:Head" = "Ours" }}.')
        all_names[key] = {label: name.strip() for label, name in flatten(names).items()}
    if any(character < " " for name in all_names["latex"].values() for character in name):
        raise FscilError("A name under [report] latex has a control character. Put single quotes around backslashes.")
    return Style(**table | all_names)


def read_datasets(table: object, folder: Path, axes: Collection[str]) -> dict[str, dict[str, Any]]:
    """Return the settings of each data set that the table `[datasets]` names."""
    if not isinstance(table, dict) or not all(isinstance(one, dict) and "dataset" in one for one in table.values()):
        raise FscilError('Each [datasets.NAME] is a table of settings, with one such as dataset = "cub.safetensors".')
    datasets = {name: read_run_table(settings, folder) for name, settings in table.items()}
    for name, settings in datasets.items():
        for key in [*settings, *settings["set"]]:
            if key == "seeds" or (key in axes and key != "dataset"):
                raise FscilError(f"[datasets.{name}] can't set '{key}', since the grid's cells differ in that.")
    return datasets


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())
