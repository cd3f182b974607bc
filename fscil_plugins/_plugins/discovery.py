"""Finds a plugin's class from an installed name, from `FILE.py:Class` or from an object."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import cast

import attrs

import fscil_registry as registry

from .._common.conversion import as_path
from .._common.digests import file_digest, folder_digest, stamp_of
from .._common.errors import FscilError
from .._common.references import is_file_reference, name_in
from .code import Code, code_of, training_code_of
from .kinds import Backbone, Trainer, Wrapper, kind_of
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
        training_code: the part of it that networks and features depend on.
        session_code: the part that the networks of later sessions depend on.
    """

    cls: type[Plugin]
    name: str
    package: str
    version: str
    code: Code
    training_code: Code
    session_code: Code
    _digests: dict[Path, str] = attrs.field(factory=dict, init=False)
    _stamps: dict[Path, str] = attrs.field(factory=dict, init=False)

    def __attrs_post_init__(self) -> None:
        self._stamps.update({file: stamp_of(file) for file in self.code.late_files})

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
        """Say whether a file or a folder has been written since its content was first read."""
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


def from_name(name: str, kinds: Sequence[str] = COMPOSABLE_KINDS, noun: str = "plugin") -> PluginClass:
    """Return an installed plugin. This imports nothing but its entry point. Errors call it a `noun`."""
    with _registry_errors_as_ours():
        return from_entry(registry.find(name, kinds, noun))


def load_entry_point(name: str, kind: str) -> object:
    """Return the object of an installed entry point that is not a plugin class, such as a preset."""
    with _registry_errors_as_ours():
        return registry.find(name, [kind], kind).load()


def from_entry(entry: registry.Entry) -> PluginClass:
    cls = cast(type[Plugin], entry.load())
    kind = kind_of(cls, entry.name)
    if kind != entry.kind:
        group = registry.GROUPS[kind]
        raise FscilError(f"'{entry.name}' of {entry.package} is a {kind}. Move its entry point to the group {group}.")
    return PluginClass(cls, entry.name, entry.package, entry.version, *_codes_of(cls, entry.top_level_modules))


def module_of(reference: str, noun: str = "plugin", example: str = "Class") -> ModuleType:
    """Return the module of the file in `FILE.py:NAME`, as that is now."""
    path = as_path(reference.rpartition(":")[0])
    if not path.is_file():
        raise FscilError(f"There is no {noun} file for '{reference}'. Write it as path/to/file.py:{example}.")
    return import_file(path)


def from_file(reference: str) -> PluginClass:
    module = module_of(reference)
    path, class_name = module.__file__, name_in(reference)
    classes = {name: value for name, value in vars(module).items() if isinstance(value, type)}
    if class_name not in classes:
        raise FscilError(f"{path} has no class '{class_name}'. {registry.suggest(class_name, classes)}")
    return _from_class(classes[class_name])


def _from_class(cls: type) -> PluginClass:
    kind = kind_of(cls, cls.__name__)
    for entry in registry.entries([kind]):
        if entry.point.value == f"{cls.__module__}:{cls.__qualname__}":
            return from_entry(entry)
    code, *parts = _codes_of(cls, ())
    return PluginClass(cls, cls.__name__, "", code.digest[:_VERSION_LENGTH], code, *parts)


def _codes_of(cls: type, own_packages: Collection[str]) -> tuple[Code, Code, Code]:
    code = training_code = session_code = code_of(cls, own_packages)
    if issubclass(cls, Backbone | Trainer | Wrapper):
        training_code = training_code_of(cls, own_packages)
    if hasattr(cls, "train_session"):
        session_code = training_code_of(cls, own_packages, of_later_sessions=True)
    return code, training_code, session_code


@contextlib.contextmanager
def _registry_errors_as_ours() -> Iterator[None]:
    """Python programs catch `FscilError`, which the registry can't import."""
    try:
        yield
    except registry.RegistryError as error:
        raise FscilError(str(error)) from error
