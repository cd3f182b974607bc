"""Finds a plugin's class from an installed name, from `FILE.py:Class` or from an object."""

import contextlib
import functools
import importlib.util
import sys
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import cast

import attrs

import fscil_registry as registry

from .._common.conversion import as_path
from .._common.digests import file_digest
from .._common.errors import FscilError
from .kinds import kind_of
from .plugin import Plugin

# How a user names one plugin: by an installed name, by `FILE.py:Class`, by its class or by an instance.
PluginReference = str | Plugin | type[Plugin]

# The kinds that `--plugins` takes. A data set is given on its own.
COMPOSABLE_KINDS = tuple(kind for kind in registry.KINDS if kind != "dataset")

_VERSION_LENGTH = 12


@attrs.frozen
class PluginClass:
    """A plugin's class, and where it came from.

    Attributes:
        cls: the class.
        name: its entry point's name, or else the class's own.
        package: the package that installed it, or "" if none did.
        version: that package's version, or else a digest of the class's file. Caches are keyed by it.
    """

    cls: type[Plugin]
    name: str
    package: str
    version: str

    @property
    def kind(self) -> str:
        return kind_of(self.cls, self.name)

    def as_json(self) -> dict[str, str]:
        return {"name": self.name, "kind": self.kind, "package": self.package, "version": self.version}


def find_plugin(reference: PluginReference, kinds: Sequence[str] = COMPOSABLE_KINDS) -> PluginClass:
    """Return the class that a user means. An installed name is looked up among plugins of these kinds."""
    if isinstance(reference, type):
        return _from_class(reference)
    if not isinstance(reference, str):
        return _from_class(type(reference))
    if is_file_reference(reference):
        return from_file(reference)
    return from_name(reference, kinds)


def is_file_reference(reference: str) -> bool:
    """Say whether a reference names a file. One that lacks its `:Class` does too, so that it gets the right error."""
    file, _, _ = reference.rpartition(":")
    return file.endswith(".py") or reference.endswith(".py")


def from_name(name: str, kinds: Sequence[str] = COMPOSABLE_KINDS, noun: str = "plugin") -> PluginClass:
    """Return an installed plugin. This imports nothing but its entry point. Errors call it a `noun`."""
    with _registry_errors_as_ours():
        return from_entry(registry.find(name, kinds, noun))


def load_entry_point(name: str, kind: str) -> object:
    """Return the object of an installed entry point that is not a plugin class, such as a preset."""
    with _registry_errors_as_ours():
        return registry.find(name, [kind], kind).load()


@functools.cache
def from_entry(entry: registry.Entry) -> PluginClass:
    cls = entry.load()
    kind = kind_of(cls, entry.name)
    if kind != entry.kind:
        group = registry.GROUPS[kind]
        raise FscilError(f"'{entry.name}' of {entry.package} is a {kind}. Move its entry point to the group {group}.")
    return PluginClass(cast(type[Plugin], cls), entry.name, entry.package, entry.version)


def from_file(reference: str) -> PluginClass:
    file, _, class_name = reference.rpartition(":")
    path = as_path(file)
    if not path.is_file():
        raise FscilError(f"There is no plugin file for '{reference}'. Write it as path/to/file.py:Class.")
    classes = {name: value for name, value in vars(_import_file(path)).items() if isinstance(value, type)}
    if class_name not in classes:
        raise FscilError(f"{path} has no class '{class_name}'. {registry.suggest(class_name, classes)}")
    return _from_class(classes[class_name])


def _import_file(path: Path) -> ModuleType:
    """Import a file once per content, so that an edited file is imported again."""
    module_name = f"_fscil_file_{file_digest(path)[:16]}"
    if module_name in sys.modules:
        return sys.modules[module_name]
    spec = importlib.util.spec_from_file_location(module_name, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules[module_name] = module
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        del sys.modules[module_name]
        raise FscilError(f"{path} can't be imported: {type(error).__name__}: {error}") from error
    return module


def _from_class(cls: type) -> PluginClass:
    kind = kind_of(cls, cls.__name__)
    for entry in registry.entries([kind]):
        if entry.point.value == f"{cls.__module__}:{cls.__qualname__}":
            return from_entry(entry)
    return PluginClass(cast(type[Plugin], cls), cls.__name__, "", _version_of_unpackaged(cls))


def _version_of_unpackaged(cls: type) -> str:
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    if file and Path(file).is_file():
        return file_digest(Path(file))[:_VERSION_LENGTH]
    # A class that was typed into a notebook has no file, so its cached work serves this very class object alone.
    return _random_version(cls)


@functools.cache
def _random_version(cls: type) -> str:
    return uuid.uuid4().hex[:_VERSION_LENGTH]


@contextlib.contextmanager
def _registry_errors_as_ours() -> Iterator[None]:
    """Python programs catch `FscilError`, which the registry can't import."""
    try:
        yield
    except registry.RegistryError as error:
        raise FscilError(str(error)) from error
