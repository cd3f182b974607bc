"""What an output folder keeps of how it was made: the command, loose plugins' source and the libraries' versions."""

import os
import shlex
from collections.abc import Iterable, Mapping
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


def source_names(members: Iterable[Member[Any]]) -> dict[str, str]:
    """Return by alias where the file of each plugin that is in no package lies among the kept sources."""
    return {
        member.alias: name
        for member in members
        for name, file in _sources_of(member).items()
        if file == member.plugin_class.code.own_file
    }


def _sources_of(member: Member[Any]) -> dict[str, Path]:
    """Return a loose plugin's files by their kept names. Those of one folder lie together, so that imports work."""
    code = member.plugin_class.code
    if member.plugin_class.package or not code.own_file:
        return {}
    root = Path(os.path.commonpath([file.parent for file in code.texts]))
    kept_in = [folder for folder in (root, *root.parents) if folder.match(PLUGINS)]  # Where a result runs again.
    base = next(iter(kept_in), Path.cwd())
    start = root.relative_to(base) if root.is_relative_to(base) else root.name
    return {Path(start, file.relative_to(root)).as_posix(): file for file in code.texts}


def records_of(members: Iterable[Member[Any]], call: str) -> dict[str, str]:
    """Return the texts by their names in the folder. `call` stands for the command if Python has started the work."""
    arguments = typed_arguments.get()
    texts = {_COMMAND: (call if arguments is None else shlex.join(["fscil", *arguments])) + "\n"}
    versions = {f"{one.name}=={one.version}\n" for one in metadata.distributions()}
    texts[_VERSIONS] = "".join(sorted(versions, key=str.lower))
    for member in members:
        texts |= {
            f"{PLUGINS}/{name}": member.plugin_class.code.texts[file] for name, file in _sources_of(member).items()
        }
    return texts


def call_of(function: str, arguments: Mapping[str, Any]) -> str:
    """Return a call in Python, from arguments that are JSON."""
    return f"fscil_plugins.{function}({', '.join(f'{name}={value!r}' for name, value in arguments.items())})"


def earlier_records(outputs: Outputs) -> list[str]:
    files = (outputs.folder / FOLDER).rglob("*")
    return [file.relative_to(outputs.folder).as_posix() for file in files if file.is_file()]
