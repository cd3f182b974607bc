"""Validated attrs fields: the options of plugins and the settings of runs."""

import functools
import operator
import typing
from typing import Any

import attrs

from . import _values
from ._errors import FscilError

_BOUNDS = {"least": ("at least", operator.ge), "above": ("above", operator.gt), "most": ("at most", operator.le)}


def option(
    default: Any,
    help: str,
    *,
    least: float | None = None,
    above: float | None = None,
    most: float | None = None,
    recipe: bool = True,
) -> Any:
    """Declare an option, which users set with `--set ALIAS.NAME=VALUE`.

    Its annotation gives the type: bool, int, float, str, Path, a Literal of strings, a tuple of one of these, or one
    of these or None. `recipe=False` says that a backbone's or trainer's option changes neither the trained network nor
    its features, so that cached ones still serve. A subclass changes the default with a plain `name: type = value`.
    """
    metadata = {"help": help, "least": least, "above": above, "most": most, "recipe": recipe}
    return attrs.field(default=default, metadata=metadata)


@attrs.frozen
class Option:
    name: str
    type: Any
    default: Any
    help: str = ""
    least: float | None = None
    above: float | None = None
    most: float | None = None
    recipe: bool = True

    def parse(self, value: object) -> Any:
        try:
            parsed = _values.convert(value, self.type)
        except (ValueError, OverflowError):
            raise FscilError(f"{self.name} must be {_values.describe(self.type)}, not {value!r}.") from None
        for bound, (words, holds) in _BOUNDS.items():
            limit = getattr(self, bound)
            items = parsed if isinstance(parsed, tuple) else [parsed]
            if limit is not None and not all(item is None or holds(item, limit) for item in items):
                raise FscilError(f"{self.name} must be {words} {limit}, not {value!r}.")
        return parsed


def options_of(cls: type) -> dict[str, Option]:
    """A class's options by name. One that only changes a default keeps its parent's help and bounds."""
    return _read_options(cls)


@functools.cache
def _read_options(cls: type) -> dict[str, Option]:
    types = typing.get_type_hints(cls)
    declared = {
        field.name: field.metadata
        for parent in reversed(cls.__mro__)
        if attrs.has(parent)
        for field in attrs.fields(parent)
        if "help" in field.metadata
    }
    return {
        field.name: Option(field.name, types[field.name], field.default, **declared.get(field.name, {}))
        for field in attrs.fields(cls)
        if field.init
    }


def parse_options(instance: object) -> None:
    """Convert and check every option of a new instance, in place."""
    for name, declared in options_of(type(instance)).items():
        object.__setattr__(instance, name, declared.parse(getattr(instance, name)))


def option_values(instance: object, *, recipe_only: bool = False) -> dict[str, Any]:
    return {
        name: _values.plain(getattr(instance, name))
        for name, declared in options_of(type(instance)).items()
        if declared.recipe or not recipe_only
    }
