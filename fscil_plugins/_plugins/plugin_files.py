"""Imports the file of a `FILE.py:Class` so that it can import the modules beside it.

Each folder becomes a private package, and `sys.path` stays as it is. So two folders may each have a `utils.py`, and no
library ever imports one of their files by mistake. After an edit, the folder is imported again as a new package.
"""

import builtins
import functools
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from .._common.errors import FscilError
from .._common.modules import is_library, is_python_or_core, locate, read_code

# For each private package, the text of each of its files as it was first read. A job runs these, whatever is edited.
_texts: dict[str, dict[Path, bytes]] = {}
_newest_package: dict[Path, str] = {}


def import_file(path: Path) -> ModuleType:
    """Return the module of a file, as the file and those that it imports are now."""
    package = _newest_package.get(path.parent)
    if not package or any(read_code(file) != text for file, text in _texts[package].items()):
        package = _new_package(path.parent)
    name = f"{package}.{path.stem.replace('.', '_')}"
    if name not in sys.modules:
        loader = _Loader(name, str(path))
        sys.modules[name] = importlib.util.module_from_spec(ModuleSpec(name, loader))
        try:
            loader.exec_module(sys.modules[name])
        except Exception as error:
            del _newest_package[path.parent]  # A new file may mend it.
            raise FscilError(f"{path} can't be imported: {type(error).__name__}: {error}") from error
    return sys.modules[name]


def _new_package(folder: Path) -> str:
    if _Loader not in sys.meta_path:
        sys.meta_path.insert(0, _Loader)
    importlib.invalidate_caches()
    name = _newest_package[folder] = f"_fscil_folder_{len(_texts)}"
    _texts[name] = {}
    sys.modules[name] = ModuleType(name)
    sys.modules[name].__path__ = [str(folder)]
    return name


def is_private(name: str) -> bool:
    return name.partition(".")[0] in _texts


def text_of(name: str, file: Path) -> bytes:
    """Return the text from which a module would be imported."""
    return _texts.get(name.partition(".")[0], {}).setdefault(file, read_code(file))


def imported_as(name: str, importer: str) -> str:
    """Return the full name of the module that `import name` gives in the module `importer`."""
    package = importer.partition(".")[0]
    return f"{package}.{name}" if package in _texts and _is_beside(package, name.partition(".")[0]) else name


@functools.cache
def _is_beside(package: str, name: str) -> bool:
    if not name or is_python_or_core(name) or not (beside := locate(f"{package}.{name}")):
        return False
    if not (ordinary := locate(name)):
        return True
    is_shared_with_program = name in sys.modules and ordinary.origin == beside.origin
    # A folder without `__init__.py` may hold only data.
    return bool(beside.origin) and not is_library(ordinary) and not is_shared_with_program


class _Loader(SourceFileLoader):
    """Finds and runs the private packages' files. It uses no bytecode file, which can miss an edit within a second."""

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if is_private(name) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = cls(name, spec.loader.path)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(__file__=self.path, __builtins__=vars(builtins) | {"__import__": self._import})
        exec(self.source_to_code(text_of(self.name, Path(self.path)), self.path), vars(module))

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        if level == 0 and imported_as(name, self.name) != name:
            globals, level = {"__package__": self.name.partition(".")[0]}, 1
        return builtins.__import__(name, globals, locals, fromlist, level)
