"""What an output folder keeps of how it was made: the command, loose plugins' source and the libraries' versions."""

import os
import shlex
from collections.abc import Collection, Iterable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from .._common.environment import typed_arguments
from .._common.outputs import Outputs
from .._plugins.member import Member

FOLDER = "made-with"
PLUGINS = f"{FOLDER}/plugins"
GRID_FILE = f"{FOLDER}/grid.toml"
TABLES_FROM_PYTHON = f"{FOLDER}/tables.json"

_COMMAND = f"{FOLDER}/command.txt"
_VERSIONS = f"{FOLDER}/requirements.txt"

# The texts of some source files that belong together.
Texts = Mapping[Path, str]


def source_name(member: Member[Any]) -> str | None:
    """Return where the file of a plugin that is in no package lies among the kept sources."""
    names = _kept_names(_loose_texts(member))
    return next((name for name, file in names.items() if file == member.plugin_class.code.own_file), None)


def source_names(members: Iterable[Member[Any]]) -> dict[str, str]:
    return {member.alias: name for member in members if (name := source_name(member))}


def _loose_texts(member: Member[Any]) -> Texts:
    code = member.plugin_class.code
    return code.texts if code.own_file and not member.plugin_class.package else {}


def _kept_names(files: Collection[Path]) -> dict[str, Path]:
    """Return files by their kept names. Those of one folder lie together, so that imports work."""
    if not files:
        return {}
    root = Path(os.path.commonpath([file.parent for file in files]))
    kept_in = [folder for folder in (root, *root.parents) if folder.match(PLUGINS)]  # Where a result runs again.
    base = next(iter(kept_in), Path.cwd())
    start = root.relative_to(base) if root.is_relative_to(base) else root.name
    return {Path(start, file.relative_to(root)).as_posix(): file for file in files}


def records_of(members: Iterable[Member[Any]], presets: Iterable[Texts], call: str) -> dict[str, str]:
    """Return the texts by their names in the folder. `call` stands for the command if Python has started the work."""
    arguments = typed_arguments.get()
    texts = {_COMMAND: (call if arguments is None else shlex.join(["fscil", *arguments])) + "\n"}
    versions = {f"{one.name}=={one.version}\n" for one in metadata.distributions()}
    texts[_VERSIONS] = "".join(sorted(versions, key=str.lower))
    for sources in [*map(_loose_texts, members), *presets]:
        texts |= {f"{PLUGINS}/{name}": sources[file] for name, file in _kept_names(sources).items()}
    return texts


def call_of(function: str, arguments: Mapping[str, Any]) -> str:
    """Return a call in Python, from arguments that are JSON."""
    return f"fscil_plugins.{function}({', '.join(f'{name}={value!r}' for name, value in arguments.items())})"


def earlier_records(outputs: Outputs) -> list[str]:
    files = (outputs.folder / FOLDER).rglob("*")
    return [file.relative_to(outputs.folder).as_posix() for file in files if file.is_file()]
