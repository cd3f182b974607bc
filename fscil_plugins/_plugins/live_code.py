"""Finds what a class's code reaches in the running program, which its text doesn't tell.

A script's `WIDTH = int(sys.argv[1])` is the same text with every width, and a notebook's class has no file at all.
"""

import argparse
import contextlib
import enum
import hashlib
import numbers
import uuid
from collections.abc import Collection, Mapping
from pathlib import PurePath
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor, nn

from .._common.tensors import checksum
from .function_facts import facts_of

_SCALARS = (type(None), numbers.Number, str, bytes, PurePath, range, torch.dtype, torch.device)

# For each class, the objects that its code reached when it was last looked at, and the version that it had then.
_versions: dict[type, tuple[list[object], str]] = {}


@attrs.define
class _Names:
    """What the functions that were reached so far do with names, as `FunctionFacts` describes it."""

    attributes_read: frozenset[str] = frozenset()
    variables_changed: frozenset[str] = frozenset()
    attributes_changed: frozenset[str] = frozenset()


class Reach:
    """All that a class's code reaches through global variables, closures and attributes.

    It follows the functions, classes and objects of the author's modules. What the code itself changes, such as a
    counter or a table of results, is no input to it and is left out.

    Attributes:
        values: the data among it, such as numbers and tensors, as text that is the same in every process.
        objects: the rest of it.
    """

    def __init__(self, cls: type, own_modules: Collection[str]) -> None:
        self.objects: list[object] = []
        self._data: list[object] = []
        self._own_modules = own_modules
        self._followed: dict[int, object] = {}
        self._names = _Names()
        self._known = _Names()
        try:
            self._follow_until_settled(cls)
            self.values = [_text_of(value) for value in self._data]
        except Exception:  # Some object of the author's can't be read, so nothing is known.
            self.values = [uuid.uuid4().hex]

    def _follow_until_settled(self, cls: type) -> None:
        """A function that is found late can say that an attribute counts, or that a variable doesn't."""
        while True:
            self._known = attrs.evolve(self._names)
            self._follow(cls)
            if self._known == self._names:
                break
            self._data.clear()
            self.objects.clear()
            self._followed.clear()

    def _follow(self, value: object) -> None:
        if _is_data(value):
            self._data.append(value)
            return
        if id(value) in self._followed:
            return
        if not isinstance(value, tuple):  # Whether equal tuples are one object is up to Python.
            self._followed[id(value)] = value
        if isinstance(value, Mapping):
            self._follow(list(value.items()))
        elif isinstance(value, set | frozenset):
            self._follow(sorted(value, key=repr))
        elif isinstance(value, list | tuple):
            self._data.append(f"{len(value)} items")
            for item in value:
                self._follow(item)
        else:
            self.objects.append(value)
            self._look_into(value)

    def _look_into(self, value: Any) -> None:
        if isinstance(value, ModuleType):
            self.objects.append(getattr(value, "__spec__", None))  # A reload makes a new spec.
            if value.__name__ in self._own_modules:
                self._follow_attributes(value)
        elif isinstance(value, type):
            if value.__module__ in self._own_modules:
                self._follow_members(value)
        elif isinstance(value, nn.Module):
            self._follow([value.state_dict(), type(value), *value.children()])
            self._follow_attributes(value)
        elif isinstance(value, argparse.Namespace | SimpleNamespace) or type(value).__module__ in self._own_modules:
            self._follow(type(value))
            self._follow_attributes(value)
        elif callable(value):
            if "__wrapped__" in getattr(value, "__dict__", {}):  # A decorator has hidden the function.
                self._follow(value.__wrapped__)
            if isinstance(value, FunctionType) and value.__globals__.get("__name__") in self._own_modules:
                self._follow_variables(value)

    def _follow_attributes(self, holder: object) -> None:
        """Follow only those that the code mentions, so that a script's `args.seed` doesn't count for `args.width`."""
        slots = {name: getattr(holder, name, None) for name in getattr(type(holder), "__slots__", ())}
        fields = slots | dict(getattr(holder, "__dict__", {}))
        for name in sorted(self._known.attributes_read & fields.keys()):
            if not name.startswith("__") and name not in self._known.variables_changed:
                self._follow(fields[name])

    def _follow_members(self, cls: type) -> None:
        self._follow(cls.__bases__)
        for name, member in list(vars(cls).items()):
            is_pythons_own = name.startswith("_") and name.endswith("_")
            is_input = not is_pythons_own and name not in self._known.attributes_changed
            if isinstance(member, property):
                self._follow(member.fget)
            elif isinstance(member, staticmethod | classmethod):
                self._follow(member.__func__)
            elif isinstance(member, FunctionType) or is_input:
                self._follow(member)

    def _follow_variables(self, function: FunctionType) -> None:
        code = function.__code__
        if code.co_filename.startswith(("<attrs", "<string>")) and function.__name__.startswith("__"):
            return  # attrs and dataclasses generate such methods.
        facts = facts_of(code)
        self._names.attributes_read |= facts.attributes_read
        self._names.variables_changed |= facts.variables_changed
        self._names.attributes_changed |= facts.attributes_changed

        self.objects.append(code)
        self._follow([function.__defaults__, function.__kwdefaults__])
        variables = {name: function.__globals__.get(name) for name in facts.globals_read}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                variables[name] = cell.cell_contents
        for name, value in variables.items():
            if not name.startswith("__") and name not in self._known.variables_changed:
                self._follow(value)


def _is_data(value: object) -> bool:
    if isinstance(value, Tensor):
        return not value.is_meta and not nn.parameter.is_lazy(value)
    return isinstance(value, (*_SCALARS, enum.Enum, np.ndarray))


def _text_of(value: object) -> str:
    """Return text that stands for a scalar or an array."""
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, np.ndarray):
        return f"{value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
    if isinstance(value, Tensor):
        return checksum({"": value.detach().to_dense().cpu().contiguous()}, {})
    return repr(value)


def live_version(cls: type, reach: Reach) -> str:
    """Return a random word for a class that no file defines. It stays until the class reaches other objects."""
    before, version = _versions.get(cls, ([], ""))
    if list(map(id, reach.objects)) != list(map(id, before)):
        version = uuid.uuid4().hex
        _versions[cls] = (reach.objects, version)
    return version
