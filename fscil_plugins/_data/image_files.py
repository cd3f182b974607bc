"""Finds the image files in a folder, among whatever else lies there."""

import os
from pathlib import Path

from .._common.errors import listing
from .._common.files import files_under
from .decoding import IMAGE_SUFFIXES
from .left_out import tell_of_left_out
from .names import normal_name

# What operating systems, file servers and file managers leave in folders, in lower case. Hidden files are skipped too.
_LITTER = {
    "#recycle", "#snapshot", "$recycle.bin", "@eadir", "@recently-snapshot", "@recycle", "@tmp", "__macosx",
    "__pycache__", "desktop.ini", "ehthumbs.db", "found.000", "icon\r", "lost+found", "network trash folder",
    "system volume information", "temporary items", "thumbs.db",
}  # fmt: skip

FilesByClass = dict[str, list[Path]]


def find_images(folder: Path) -> list[Path]:
    """Return the image files under a folder, at any depth and in name order.

    Hidden files and the litter of file managers are skipped silently, and other files with a warning.
    """
    files = list(files_under(folder, entries_of))
    if others := [file.name for file in files if not is_image_name(file.name)]:
        tell_of_left_out(f"These files in {folder} aren't images, and are left out: {listing(others, at_most=5)}")
    return [file for file in files if is_image_name(file.name)]


def is_image_name(name: str) -> bool:
    """Say whether a file's name or path has the ending of an image."""
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def entries_of(folder: Path) -> list[os.DirEntry[str]]:
    """Return a folder's files and folders in name order, without hidden ones and litter."""
    with os.scandir(folder) as found:
        kept = [entry for entry in found if not entry.name.startswith(".") and entry.name.lower() not in _LITTER]
    return sorted(kept, key=lambda entry: normal_name(entry.name))


def folders_in(folder: Path) -> list[Path]:
    return [Path(entry) for entry in entries_of(folder) if entry.is_dir()]


def images_in(folder: Path) -> list[Path]:
    """Return the images that lie in the folder itself, and not in its subfolders."""
    return [Path(entry) for entry in entries_of(folder) if is_image_name(entry.name) and not entry.is_dir()]
