"""Tells the versions of a class apart where no file defines it, as in a notebook. They hold for this process alone."""

import contextlib
import inspect
import uuid
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType

# For each class, the objects that its code reached when it was last looked at, and the version that it had then.
_versions: dict[type, tuple[list[object], str]] = {}


def live_version(cls: type) -> str:
    """Return a random word, which stays the same until a name that the class's code uses is bound to another object."""
    reached = _objects_reached_from(cls)
    before, version = _versions.get(cls, ([], ""))
    if list(map(id, reached)) != list(map(id, before)):
        version = uuid.uuid4().hex
        _versions[cls] = (reached, version)
    return version


def _objects_reached_from(cls: type) -> list[object]:
    """Follow the functions and classes of the class's own module. Anything else counts, but isn't looked into."""
    reached: list[object] = [cls]
    followed = set()
    for value in reached:  # The list grows meanwhile.
        if id(value) in followed:
            continue
        followed.add(id(value))
        if isinstance(value, ModuleType):
            reached.append(getattr(value, "__spec__", None))  # A reload makes a new spec.
        elif isinstance(value, type) and value.__module__ == cls.__module__:
            reached += [*value.__bases__, *_members_of(value)]
        elif isinstance(value, FunctionType) and value.__module__ == cls.__module__:
            reached += _variables_of(value)
    return reached


def _members_of(cls: type) -> Iterator[object]:
    for name, member in vars(cls).items():
        if isinstance(member, property):
            yield member.fget
        elif isinstance(member, staticmethod | classmethod):
            yield member.__func__
        elif inspect.isfunction(member) or not name.startswith("__"):  # Python adds such names as it pleases.
            yield member


def _variables_of(function: FunctionType) -> Iterator[object]:
    yield function.__code__
    yield getattr(function, "__wrapped__", None)
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            yield cell.cell_contents
    for name in _names_in(function.__code__):
        yield function.__globals__.get(name)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
