"""Reads the tables `[tune]` and `[report]` of a grid file."""

import math
from collections.abc import Collection
from typing import Any

import attrs

import fscil_registry as registry

from .._benchmark.config_file import flatten, is_option, setting_or_option
from .._common.errors import FscilError

MAX_TRIALS = 10_000

_DEFAULT_FIGURE = "harmonic"
_REPORT_KEYS = ("baseline", "names")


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


def read_report(table: object) -> tuple[str | None, dict[str, str]]:
    """Return the baseline and the display names of the table `[report]`."""
    if not isinstance(table, dict):
        raise FscilError("[report] must be a table.")
    if unknown := [key for key in table if key not in _REPORT_KEYS]:
        raise FscilError(f"[report] has no key '{unknown[0]}'. {registry.suggest(unknown[0], _REPORT_KEYS)}")
    baseline = table.get("baseline")
    if baseline is not None and not _is_text(baseline):
        raise FscilError(f'[report] takes one method as its baseline, as in baseline = "teen", not {baseline!r}.')
    names = table.get("names", {})
    if not isinstance(names, dict) or not all(map(_is_text, flatten(names).values())):
        raise FscilError('[report] takes names as a table of texts, as in names = { "mine.py:Head" = "Ours" }.')
    return baseline, {key: name.strip() for key, name in flatten(names).items()}


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())
