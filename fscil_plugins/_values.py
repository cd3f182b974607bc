"""Turns what users type, on the command line or in TOML, into values of an annotated type."""

import math
import numbers
import os
import types
import typing
from pathlib import Path
from typing import Any

_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_WORDS = {bool: "true or false", int: "a whole number", float: "a finite number", str: "some text", Path: "a path"}


class FromFile(str):
    """Text from a config or grid file. As a path, it is relative to that file's folder."""

    folder = Path()


def as_path(value: str | os.PathLike[str]) -> Path:
    folder = value.folder if isinstance(value, FromFile) else Path()
    return Path(os.path.abspath(folder / Path(value).expanduser()))


def describe(kind: Any) -> str:
    """What a value of this type looks like, for messages and listings."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Literal:
        return "one of " + ", ".join(arguments)
    if origin is tuple:
        return f"a comma-separated list, each {describe(arguments[0])}"
    if origin in (typing.Union, types.UnionType):
        return " or ".join(describe(argument) for argument in arguments if argument is not type(None))
    return _WORDS.get(kind, str(kind))


def convert(value: object, kind: Any) -> Any:
    """`value` as a `kind`, or `ValueError`. Values of types that can't be typed pass unchanged."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    text = value.strip().lower() if isinstance(value, str) else None
    if origin in (typing.Union, types.UnionType):
        if type(None) in arguments and (value is None or text == "none"):
            return None
        return convert(value, arguments[0])
    if origin is tuple:
        if isinstance(value, str):
            value = [item for item in value.strip("[]() ").split(",") if item.strip()]
        items = value if isinstance(value, list | tuple | range) else [value]
        return tuple(convert(item, arguments[0]) for item in items)
    if origin is typing.Literal:
        choices = {choice.lower(): choice for choice in arguments}
        if text in choices:
            return choices[text]
    elif kind not in _WORDS:
        return value
    elif kind is bool:
        if str(value).strip().lower() in _BOOLEANS:
            return _BOOLEANS[str(value).strip().lower()]
    elif kind in (int, float):
        if isinstance(value, str | numbers.Real) and not isinstance(value, bool):
            return _number(value, kind)
    elif isinstance(value, str | os.PathLike) and text != "":
        return as_path(value) if kind is Path else str(value).strip()
    raise ValueError(value)


def _number(value: str | numbers.Real, kind: type) -> float:
    number = float(value)
    if not math.isfinite(number) or (kind is int and not number.is_integer()):
        raise ValueError(value)
    if kind is float:
        return number
    # Through a float, whole numbers past 2**53 would be rounded.
    return int(str(value)) if str(value).strip().isdecimal() else int(number)


def plain(value: object) -> Any:
    """A converted value as JSON holds it."""
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    return value if value is None or isinstance(value, int | float) else str(value)
