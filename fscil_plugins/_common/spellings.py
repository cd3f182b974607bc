"""Takes this machine's folders out of what is written for others to read."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from .conversion import TextFromFile, as_path, plain_values
from .environment import cache_folder


def spellings_in(typed_values: object) -> dict[str, str]:
    """Return how the user typed each value, by the absolute path that it would stand for."""
    spellings = {}
    for value in plain_values(typed_values):
        if isinstance(value, TextFromFile):
            spellings[os.path.join(value.folder, "")] = ""
        if isinstance(value, str | os.PathLike) and os.fspath(value).strip():
            spellings[str(as_path(value))] = str(os.fspath(value)).rstrip(os.sep)
    return spellings


def with_typed_paths(value: Any, spellings: Mapping[str, str], files: Iterable[Path] = ()) -> Any:
    """Return JSON in which each path is as it was typed. Of `files` that weren't typed, only the names are left.

    Any other path loses its start, if that is the working folder, the cache or the home folder.
    """
    folders = {Path.home(): f"~{os.sep}", cache_folder(): "", Path.cwd(): ""}
    replacements = {os.path.join(folder, ""): text for folder, text in folders.items()}
    replacements |= {str(file): file.name for file in files} | dict(spellings)
    paths = sorted((path for path in replacements if Path(path).name), key=len, reverse=True)
    alternatives = [re.escape(path) + ("" if path.endswith(os.sep) else r"(?![\w-])") for path in paths]
    pattern = re.compile(rf"(?<![\w./~-])(?:{'|'.join(alternatives)})")

    def replaced(part: Any) -> Any:
        if isinstance(part, dict):
            return {key: replaced(item) for key, item in part.items()}
        if isinstance(part, list):
            return [replaced(item) for item in part]
        return pattern.sub(lambda match: replacements[match[0]], part) if isinstance(part, str) else part

    return replaced(value)
