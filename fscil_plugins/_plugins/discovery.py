"""Finds a plugin's class from an installed name, from `FILE.py:Class` or from an object."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

import attrs

import fscil_registry as registry

from .._common.conversion import as_path
from .._common.digests import file_digest, folder_digest, stamp_of
from .._common.errors import FscilError
from .code import Code, Loading, code_of
from .kinds import kind_of
from .plugin import Plugin
from .plugin_files import import_file

# How a user names one plugin: by an installed name, by `FILE.py:Class`, by its class or by an instance.
PluginReference = str | Plugin | type[Plugin]

# The kinds that `--plugins` takes. A data set is given on its own.
COMPOSABLE_KINDS = tuple(kind for kind in registry.KINDS if kind != "dataset")

_VERSION_LENGTH = 12


@attrs.frozen(eq=False)
class PluginClass:
    """A plugin's class as one command found it. The next command finds it again, and so sees any edit.

    Attributes:
        cls: the class.
        name: its entry point's name, or else the class's own.
        package: the package that installed it, or "" if none did.
        version: that package's version, or else the start of the code's digest.
        code: its code.
    """

    cls: type[Plugin]
    name: str
    package: str
    version: str
    code: Code
    _digests: dict[Path, str] = attrs.field(factory=dict, init=False)
    _stamps: dict[Path, str] = attrs.field(factory=dict, init=False)

    @property
    def kind(self) -> str:
        return kind_of(self.cls, self.name)

    def as_json(self) -> dict[str, str]:
        return {"name": self.name, "kind": self.kind, "package": self.package, "version": self.version}

    def content_of(self, path: Path) -> str:
        """Return the digest of a file or a folder that the plugin reads. The cells of a grid read it only once."""
        if path not in self._digests:
            self._stamps[path] = stamp_of(path)
            if path.is_dir():
                self._digests[path] = folder_digest(path)
            else:
                self._digests[path] = file_digest(path)
        return self._digests[path]

    def was_edited(self, path: Path) -> bool:
        """Say whether a file or a folder has been written since `content_of` read it."""
        try:
            return stamp_of(path) != self._stamps[path]
        except FileNotFoundError:  # One of its files was deleted just now.
            return True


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


def from_entry(entry: registry.Entry) -> PluginClass:
    imported_before = set(sys.modules)
    cls = cast(type[Plugin], entry.load())
    kind = kind_of(cls, entry.name)
    if kind != entry.kind:
        group = registry.GROUPS[kind]
        raise FscilError(f"'{entry.name}' of {entry.package} is a {kind}. Move its entry point to the group {group}.")
    loading = Loading(entry.point.module, entry.top_level_modules, sys.modules.keys() - imported_before)
    return PluginClass(cls, entry.name, entry.package, entry.version, code_of(cls, loading))


def from_file(reference: str) -> PluginClass:
    file, _, class_name = reference.rpartition(":")
    path = as_path(file)
    if not path.is_file():
        raise FscilError(f"There is no plugin file for '{reference}'. Write it as path/to/file.py:Class.")
    imported_before = set(sys.modules)
    module = import_file(path)
    classes = {name: value for name, value in vars(module).items() if isinstance(value, type)}
    if class_name not in classes:
        raise FscilError(f"{path} has no class '{class_name}'. {registry.suggest(class_name, classes)}")
    return _from_class(classes[class_name], Loading(module.__name__, (), sys.modules.keys() - imported_before))


def _from_class(cls: type, loading: Loading | None = None) -> PluginClass:
    kind = kind_of(cls, cls.__name__)
    for entry in registry.entries([kind]):
        if entry.point.value == f"{cls.__module__}:{cls.__qualname__}":
            return from_entry(entry)
    code = code_of(cls, loading)
    return PluginClass(cls, cls.__name__, "", code.digest[:_VERSION_LENGTH], code)


@contextlib.contextmanager
def _registry_errors_as_ours() -> Iterator[None]:
    """Python programs catch `FscilError`, which the registry can't import."""
    try:
        yield
    except registry.RegistryError as error:
        raise FscilError(str(error)) from error
