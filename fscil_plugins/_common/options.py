"""Validated attrs fields. The options of plugins and the settings of a run are declared with them."""

import functools
import inspect
import reprlib
import sys
import types
import typing
from pathlib import Path
from typing import Any

import attrs

from . import conversion
from .errors import FscilError

_METADATA_KEY = "fscil option"

# Messages quote a value, which may be of any size.
_SHORT = reprlib.Repr()
_SHORT.maxstring = 200


def option(
    default: Any,
    help: str,
    *,
    least: float | None = None,
    above: float | None = None,
    most: float | None = None,
    recipe: bool = True,
    output: bool = False,
) -> Any:
    """Declare an option, which users set with `--set ALIAS.NAME=VALUE`.

    The annotation gives the option's type: bool, int, float, str, Path, a Literal, an Enum, or a tuple, list, set, dict
    or union of these and None. An option of any other type, such as a function, can be set only from Python. A subclass
    changes the default with a plain `name = value`.

    Args:
        default: the value if the user gives none.
        help: a sentence for `fscil plugins NAME`.
        least: the smallest value allowed.
        above: a bound that the value must exceed.
        most: the largest value allowed.
        recipe: False says that a backbone's or trainer's option changes neither the trained network nor its features,
            so that cached ones stay valid.
        output: True says that the option names a file or a folder which the plugin writes, such as a log. Otherwise
            what it names counts as input, and cached work is done again when that changes.
    """
    metadata = option_metadata(help, least=least, above=above, most=most, recipe=recipe, output=output)
    return attrs.field(default=default, metadata=metadata)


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
    output: bool = False

    @property
    def is_path(self) -> bool:
        """Whether its value can be a path."""
        is_union = typing.get_origin(self.type) in (typing.Union, types.UnionType)
        return self.type is Path or (is_union and Path in typing.get_args(self.type))

    def parse(self, value: object) -> Any:
        """Convert a value to the option's type, and check it against the bounds."""
        try:
            parsed = conversion.convert(value, self.type)
        except (ValueError, OverflowError, RecursionError):
            expected = conversion.type_in_words(self.type)
            raise FscilError(f"{self.name} must be {expected}, not {_SHORT.repr(value)}.") from None
        for item in conversion.plain_values(parsed):
            if bound := self._broken_bound(item):
                raise FscilError(f"{self.name} must be {bound}, not {_SHORT.repr(value)}.")
        return parsed

    def _broken_bound(self, number: Any) -> str | None:
        if not isinstance(number, int | float):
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
    options = {}
    for field in attrs.fields(cls):
        if field.init and not field.name.startswith("_"):
            details = declarations.get(field.name, {})
            options[field.name] = Option(field.name, _type_of(field, cls), field.default, **details)
    return options


def _type_of(field: "attrs.Attribute[Any]", cls: type) -> Any:
    """Evaluate one field's annotation. Those of other fields may name what only type checkers import."""
    owner = next(parent for parent in cls.__mro__ if field.name in inspect.get_annotations(parent))
    annotated = types.SimpleNamespace(__annotations__={field.name: field.type})
    module_names = getattr(sys.modules.get(owner.__module__), "__dict__", {})
    try:
        return typing.get_type_hints(annotated, module_names, dict(vars(owner)))[field.name]
    except NameError as error:
        raise FscilError(f"The type of the option {field.name} of {cls.__name__} is unknown: {error}.") from error


def annotate_changed_defaults(cls: type) -> None:
    """Give an annotation to each `name = value` that overrides an inherited option. attrs would ignore it otherwise.

    This must run before attrs makes the class. It takes defaults from mixins too.
    """
    annotations = inspect.get_annotations(cls)
    for name, (parent, field) in _inherited_options(cls).items():
        nearer_classes = cls.__mro__[: cls.__mro__.index(parent)]
        defaults = [vars(nearer)[name] for nearer in nearer_classes if name in vars(nearer)]
        is_declared = name in annotations and "ClassVar" not in str(annotations[name])
        if defaults and not is_declared and not hasattr(defaults[0], "__get__"):  # A method is no default.
            annotations[name] = _type_of(field, parent)
            setattr(cls, name, defaults[0])
    cls.__annotations__ = annotations


def _inherited_options(cls: type) -> dict[str, tuple[type, "attrs.Attribute[Any]"]]:
    """Return for each option of a class's parents the nearest parent that declares it, with its field."""
    inherited = {}
    for parent in reversed(cls.__mro__[1:]):
        for field in vars(parent).get("__attrs_attrs__", ()):
            if field.init and not field.inherited:
                inherited[field.name] = (parent, field)
    return inherited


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


def option_key(key: str) -> str:
    """Return `ALIAS.OPTION` in its one spelling, since users may write an option with hyphens."""
    alias, dot, name = key.strip().rpartition(".")
    return alias + dot + name.replace("-", "_")
