"""Finds Python modules without importing them."""

import importlib.util
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

import attrs

_PYTHON_AND_CORE = sys.stdlib_module_names | {"fscil_plugins", "fscil_registry"}


def is_python_or_core(name: str) -> bool:
    return name.partition(".")[0] in _PYTHON_AND_CORE


def locate(name: str) -> ModuleSpec | None:
    """Return where `import name` leads, or None if it leads to no file or folder."""
    parent, _, last_name = name.rpartition(".")
    spec: ModuleSpec | None = None
    if variables := getattr(sys.modules.get(name), "__dict__", None):  # A script has no spec of its own.
        spec = ModuleSpec(name, None, origin=variables.get("__file__"))
        spec.submodule_search_locations = variables.get("__path__")
    elif not parent:
        spec = importlib.util.find_spec(name)
    elif package := locate(parent):
        spec = PathFinder.find_spec(last_name, list(package.submodule_search_locations or ()))
    return spec if spec and (spec.origin or spec.submodule_search_locations) else None


def is_library(spec: ModuleSpec) -> bool:
    """Say whether an installer put a module in place. An editable package is no library, nor is a loose file."""
    location = Path(spec.origin or next(iter(spec.submodule_search_locations or ())))
    is_beside_a_library = location.is_relative_to(Path(attrs.__file__).parent.parent)
    return is_beside_a_library or "site-packages" in location.parts or "dist-packages" in location.parts


def read_code(file: Path) -> bytes:
    """Return a file's bytes with Unix line ends, so that a checkout on Windows has the same code."""
    return file.read_bytes().replace(b"\r\n", b"\n") if file.is_file() else b""
