"""Image folders: `train/<class>/...` with `test/<class>/...`, or `<class>/...` alone."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from loguru import logger

from .._errors import FscilError, listing
from .._images.decode import SUFFIXES
from .table import Data, Item

_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "icon\r"}


def clean_name(name: str) -> str:
    """macOS and other systems spell accents with different code points."""
    return unicodedata.normalize("NFC", name)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as found:
        kept = [entry for entry in found if not entry.name.startswith(".") and entry.name.lower() not in _LITTER]
    return sorted(kept, key=lambda entry: clean_name(entry.name))


def _walk(folder: Path, parents: frozenset[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) not in parents:  # A link may lead back up.
        for entry in _entries(folder):
            if entry.is_dir():
                yield from _walk(Path(entry.path), parents | {real})
            else:
                yield Path(entry.path)


def find_images(folder: Path) -> list[Path]:
    """The image files at any depth, in name order. Litter is left out silently, and other files with a warning."""
    files = list(_walk(folder, frozenset()))
    if others := [file.name for file in files if file.suffix.lower() not in SUFFIXES]:
        logger.warning("Not images, and so left out of {}: {}", folder, listing(others, 5))
    return [file for file in files if file.suffix.lower() in SUFFIXES]


def _class_files(folder: Path) -> dict[str, list[Path]]:
    entries = _entries(folder)
    folders = [entry for entry in entries if entry.is_dir()]
    if not folders:
        raise FscilError(f"{folder} has no class folders. Put each class's images in a folder with the class's name.")
    if loose := [entry.name for entry in entries if entry.is_file() and Path(entry).suffix.lower() in SUFFIXES]:
        logger.warning("In no class folder, and so left out of {}: {}", folder, listing(loose, 5))
    classes = {clean_name(entry.name): find_images(Path(entry.path)) for entry in folders}
    if len(classes) < len(folders):
        raise FscilError(f"Two class folders in {folder} differ only in how their accents are encoded. Merge them.")
    if empty := [name for name, files in classes.items() if not files]:
        raise FscilError(f"These class folders in {folder} hold no images: {listing(empty)}. Fill or remove them.")
    return classes


def read_folder(root: Path, *, with_test: bool = True) -> Data:
    if not root.is_dir():
        raise FscilError(f"There is no folder {root}.")
    folders = {entry.name.lower(): Path(entry.path) for entry in _entries(root) if entry.is_dir()}
    # A class may be called "train" too. Unlike the split, it holds no folders.
    split = "train" in folders and any(entry.is_dir() for entry in _entries(folders["train"]))
    train = _class_files(folders["train"] if split else root)
    test = _class_files(folders["test"]) if split and with_test and "test" in folders else {}
    if split and (others := folders.keys() - {"train", "test"}):
        logger.warning("Beside train/, and so left out of {}: {}", root, listing(sorted(others)))
    if unknown := sorted(test.keys() - train.keys()):
        raise FscilError(f"These classes in {root} have test images but no training folder: {listing(unknown)}.")
    start = len(str(root / "_")) - 1
    items = [
        Item(clean_name(str(file)[start:].replace(os.sep, "/")), label, file, test=files is test)
        for files in (train, test)
        for label, name in enumerate(train)
        for file in files.get(name, ())
    ]
    return Data(list(train), items)
