"""Converts what users type, on the command line or in TOML, to values of an annotated type, and back."""

import collections.abc
import contextlib
import enum
import itertools
import json
import math
import numbers
import os
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from .errors import FscilError

_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_TYPES_IN_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "some text",
    Path: "a path",
}
_UNIONS = (typing.Union, types.UnionType)
_MAPPINGS = (dict, collections.abc.Mapping)

# What each kind of annotated collection is made as.
_COLLECTIONS: dict[Any, type] = {
    tuple: tuple,
    list: list,
    set: set,
    frozenset: frozenset,
    collections.abc.Sequence: tuple,
    collections.abc.Collection: tuple,
    collections.abc.Iterable: tuple,
}


_LONGEST_RANGE = 100_000


class TextFromFile(str):
    """Text from a config or grid file. If it turns out to be a path, it is relative to that file's folder."""

    folder: Path

    def __new__(cls, text: str, folder: Path = Path()) -> "TextFromFile":
        instance = super().__new__(cls, text)
        instance.folder = folder
        return instance


def as_path(value: str | os.PathLike[str]) -> Path:
    """Return an absolute path, with `~` expanded."""
    if isinstance(value, TextFromFile):
        return Path(os.path.abspath(value.folder / os.path.expanduser(value.strip())))
    return Path(os.path.abspath(os.path.expanduser(value)))


def as_list(values: Iterable[Any]) -> list[Any]:
    """Return the values in a list. A range can be too long for that, though it takes no memory itself."""
    if isinstance(values, range) and values[_LONGEST_RANGE:]:
        raise FscilError(f"{values} is past the limit of {_LONGEST_RANGE:,} values.")
    return list(values)


def type_in_words(annotation: Any) -> str:
    """Say what a value of this type looks like, for messages and listings."""
    origin, arguments = _parts_of(annotation)
    if choices := _choices_of(annotation):
        if len(choices) == 1:
            return as_typed(choices[0])
        return "one of " + ", ".join(as_typed(choice) for choice in choices)
    if origin in _UNIONS:
        return " or ".join(type_in_words(argument) for argument in arguments if argument is not types.NoneType)
    if _has_fixed_length(origin, arguments):
        return "a comma-separated list of " + ", then ".join(map(type_in_words, arguments))
    if origin in _COLLECTIONS:
        return "a comma-separated list" + (f", each {type_in_words(arguments[0])}" if arguments else "")
    if origin in _MAPPINGS:
        return "a JSON object"
    if _is_any(origin):
        return "anything"
    return _TYPES_IN_WORDS.get(annotation, f"a Python object ({getattr(origin, '__name__', origin)})")


def convert(value: object, annotation: Any) -> Any:
    """Return `value` as the annotated type, or raise `ValueError`.

    A type that can't be typed, such as a function, takes any Python object as it is, but no text.
    """
    origin, arguments = _parts_of(annotation)
    if choices := _choices_of(annotation):
        return _to_choice(value, choices)
    if origin in _UNIONS:
        return _to_union(value, arguments)
    if origin in _COLLECTIONS:
        return _to_collection(value, origin, arguments)
    if origin in _MAPPINGS:
        return _to_dict(value, arguments)
    if annotation is bool:
        return _to_boolean(value)
    if annotation is int:
        return _to_integer(value)
    if annotation is float:
        return _to_float(value)
    if annotation is str:
        return _to_text(value)
    if annotation is Path:
        return _to_path(value)
    if isinstance(value, str) and not _is_any(origin):
        raise ValueError(value)
    return value


def takes_python_objects(annotation: Any) -> bool:
    """Say whether a type, or a part of it, is one that can't be typed."""
    origin, arguments = _parts_of(annotation)
    if origin in (*_UNIONS, *_COLLECTIONS, *_MAPPINGS):
        return any(takes_python_objects(argument) for argument in arguments if argument is not Ellipsis)
    return not (_choices_of(annotation) or origin in (*_TYPES_IN_WORDS, types.NoneType))


def _parts_of(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    """Split `list[int]` into `list` and `(int,)`. A plain type is its own origin."""
    return typing.get_origin(annotation) or annotation, typing.get_args(annotation)


def _is_any(origin: Any) -> bool:
    return origin in (Any, object)


def _has_fixed_length(origin: Any, arguments: tuple[Any, ...]) -> bool:
    return origin is tuple and len(arguments) > 1 and Ellipsis not in arguments


def _choices_of(annotation: Any) -> tuple[Any, ...]:
    """Return the values of a Literal or an Enum. Other types have none."""
    if typing.get_origin(annotation) is typing.Literal:
        return typing.get_args(annotation)
    if isinstance(annotation, enum.EnumType):
        return tuple(annotation)
    return ()


def _keyword(value: object) -> str | None:
    """Return text without regard to its case and the spaces around it, or None if the value isn't text."""
    return value.strip().lower() if isinstance(value, str) else None


def _to_union(value: object, members: tuple[Any, ...]) -> Any:
    """Take the first member that fits."""
    if types.NoneType in members and (value is None or _keyword(value) == "none"):
        return None
    for member in members:
        if member is not types.NoneType:
            with contextlib.suppress(ValueError):
                return convert(value, member)
    raise ValueError(value)


def _to_collection(value: object, origin: Any, arguments: tuple[Any, ...]) -> Any:
    if value is None:
        return None  # Many authors write `sizes: list[int] = None`.
    items: list[object]
    if isinstance(value, str):
        items = [item.strip() for item in _without_enclosing_brackets(value.strip()).split(",") if item.strip()]
        if isinstance(value, TextFromFile):
            items = [TextFromFile(str(item), value.folder) for item in items]
    elif isinstance(value, list | tuple | range | set | frozenset):
        items = as_list(value)
    else:
        items = [value]
    item_types = arguments if _has_fixed_length(origin, arguments) else (arguments[:1] or (Any,)) * len(items)
    converted = [convert(item, item_type) for item, item_type in zip(items, item_types, strict=True)]
    keeps_its_type = isinstance(value, list) and isinstance(value, origin)  # A list is a Sequence already.
    return converted if keeps_its_type else _COLLECTIONS[origin](converted)


def _without_enclosing_brackets(text: str) -> str:
    """Remove one pair that encloses the whole list. In "[CLS] photo,crane (bird)" there is none."""
    if text[:1] + text[-1:] not in ("[]", "()"):
        return text
    depths = itertools.accumulate((character == text[0]) - (character == text[-1]) for character in text[:-1])
    return text[1:-1] if all(depths) else text


def _to_dict(value: object, arguments: tuple[Any, ...]) -> dict[Any, Any] | None:
    if value is None:
        return None
    mapping = json.loads(value) if isinstance(value, str) else value
    if not isinstance(mapping, Mapping):
        raise ValueError(value)
    key_type, value_type = arguments or (Any, Any)
    return {convert(key, key_type): convert(item, value_type) for key, item in mapping.items()}


def _to_choice(value: object, choices: tuple[Any, ...]) -> Any:
    for choice in choices:
        spellings = [choice, choice.value] if isinstance(choice, enum.Enum) else [choice]
        if any(as_typed(spelling).lower() == as_typed(value).strip().lower() for spelling in spellings):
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
    if math.isnan(number):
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


def _to_text(value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ValueError(value)
    return str(os.fspath(value))


def _to_path(value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or _keyword(value) == "":
        raise ValueError(value)
    return as_path(value)


def plain_values(value: object) -> Iterator[object]:
    """Yield a value itself or, if it is a collection or a mapping, the values within it at any depth."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from plain_values(item)
    else:
        yield value


def is_python_object(value: object) -> bool:
    """Say whether a plain value is something that neither users nor files can spell, such as a function."""
    return not (value is None or isinstance(value, numbers.Real | str | Path | enum.Enum))


def as_json(value: object, spell: Callable[[Path], str] = str) -> Any:
    """Return a converted value as JSON holds it. A Python object is only named, and infinity is "inf"."""
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, tuple | list):
        return [as_json(item, spell) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((as_json(item, spell) for item in value), key=str)
    if isinstance(value, Mapping):
        return {str(as_json(key)): as_json(item, spell) for key, item in value.items()}
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if is_python_object(value):
        return f"<{getattr(value, '__name__', type(value).__name__)}>"
    return spell(value) if isinstance(value, Path) else str(value)


def as_typed(value: object) -> str:
    """Return a value as a user would type it."""
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, list | tuple):
        return ",".join(as_typed(item) for item in value)
    if isinstance(value, dict):
        return json.dumps(as_json(value))
    if isinstance(value, float):
        return f"{value:g}"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return str(value)
