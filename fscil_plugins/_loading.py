"""Finds a plugin's class from a name, from `FILE.py:Class` or from an object."""

import functools
import importlib.util
import sys
import uuid
from pathlib import Path
from typing import cast

import attrs

import fscil_registry as registry

from ._errors import FscilError
from ._files import file_digest
from ._plugin import Plugin, kind_of
from ._values import as_path

COMPOSABLE = ("backbone", "trainer", "classifier", "aggregator", "observer")


@attrs.frozen
class Origin:
    """Where a class came from. `version` changes with its code, as far as that can be known, and keys caches."""

    cls: type[Plugin]
    name: str
    package: str
    version: str

    @property
    def kind(self) -> str:
        return kind_of(self.cls, self.name)


def is_file_reference(name: str) -> bool:
    return name.rpartition(":")[0].endswith(".py") or name.endswith(".py")


@functools.cache
def from_entry(entry: registry.Entry) -> Origin:
    cls = entry.load()
    if (kind := kind_of(cls, entry.name)) != entry.kind:
        group = registry.GROUPS[kind]
        raise FscilError(f"'{entry.name}' of {entry.package} is a {kind}. Move its entry point to the group {group}.")
    return Origin(cast(type[Plugin], cls), entry.name, entry.package, entry.version)


def from_name(name: str, kinds: tuple[str, ...] = COMPOSABLE, what: str = "plugin") -> Origin:
    """An installed plugin. This never imports anything but an entry point."""
    try:
        return from_entry(registry.find(name, kinds, what))
    except registry.RegistryError as error:
        raise FscilError(str(error)) from error


def from_class(cls: type) -> Origin:
    kind = kind_of(cls, cls.__name__)
    for entry in registry.entries([kind]):
        if entry.point.value == f"{cls.__module__}:{cls.__qualname__}":
            return from_entry(entry)
    source = Path(getattr(sys.modules.get(cls.__module__), "__file__", None) or "")
    # A class typed into a notebook has no file, so its cached work serves this very class object alone.
    version = file_digest(source)[:12] if source.is_file() else _session_token(cls)
    return Origin(cast(type[Plugin], cls), cls.__name__, "", version)


@functools.cache
def _session_token(cls: type) -> str:
    return uuid.uuid4().hex[:12]


def from_file(reference: str) -> Origin:
    file, _, name = reference.rpartition(":")
    path = as_path(file)
    if not path.is_file():
        raise FscilError(f"There is no plugin file for '{reference}'. Write it as path/to/file.py:Class.")
    module_name = f"_fscil_file_{file_digest(path)[:16]}"
    if module_name not in sys.modules:
        spec = importlib.util.spec_from_file_location(module_name, path)
        assert spec and spec.loader
        sys.modules[module_name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[module_name])
        except Exception as error:
            del sys.modules[module_name]
            raise FscilError(f"{path} can't be imported: {type(error).__name__}: {error}") from error
    classes = {key: value for key, value in vars(sys.modules[module_name]).items() if isinstance(value, type)}
    if name not in classes:
        raise FscilError(f"{path} has no class '{name}'. {registry.suggest(name, classes)}")
    return from_class(classes[name])


def locate(reference: str | Plugin | type[Plugin], kinds: tuple[str, ...] = COMPOSABLE) -> Origin:
    if isinstance(reference, str):
        return from_file(reference) if is_file_reference(reference) else from_name(reference, kinds)
    return from_class(reference if isinstance(reference, type) else type(reference))
