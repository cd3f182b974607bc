"""Finds modules without importing them, and knows the source that each one was really loaded from.

A file can be edited after Python has imported it. What the process runs is then no longer what is on disk.
"""

import functools
import importlib.machinery
import importlib.util
import sys
import uuid
from collections.abc import Collection
from pathlib import Path
from types import ModuleType

import attrs
import torch
from loguru import logger

from .plugin import FIRST_IMPORTED_AT

_CORE_PACKAGES = ("fscil_plugins", "fscil_registry")
_LIBRARY_FOLDERS = ("site-packages", "dist-packages")


@attrs.frozen
class Module:
    """Where a module lies. A namespace package has no `file`, and only packages have `folders`."""

    name: str
    file: Path | None
    folders: tuple[str, ...]

    @property
    def package(self) -> str:
        """The package from which its relative imports start."""
        return self.name if self.folders else self.name.rpartition(".")[0]

    @property
    def is_library(self) -> bool:
        """Whether an installer put it in place. An editable package is no library, and neither is a loose file."""
        location = self.file or Path(self.folders[0])
        is_beside_torch = location.is_relative_to(Path(torch.__file__).parent.parent)
        return is_beside_torch or any(name in location.parts for name in _LIBRARY_FOLDERS)


@attrs.frozen
class Source:
    """A module's file as it was loaded. `doubt` is a random word if the loaded code may differ from `text`."""

    text: bytes
    doubt: str = ""


# The modules that were looked at so far, by name: which loading of each that was, and its source.
_loaded_sources: dict[str, tuple[object, Source]] = {}


def is_python_or_core(name: str) -> bool:
    top_level = name.partition(".")[0]
    return top_level in sys.stdlib_module_names or top_level in _CORE_PACKAGES


def locate(name: str) -> Module | None:
    """Return where `import name` leads, or None if it leads to no file or folder."""
    if (loaded := sys.modules.get(name)) is not None:
        file = vars(loaded).get("__file__")
        return _module_at(name, file, vars(loaded).get("__path__"))
    parent_name, _, last_name = name.rpartition(".")
    if not parent_name:
        spec = importlib.util.find_spec(name)
    elif parent := locate(parent_name):
        spec = importlib.machinery.PathFinder.find_spec(last_name, list(parent.folders))
    else:
        return None
    return _module_at(name, spec.origin, spec.submodule_search_locations) if spec else None


def _module_at(name: str, file: str | None, folders: Collection[str] | None) -> Module | None:
    if not file and not folders:
        return None
    return Module(name, Path(file) if file else None, tuple(folders or ()))


def read_file(file: Path) -> bytes:
    """Return a file's bytes with Unix line ends, so that a checkout on Windows has the same code."""
    return file.read_bytes().replace(b"\r\n", b"\n") if file.is_file() else b""


def remember(name: str, source: Source) -> None:
    """Record what the module of this name is loaded from."""
    _loaded_sources[name] = (_this_loading_of(sys.modules[name]), source)


def _this_loading_of(module: ModuleType) -> object:
    """Return an object that changes when the module is reloaded, as its spec does. A script has no spec."""
    return getattr(module, "__spec__", None) or module


def source_of(module: Module, just_imported: Collection[str]) -> Source:
    """Return a module's source. `just_imported` names the modules that are known to be loaded from today's files."""
    if module.file is None:
        return Source(b"")
    on_disk = read_file(module.file)
    loaded = sys.modules.get(module.name)
    if loaded is None:
        return Source(on_disk)

    loading, source = _loaded_sources.get(module.name, (None, None))
    if source is None or loading is not _this_loading_of(loaded):
        is_certain = module.name in just_imported or not _was_written_since_start(module.file)
        source = Source(on_disk, "" if is_certain else uuid.uuid4().hex)
        remember(module.name, source)
    if source.text != on_disk:
        _warn_of_edit(module.file, on_disk)
    return source


def _was_written_since_start(file: Path) -> bool:
    if not file.is_file():
        return False  # It is inside an archive.
    status = file.stat()
    return max(status.st_mtime, status.st_ctime) > FIRST_IMPORTED_AT


@functools.cache
def _warn_of_edit(file: Path, text: bytes) -> None:
    """Warn once per edit."""
    logger.warning("{} has changed since Python imported it. The old code runs until you reload or restart.", file)
