"""`fscil plugins new`: a small installable package around one working plugin."""

import importlib.util
import keyword
import re
from importlib import resources
from pathlib import Path

import jinja2

import fscil_registry as registry

from .._errors import FscilError
from .._files import write_text

KINDS = ("classifier", "backbone", "trainer", "aggregator", "dataset", "observer")


def write_package(name: str, kind: str, folder: Path) -> None:
    if kind not in KINDS:
        raise FscilError(f"Unknown kind '{kind}'. {registry.suggest(kind, KINDS)}")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([_-][A-Za-z0-9]+)*", name) or name in ("new", "check"):
        raise FscilError(f"'{name}' can't name a plugin. Use letters and digits, with - or _ between words.")
    words = re.split("[_-]", name)
    module, cls = "_".join(["fscil", *words]).lower(), "".join(word[0].upper() + word[1:] for word in words)
    if any(entry.name == name for entry in registry.entries(KINDS)) or importlib.util.find_spec(module):
        raise FscilError(f"The name '{name}' is taken by an installed package. Choose another.")
    if folder.exists():
        raise FscilError(f"{folder} exists already. Choose another name, or move it away.")

    def render(template: str) -> str:
        source = (resources.files(__package__) / f"{template}.jinja").read_text(encoding="utf-8")
        facts = {"name": name, "module": module, "cls": cls, "kind": kind, "group": registry.GROUPS[kind]}
        return jinja2.Template(source, keep_trailing_newline=True).render(facts)

    if keyword.iskeyword(cls) or re.search(rf"import .*\b{cls}\b", render(kind)):
        cls += "Plugin"
    files = {"pyproject.toml": "pyproject", f"{module}.py": kind, f"test_{module}.py": "test", "README.md": "readme"}
    for file, template in files.items():
        write_text(folder / file, render(template))
