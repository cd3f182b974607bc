"""Converts what users type, on the command line or in TOML, to values of an annotated type, and back."""

import math
import numbers
import os
import types
import typing
from pathlib import Path
from typing import Any

_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_TYPES_IN_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a finite number",
    str: "some text",
    Path: "a path",
}
_UNIONS = (typing.Union, types.UnionType)


class TextFromFile(str):
    """Text from a config or grid file. If it turns out to be a path, it is relative to that file's folder."""

    folder = Path()


def as_path(value: str | os.PathLike[str]) -> Path:
    """Return an absolute path, with `~` expanded."""
    folder = value.folder if isinstance(value, TextFromFile) else Path()
    return Path(os.path.abspath(folder / Path(value).expanduser()))


def type_in_words(annotation: Any) -> str:
    """Say what a value of this type looks like, for messages and listings."""
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if origin is typing.Literal:
        return "one of " + ", ".join(arguments)
    if origin is tuple:
        return f"a comma-separated list, each {type_in_words(arguments[0])}"
    if origin in _UNIONS:
        return " or ".join(type_in_words(argument) for argument in arguments if argument is not types.NoneType)
    return _TYPES_IN_WORDS.get(annotation, str(annotation))


def convert(value: object, annotation: Any) -> Any:
    """Return `value` as the annotated type, or raise `ValueError`. A type that users can't type is left alone."""
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if origin in _UNIONS:
        return _to_union(value, arguments)
    if origin is tuple:
        return _to_tuple(value, arguments[0])
    if origin is typing.Literal:
        return _to_choice(value, arguments)
    if annotation is bool:
        return _to_boolean(value)
    if annotation is int:
        return _to_integer(value)
    if annotation is float:
        return _to_float(value)
    if annotation is str:
        return str(_require_text(value)).strip()
    if annotation is Path:
        return as_path(_require_text(value))
    return value


def _keyword(value: object) -> str | None:
    """Return text without regard to its case and the spaces around it, or None if the value isn't text."""
    return value.strip().lower() if isinstance(value, str) else None


def _to_union(value: object, members: tuple[Any, ...]) -> Any:
    if types.NoneType in members and (value is None or _keyword(value) == "none"):
        return None
    return convert(value, members[0])


def _to_tuple(value: object, item_type: Any) -> tuple[Any, ...]:
    items: list[object]
    if isinstance(value, str):
        items = [item for item in value.strip("[]() ").split(",") if item.strip()]
    elif isinstance(value, list | tuple | range):
        items = list(value)
    else:
        items = [value]
    return tuple(convert(item, item_type) for item in items)


def _to_choice(value: object, choices: tuple[Any, ...]) -> Any:
    for choice in choices:
        if choice.lower() == _keyword(value):
            return choice
    raise ValueError(value)


def _to_boolean(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in _BOOLEANS:
        raise ValueError(value)
    return _BOOLEANS[word]


def _to_float(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        raise ValueError(value)
    number = float(value)
    if not math.isfinite(number):
        raise ValueError(value)
    return number


def _to_integer(value: object) -> int:
    number = _to_float(value)
    if not number.is_integer():
        raise ValueError(value)
    digits = str(value).strip()
    if digits.isdecimal():
        return int(digits)  # The float has rounded whole numbers past 2**53.
    return int(number)


def _require_text(value: object) -> str | os.PathLike[str]:
    if not isinstance(value, str | os.PathLike) or _keyword(value) == "":
        raise ValueError(value)
    return value


def as_json(value: object) -> Any:
    """Return a converted value as JSON holds it."""
    if isinstance(value, tuple | list):
        return [as_json(item) for item in value]
    if value is None or isinstance(value, int | float):
        return value
    return str(value)


def as_typed(value: object) -> str:
    """Return a value as a user would type it."""
    if isinstance(value, list | tuple):
        return ",".join(as_typed(item) for item in value)
    if isinstance(value, float):
        return f"{value:g}"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return str(value)
