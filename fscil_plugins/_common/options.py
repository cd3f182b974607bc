"""Validated attrs fields. The options of plugins and the settings of a run are declared with them."""

import functools
import typing
from pathlib import Path
from typing import Any

import attrs

from . import conversion
from .errors import FscilError

_METADATA_KEY = "fscil option"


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

    The annotation gives the option's type: bool, int, float, str, Path, a Literal of strings, a tuple of one of these,
    or one of these or None. A subclass changes the default with a plain `name: type = value`.

    Args:
        default: the value if the user gives none.
        help: a sentence for `fscil plugins NAME`.
        least: the smallest value allowed.
        above: a bound that the value must exceed.
        most: the largest value allowed.
        recipe: False says that a backbone's or trainer's option changes neither the trained network nor its features,
            so that cached ones stay valid.
    """
    return attrs.field(
        default=default, metadata=option_metadata(help, least=least, above=above, most=most, recipe=recipe)
    )


def option_metadata(help: str, **details: Any) -> dict[str, Any]:
    """Return the metadata that makes an attrs field an option. `details` are fields of `Option`."""
    return {_METADATA_KEY: {"help": help, **details}}


@attrs.frozen
class Option:
    """All that a class declares about one of its options. `option` explains the fields."""

    name: str
    type: Any
    default: Any
    help: str = ""
    least: float | None = None
    above: float | None = None
    most: float | None = None
    recipe: bool = True

    @property
    def is_path(self) -> bool:
        return self.type in (Path, Path | None)

    def parse(self, value: object) -> Any:
        """Convert a value to the option's type, and check it against the bounds."""
        try:
            parsed = conversion.convert(value, self.type)
        except (ValueError, OverflowError):
            raise FscilError(f"{self.name} must be {conversion.type_in_words(self.type)}, not {value!r}.") from None
        items = parsed if isinstance(parsed, tuple) else [parsed]
        for item in items:
            if bound := self._broken_bound(item):
                raise FscilError(f"{self.name} must be {bound}, not {value!r}.")
        return parsed

    def _broken_bound(self, number: Any) -> str | None:
        if number is None:
            return None
        if self.least is not None and number < self.least:
            return f"at least {self.least}"
        if self.above is not None and number <= self.above:
            return f"above {self.above}"
        if self.most is not None and number > self.most:
            return f"at most {self.most}"
        return None


def options_of(cls: type) -> dict[str, Option]:
    """Return a class's options by name. An option that only changes a default keeps its parent's help and bounds."""
    return _read_options(cls)


@functools.cache
def _read_options(cls: type) -> dict[str, Option]:
    declarations = {}
    for parent in reversed(cls.__mro__):
        if attrs.has(parent):
            for field in attrs.fields(parent):
                if _METADATA_KEY in field.metadata:
                    declarations[field.name] = field.metadata[_METADATA_KEY]
    annotations = typing.get_type_hints(cls)
    return {
        field.name: Option(field.name, annotations[field.name], field.default, **declarations.get(field.name, {}))
        for field in attrs.fields(cls)
        if field.init
    }


def parse_options(instance: object) -> None:
    """Convert and check every option of a new instance, in place."""
    for name, declared in options_of(type(instance)).items():
        object.__setattr__(instance, name, declared.parse(getattr(instance, name)))


def option_values(instance: object) -> dict[str, Any]:
    """Return an instance's options by name, as they would be passed to its class."""
    return {name: getattr(instance, name) for name in options_of(type(instance))}


def options_as_json(instance: object) -> dict[str, Any]:
    """Return an instance's options by name, as results and model files hold them."""
    return {name: conversion.as_json(value) for name, value in option_values(instance).items()}
