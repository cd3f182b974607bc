"""Writes a small installable package around one working plugin, for `fscil plugins new`."""

import importlib.util
import keyword
import re
from importlib import resources
from pathlib import Path

import jinja2

import fscil_registry as registry

from .._common.errors import FscilError
from .._common.files import naming_write_errors, write_text
from .._common.scratch import scratch_folder

_PLUGIN_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*([_-][A-Za-z0-9]+)*")

# `fscil plugins NAME` would take these names for its subcommands.
_RESERVED_NAMES = ("new", "check")


def write_package(name: str, kind: str, folder: Path) -> None:
    if kind not in registry.KINDS:
        raise FscilError(f"Unknown kind '{kind}'. {registry.suggest(kind, registry.KINDS)}")
    if not _PLUGIN_NAME.fullmatch(name) or name in _RESERVED_NAMES:
        raise FscilError(f"'{name}' can't name a plugin. Use letters and digits, with - or _ between words.")
    words = re.split("[_-]", name)
    module = "_".join(["fscil", *words]).lower()
    if registry.is_installed(name, registry.KINDS) or importlib.util.find_spec(module):
        raise FscilError(f"The name '{name}' is taken by an installed package. Choose another.")
    if folder.exists():
        raise FscilError(f"{folder} exists already. Choose another name, or move it away.")

    templates = {
        "pyproject.toml": "pyproject",
        f"{module}.py": kind,
        f"test_{module}.py": "test",
        "README.md": "readme",
    }
    values = {
        "name": name,
        "module": module,
        "cls": _class_name(words, kind),
        "kind": kind,
        "group": registry.GROUPS[kind],
    }
    with naming_write_errors(folder), scratch_folder(folder.absolute().parent) as scratch:
        for file, template in templates.items():
            text = jinja2.Template(_source_of(template), keep_trailing_newline=True).render(values)
            write_text(scratch / name / file, text)
        (scratch / name).rename(folder)


def _class_name(words: list[str], kind: str) -> str:
    """Return the words in camel case, with a suffix if they make a keyword or a name that the template imports."""
    name = "".join(word[0].upper() + word[1:] for word in words)
    is_imported = re.search(rf"import .*\b{name}\b", _source_of(kind))
    return f"{name}Plugin" if keyword.iskeyword(name) or is_imported else name


def _source_of(template: str) -> str:
    return (resources.files(__package__) / "templates" / f"{template}.jinja").read_text(encoding="utf-8")
