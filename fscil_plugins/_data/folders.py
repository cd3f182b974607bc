"""Reads image folders, which hold `train/<class>/...` with `test/<class>/...`, or `<class>/...` alone."""

import os
from pathlib import Path

from loguru import logger

from .._common.errors import FscilError, listing
from .._common.files import files_under
from .decoding import IMAGE_SUFFIXES
from .items import Data, Item
from .names import normal_name

# What operating systems and file managers leave in folders, in lower case. Hidden files are skipped too.
_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "icon\r"}

FilesByClass = dict[str, list[Path]]


def find_images(folder: Path) -> list[Path]:
    """Return the image files under a folder, at any depth and in name order.

    Hidden files and the litter of file managers are skipped silently, and other files with a warning.
    """
    files = list(files_under(folder, _entries))
    if others := [file.name for file in files if not _is_image(file)]:
        logger.warning("These files in {} aren't images, and are left out: {}", folder, listing(others, at_most=5))
    return [file for file in files if _is_image(file)]


def read_folder(root: Path, *, with_test: bool = True) -> Data:
    """Return a folder's training items, followed by its test items. Classes are in name order."""
    if not root.is_dir():
        raise FscilError(f"There is no folder {root}.")
    train, test = _train_and_test_files(root, with_test)
    if unknown := sorted(test.keys() - train.keys()):
        raise FscilError(f"These classes in {root} have test images but no training folder: {listing(unknown)}.")
    classes = list(train)
    items = _items(root, classes, train, test=False) + _items(root, classes, test, test=True)
    return Data(classes, items)


def _train_and_test_files(root: Path, with_test: bool) -> tuple[FilesByClass, FilesByClass]:
    folders = {entry.name.lower(): Path(entry.path) for entry in _entries(root) if entry.is_dir()}
    # A class may be called "train" too. Unlike the training split, it holds no folders.
    is_split = "train" in folders and any(entry.is_dir() for entry in _entries(folders["train"]))
    if not is_split:
        return _files_by_class(root), {}
    train = _files_by_class(folders["train"])
    test = _files_by_class(folders["test"]) if with_test and "test" in folders else {}
    if others := sorted(folders.keys() - {"train", "test"}):
        logger.warning("These folders in {} lie beside train/, and are left out: {}", root, listing(others))
    return train, test


def _files_by_class(folder: Path) -> FilesByClass:
    entries = _entries(folder)
    class_folders = [entry for entry in entries if entry.is_dir()]
    if not class_folders:
        raise FscilError(f"{folder} has no class folders. Put each class's images in a folder with the class's name.")
    if loose := [entry.name for entry in entries if entry.is_file() and _is_image(Path(entry))]:
        logger.warning("These images in {} are in no class folder, and are left out: {}", folder, listing(loose, 5))
    files = {normal_name(entry.name): find_images(Path(entry.path)) for entry in class_folders}
    if len(files) < len(class_folders):
        raise FscilError(f"Two class folders in {folder} differ only in how their accents are encoded. Merge them.")
    if empty := [name for name in files if not files[name]]:
        raise FscilError(f"These class folders in {folder} hold no images: {listing(empty)}. Fill or remove them.")
    return files


def _items(root: Path, classes: list[str], files: FilesByClass, *, test: bool) -> list[Item]:
    """Return an item for each file. It is named by its path under the root, with forward slashes."""
    depth = len(root.parts)
    items = []
    for label, name in enumerate(classes):
        for file in files.get(name, []):
            items.append(Item(normal_name("/".join(file.parts[depth:])), label, file, test=test))
    return items


def _is_image(file: Path) -> bool:
    return file.suffix.lower() in IMAGE_SUFFIXES


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as found:
        kept = [entry for entry in found if not entry.name.startswith(".") and entry.name.lower() not in _LITTER]
    return sorted(kept, key=lambda entry: normal_name(entry.name))
