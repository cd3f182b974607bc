"""Describes a class as the running program has it, with all that its code reaches.

A script's `WIDTH = int(sys.argv[1])` is the same text with every width, and a notebook's class has no file at all.
"""

import contextlib
import copyreg
import dis
import hashlib
import sys
from collections.abc import Collection, Iterator
from pathlib import PurePath
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

from loguru import logger
from torch import Tensor

from .._common.tensors import checksum


class Reach:
    """The classes, functions and values that a class leads to. Those of libraries are only named.

    Attributes:
        words: all of it but the methods named in `cut`, as text that is the same in every process.
        mentions: the names and the strings in its code.
    """

    def __init__(self, cls: type, own_modules: Collection[str], cut: Collection[str]) -> None:
        self.words: list[str] = []
        self.mentions: set[str] = set()
        self._own_modules = own_modules
        self._cut = cut
        self._seen: dict[int, tuple[int, object]] = {}
        self._follow(cls)

    def _follow(self, value: object) -> None:
        if value is None or isinstance(value, int | float | complex | str | bytes | PurePath):
            text = hashlib.sha256(value).hexdigest() if isinstance(value, bytes) else value
            self.words.append(f"{type(value).__name__} {text}")
        elif id(value) in self._seen:
            self.words.append(f"#{self._seen[id(value)][0]}")
        else:
            if not isinstance(value, tuple | frozenset):  # Whether equal ones are one object is up to Python.
                self._seen[id(value)] = (len(self.words), value)
            parts = self._parts_of(value)
            self.words.append(f"{type(value).__name__} of {len(parts)}")
            for part in parts:
                self._follow(part)

    def _parts_of(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple, dict, MappingProxyType):
            return list(value if isinstance(value, list | tuple) else value.items())
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if isinstance(value, Tensor):
            return [checksum({"": value.detach().to_dense().cpu().contiguous()}, {})]
        if isinstance(value, CodeType):
            self.mentions.update(value.co_names, (text for text in value.co_consts if isinstance(text, str)))
            return [value.co_code, value.co_names, value.co_consts]
        if isinstance(value, ModuleType):
            return self._members_of(value) if value.__name__ in self._own_modules else [value.__name__]
        if isinstance(value, type):
            is_own = value.__module__ in self._own_modules
            return [value.__qualname__, *([value.__bases__, self._members_of(value)] if is_own else [value.__module__])]
        if isinstance(value, FunctionType):
            return self._parts_of_function(value)
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, staticmethod | classmethod | MethodType):
            return [value.__func__, getattr(value, "__self__", None)]
        if value is not logger:
            with contextlib.suppress(TypeError):  # Not all objects can be copied: an open file or a lock can't.
                reduce = copyreg.dispatch_table.get(type(value), lambda value: value.__reduce_ex__(4))
                copy = [list(part) if isinstance(part, Iterator) else part for part in reduce(value)]
                return [*copy, getattr(value, "__dict__", {}).get("__wrapped__")]
        return [getattr(value, "__dict__", None)] if type(value).__module__ in self._own_modules else []

    def _members_of(self, holder: object) -> list[Any]:
        members = [(name, member) for name, member in vars(holder).items() if name not in self._cut]
        return [(name, member) for name, member in members if isinstance(member, FunctionType) or name[:2] != "__"]

    def _parts_of_function(self, function: FunctionType) -> list[Any]:
        variables = function.__globals__
        parts: list[Any] = [function.__qualname__, getattr(function, "__wrapped__", None)]
        if variables.get("__name__") not in self._own_modules:
            return parts
        parts += [function.__defaults__, function.__kwdefaults__, vars(function)]
        if function.__code__.co_filename.startswith("<attrs"):  # Its code differs from process to process.
            return parts
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                parts.append(cell.cell_contents)
        code = function.__code__
        names = set(_names_in(code, "LOAD_GLOBAL"))
        read = [variables.get(name) for name in sorted(variables if "globals" in names else names) if name[:2] != "__"]
        imported = [sys.modules.get(name) for name in _names_in(code, "IMPORT_NAME") if name in self._own_modules]
        return [*parts, code, read, imported]


def _names_in(code: CodeType, operation: str) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == operation)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant, operation)
