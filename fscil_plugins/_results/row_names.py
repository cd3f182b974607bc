"""What the rows of a report are called, and which row a user means by a name.

A row's label is made of its axes, such as "dino,Ours=mine.py:Head Ours.power=2". Its name is what tables and legends
show: aliases stand alone in it, and a grid's `[report] names` replace any part of it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import fscil_registry as registry

from .._common.errors import FscilError, listing
from .._common.settings import Role, settings_with
from .provenance import Config, data_of

# What tells a result from its neighbours, by the name of a setting, by `ALIAS.OPTION` or by "seed".
Axes = Mapping[str, Any]


def axes_text(axes: Axes) -> str:
    """Return axes as a label, such as "dino,teen teen.alpha=0.5". Axes without a value are left out."""
    return " ".join(_word(axis, value) for axis, value in axes.items() if value is not None)


def names_plugins(axis: str) -> bool:
    return axis in settings_with(Role.PLUGINS)


def _word(axis: str, value: object) -> str:
    return str(value) if names_plugins(axis) else f"{axis}={value}"


def row_axes(axes: Axes, config: Config) -> Axes:
    """Return the axes that a result's row is named after, which leave out the seed and what its section shares."""
    shared = {*data_of(config), "seed"}
    own = {axis: value for axis, value in axes.items() if axis not in shared and value is not None}
    return own or {"plugins": config["plugins"]}


def display_name(axes: Axes, names: Mapping[str, str], as_text: Callable[[str], str] = str) -> str:
    """Return a row's name. A key of `names` is a whole label, a list of plugins, one plugin, or `AXIS=VALUE`.

    The parts that no name replaces go through `as_text`.
    """
    if whole := name_given_to(axes_text(axes), names):
        return whole
    words = []
    for axis, value in axes.items():
        if value is None:
            continue
        word = _word(axis, value)
        if name := name_given_to(word, names):
            words.append(name)
        elif names_plugins(axis):
            words.append(",".join(_name_of_plugin(item, names, as_text) for item in word.split(",")))
        else:
            words.append(as_text(word))
    return " ".join(words)


def name_given_to(text: str, names: Mapping[str, str]) -> str | None:
    return {_comparable(key): name for key, name in names.items()}.get(_comparable(text))


def _name_of_plugin(item: str, names: Mapping[str, str], as_text: Callable[[str], str]) -> str:
    given = (name_given_to(spelling, names) for spelling in _spellings_of_plugin(item))
    alias, _, reference = item.rpartition("=")
    return next(filter(None, given), as_text(alias.strip() or reference))


def _spellings_of_plugin(item: str) -> list[str]:
    """Return what users may call one item of a list of plugins, the most exact first."""
    alias, _, reference = item.rpartition("=")
    return [spelling for spelling in (item, alias, reference, reference.rpartition(":")[2]) if spelling]


def _comparable(text: str) -> str:
    return "".join(text.split()).casefold()


def unused_names(rows: Sequence[Axes], names: Mapping[str, str]) -> list[str]:
    """Return the keys of `names` that stand for no part of any of these rows."""
    parts = {_comparable(part) for axes in rows for part in _parts_of(axes)}
    return [key for key in names if _comparable(key) not in parts]


def _parts_of(axes: Axes) -> list[str]:
    parts = [axes_text(axes), *(_word(axis, value) for axis, value in axes.items())]
    for item in _plugins_of(axes):
        parts += _spellings_of_plugin(item)
    return parts


def _plugins_of(axes: Axes) -> list[str]:
    return [item for axis, value in axes.items() if names_plugins(axis) for item in str(value).split(",")]


def find_baseline(wanted: str, rows: Mapping[str, Axes], names: Mapping[str, str]) -> str:
    """Return the label of the one row that a user means. `rows` has each row's axes by its label.

    A row may be given by its label or its name, else by the plugins that not all rows have, else by any part of it.
    """
    if wanted in rows:
        return wanted
    shared = set.intersection(*(set(_plugins_of(axes)) for axes in rows.values()))

    def own_plugins(axes: Axes) -> list[str]:
        own = [item for item in _plugins_of(axes) if item not in shared]
        return _spellings_of_plugin(own[0]) if len(own) == 1 else [",".join(own)]

    for spellings_by_label in (
        {label: [label, display_name(axes, names), display_name(axes, {})] for label, axes in rows.items()},
        {label: own_plugins(axes) for label, axes in rows.items()},
        {label: _parts_with_names(axes, names) for label, axes in rows.items()},
    ):
        found = [label for label, spellings in spellings_by_label.items() if _is_among(wanted, spellings)]
        if len(found) == 1:
            return found[0]
        if found:
            raise FscilError(f"The baseline '{wanted}' fits several methods. Give one of: {_quoted(found)}.")
    raise FscilError(f"The baseline '{wanted}' is none of the methods. {registry.suggest(wanted, rows)}")


def _parts_with_names(axes: Axes, names: Mapping[str, str]) -> list[str]:
    parts = _parts_of(axes)
    return parts + [name for key, name in names.items() if _is_among(key, parts)]


def _is_among(text: str, spellings: Iterable[str]) -> bool:
    return _comparable(text) in map(_comparable, spellings)


def _quoted(labels: Iterable[str]) -> str:
    return listing(f"'{label}'" for label in labels)
