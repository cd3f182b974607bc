"""Finds the file that a table's cell stands for."""

import collections
import functools
import itertools
import os
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

from ..._common.errors import FscilError
from ..._common.files import files_under
from ..image_files import entries_of, is_image_name
from ..names import normal_name
from ..split_names import part_named

_MOST_FILES_SEARCHED = 500_000
_MOST_FOLDERS_COMPARED = 32

# Label Studio puts eight characters before an upload's name. It serves a local file under an address of its own.
_UPLOAD = re.compile(r"(?:.*/)?upload/\d+/[0-9a-f]{8}-([^/]+)")
_LOCAL_FILE = re.compile(r".*/data/local-files/?\?d=(.+)")
_ADDRESS = re.compile(r"[a-z][a-z0-9]+://([^?#]*).*")

# The folders and the name of a path, in the spelling in which they are compared.
Steps = tuple[str, ...]


def path_in(cell: str) -> str:
    """Return the path that a cell holds, with forward slashes. Of an address, that is a part."""
    if "?d=" in cell or "://" in cell:
        match = _LOCAL_FILE.fullmatch(cell) or _ADDRESS.fullmatch(cell)
        cell = unquote(match[1]) if match else cell
    return cell.replace("\\", "/")


def steps_of(path: str) -> Steps:
    """Tables travel between systems, which differ in case and in how they spell accents."""
    steps = [step for step in normal_name(path).casefold().split("/") if step not in ("", ".", "..")]
    return tuple(steps[-_MOST_FOLDERS_COMPARED:])


class PhotoFinder:
    """A path that leads from the folder to a file is taken as it is. Any other is sought among the folder's images.

    A file matches if its path ends as the cell's does, or the reverse. So `1.jpg` and `D:/mine/rose/1.jpg` both match
    `rose/1.jpg`, and `tulip/1.jpg` doesn't. A cell without an image's ending is compared with the files' stems.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._indices: dict[Callable[[str], str], _Index] = {}
        self._matches: dict[str, list[Path]] = {}

    def matches(self, cell: str) -> list[Path]:
        """Return the files that a cell may stand for."""
        if cell not in self._matches:
            self._matches[cell] = self._search(cell)
        return self._matches[cell]

    def _search(self, cell: str) -> list[Path]:
        path = path_in(cell)
        for spelling in dict.fromkeys([cell, path]):
            if os.path.isfile(os.path.join(self.folder, spelling)):
                return [self.folder / spelling]
        if not is_image_name(path):
            return self._index(_stem).matches(steps_of(path))
        found = self._index(str).matches(steps_of(path))
        if not found and (upload := _UPLOAD.fullmatch(path)):
            return self._index(_as_uploaded).matches(steps_of(upload[1]))
        return found

    def _index(self, spell_name: Callable[[str], str]) -> "_Index":
        if spell_name not in self._indices:
            self._indices[spell_name] = _Index(self.images, self.folder, spell_name)
        return self._indices[spell_name]

    @functools.cached_property
    def images(self) -> list[Path]:
        """All the images under the folder."""
        files = list(itertools.islice(files_under(self.folder, _readable_entries), _MOST_FILES_SEARCHED + 1))
        if len(files) > _MOST_FILES_SEARCHED:
            raise FscilError(
                f"Some of its paths lead to no file, and {self.folder} is past the limit of {_MOST_FILES_SEARCHED:,} "
                "files to search. Name the photos' folder with --photos."
            )
        return [file for file in files if is_image_name(file.name)]


class _Index:
    """Files by their whole paths under a folder, and by each ending of those."""

    def __init__(self, files: list[Path], folder: Path, spell_name: Callable[[str], str]) -> None:
        self._by_whole_path: dict[Steps, list[Path]] = collections.defaultdict(list)
        self._by_ending: dict[Steps, list[Path]] = collections.defaultdict(list)
        self._own_part = part_named(folder.absolute().name)
        depth = len(folder.parts)
        for file in files:
            *folders, name = file.parts[depth:]
            steps = steps_of("/".join([*folders, spell_name(normal_name(name))]))
            self._by_whole_path[steps].append(file)
            for ending in _shorter_endings(steps):
                self._by_ending[ending].append(file)
        self._folders = {name for steps in self._by_whole_path for name in steps[:-1]}

    def matches(self, steps: Steps) -> list[Path]:
        if steps in self._by_whole_path:
            return self._by_whole_path[steps]
        if steps in self._by_ending:
            return self._by_ending[steps]
        for folder, ending in zip(steps, _shorter_endings(steps), strict=False):
            if ending in self._by_whole_path:
                return [] if self._is_elsewhere(folder) else self._by_whole_path[ending]
        return []

    def _is_elsewhere(self, folder: str) -> bool:
        """Say whether a cell's folder is plainly not the one that is searched, but one within it or another part."""
        return folder in self._folders or (
            self._own_part is not None and part_named(folder) not in (None, self._own_part)
        )


def _shorter_endings(steps: Steps) -> list[Steps]:
    return [steps[start:] for start in range(1, len(steps))]


def _stem(name: str) -> str:
    return name.rpartition(".")[0]


def _as_uploaded(name: str) -> str:
    """Label Studio turns `my rose (1).jpg` into `my_rose_1.jpg`."""
    return re.sub(r"[^-\w.]", "", name.replace(" ", "_"))


def _readable_entries(folder: Path) -> list[os.DirEntry[str]]:
    return entries_of(folder) if os.access(folder, os.R_OK | os.X_OK) else []
