"""Imports the file of a `FILE.py:Class`, and lets it import the modules beside it.

Each folder becomes a private package, and `sys.path` stays as it is. So two folders may each have a `utils.py`, and no
library ever imports one of their files by mistake. After an edit, the folder is imported again as a new package.
"""

import builtins
import importlib
import importlib.util
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from .._common.errors import FscilError
from .sources import Source, is_python_or_core, locate, read_file, remember

_PACKAGE_PREFIX = "_fscil_folder_"


class _FolderPackage:
    """One import of a folder, with the text of each file that it has loaded."""

    def __init__(self, folder: Path, name: str) -> None:
        self.folder = folder
        self.name = name
        self.texts: dict[Path, bytes] = {}
        self.has_failed = False
        self._is_beside_by_name: dict[str, bool] = {}
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        sys.modules[name] = importlib.util.module_from_spec(spec)

    def is_current(self) -> bool:
        """Say whether importing the folder again would change nothing. A failure may be mended by a new file."""
        return not self.has_failed and all(read_file(file) == text for file, text in self.texts.items())

    def is_beside(self, module_name: str) -> bool:
        """Say whether `import module_name` in one of the folder's files means a module of the folder."""
        top_level = module_name.partition(".")[0]
        if top_level not in self._is_beside_by_name:
            self._is_beside_by_name[top_level] = self._decide_is_beside(top_level)
        return self._is_beside_by_name[top_level]

    def _decide_is_beside(self, name: str) -> bool:
        beside = locate(f"{self.name}.{name}")
        if beside is None or is_python_or_core(name):
            return False
        ordinary = locate(name)
        if ordinary is None:
            return True
        if ordinary.is_library or beside.file is None:  # A folder without `__init__.py` may hold only data.
            return False
        is_shared_with_program = name in sys.modules and ordinary.file == beside.file
        return not is_shared_with_program

    def import_statement(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        """The `__import__` of the folder's modules, which Python calls for each of their import statements."""
        if level == 0 and self.is_beside(name):
            return builtins.__import__(name, {"__package__": self.name}, None, fromlist, 1)
        return builtins.__import__(name, globals, locals, fromlist, level)


_packages: dict[str, _FolderPackage] = {}  # By name, the oldest first.


def _package_of(module_name: str) -> _FolderPackage | None:
    return _packages.get(module_name.partition(".")[0])


class _Loader(SourceFileLoader):
    """Runs a file of a folder package. It uses no bytecode file, which can miss an edit within the same second."""

    def exec_module(self, module: ModuleType) -> None:
        package = _package_of(self.name)
        assert package
        text = read_file(Path(self.path))
        package.texts[Path(self.path)] = text
        remember(self.name, Source(text))
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": package.import_statement}
        exec(self.source_to_code(text, self.path), vars(module))


class _Finder:
    """Gives `_Loader` to the Python files of the folder packages."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if _package_of(name) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


def import_file(path: Path) -> ModuleType:
    """Return the module of a file, as the file and those that it imports are now."""
    package = _current_package(path.parent)
    name = f"{package.name}.{path.stem.replace('.', '_')}"
    if name in sys.modules:
        return sys.modules[name]
    loader = _Loader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader, submodule_search_locations=None)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
    except Exception as error:
        del sys.modules[name]
        package.has_failed = True
        raise FscilError(f"{path} can't be imported: {type(error).__name__}: {error}") from error
    return module


def _current_package(folder: Path) -> _FolderPackage:
    of_this_folder = [package for package in _packages.values() if package.folder == folder]
    if of_this_folder and of_this_folder[-1].is_current():
        return of_this_folder[-1]
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    importlib.invalidate_caches()
    package = _FolderPackage(folder, f"{_PACKAGE_PREFIX}{len(_packages)}")
    _packages[package.name] = package
    return package


def imported_as(name: str, importer: str) -> str:
    """Return the full name of the module that `import name` gives in the module `importer`."""
    package = _package_of(importer)
    return f"{package.name}.{name}" if package and package.is_beside(name) else name


def without_private_package(name: str) -> str:
    """Return a module's name as its neighbours write it, which is the same in every process."""
    return name.partition(".")[2] if _package_of(name) else name
