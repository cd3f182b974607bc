"""Reads image folders, which hold `train/<class>/...` with `test/<class>/...`, or `<class>/...` alone."""

import os
from pathlib import Path

import attrs
from loguru import logger

from .._common.errors import FscilError, listing
from .._common.files import files_under
from .decoding import IMAGE_SUFFIXES
from .items import Data, Item
from .left_out import tell_of_left_out
from .names import in_class_order, normal_name
from .split_names import Part, part_named

# What operating systems, file servers and file managers leave in folders, in lower case. Hidden files are skipped too.
_LITTER = {
    "#recycle", "#snapshot", "$recycle.bin", "@eadir", "@recently-snapshot", "@recycle", "@tmp", "__macosx",
    "__pycache__", "desktop.ini", "ehthumbs.db", "found.000", "icon\r", "lost+found", "network trash folder",
    "system volume information", "temporary items", "thumbs.db",
}  # fmt: skip

# Beside class folders, such a file is probably a class that isn't there as a folder.
_PACKED_OR_LINKED_SUFFIXES = {".7z", ".gz", ".lnk", ".rar", ".tar", ".tgz", ".zip"}

FilesByClass = dict[str, list[Path]]


def find_images(folder: Path) -> list[Path]:
    """Return the image files under a folder, at any depth and in name order.

    Hidden files and the litter of file managers are skipped silently, and other files with a warning.
    """
    files = list(files_under(folder, _entries))
    if others := [file.name for file in files if not _is_image(file)]:
        tell_of_left_out(f"These files in {folder} aren't images, and are left out: {listing(others, at_most=5)}")
    return [file for file in files if _is_image(file)]


def read_folder(root: Path, *, with_test: bool = True) -> Data:
    """Return a folder's training items, followed by its test items, which are those of `test/` or else `val/`."""
    parts = _parts_of(root)
    if not parts:
        return _data_of(root, _files_by_class(root), {})
    if "train" not in parts:
        raise FscilError(f"{root} has {listing(path.name for path in parts.values())}, but no training folder.")
    _warn_of_absent_folders(root)
    test_part = parts.get("test") or parts.get("validation")
    used = [parts["train"], test_part if with_test else parts.get("test")]
    if others := [folder.name for folder in _folders_in(root) if folder not in used]:
        beside = parts["train"].name
        tell_of_left_out(f"These folders in {root} lie beside {beside}/, and are left out: {listing(others)}")
    train = _files_by_class(_inside(parts["train"]))
    test = _files_by_class(_inside(test_part)) if with_test and test_part else {}
    if unknown := sorted(test.keys() - train.keys()):
        raise FscilError(f"These classes in {root} have test images but no training folder: {listing(unknown)}.")
    data = _data_of(root, train, test)
    if test and test_part and "test" not in parts:
        return attrs.evolve(data, notes=[f"There is no test part, so the test images are those of {test_part.name}/."])
    return data


def read_folder_for_testing(root: Path) -> Data:
    """Return the items of a folder's test part, or else of its validation part, or all if it has no parts."""
    parts = _parts_of(root)
    part = parts.get("test") or parts.get("validation") or parts.get("train")
    if part:
        logger.info("Taking the images under {}", part)
    return _data_of(root, _files_by_class(_inside(part) if part else root), {})


def _data_of(root: Path, train: FilesByClass, test: FilesByClass) -> Data:
    classes = in_class_order(train)
    return Data(classes, _items(root, classes, train, test=False) + _items(root, classes, test, test=True))


def _parts_of(root: Path) -> dict[Part, Path]:
    """Return the folders of the training, validation and test images, or nothing if the root holds classes."""
    if not root.is_dir():
        raise FscilError(f"There is no folder {root}.")
    folders = _folders_in(root)
    named = {folder: part for folder in folders if (part := part_named(folder.name))}
    # A class may be called "train" too. Unlike a part, it holds no folders.
    nested = [folder for folder in named if _folders_in(folder)]
    has_plain_train = any(folder.name.lower() == "train" for folder in nested)
    has_several_parts = len(set(named.values())) > 1
    has_only_parts = has_several_parts and len(named) == len(folders)
    if has_only_parts and not nested:
        raise FscilError(
            f"{listing(folder.name for folder in folders)} in {root} are parts of a data set, but have no class "
            "folders. Put each class's images in a folder with the class's name, or give a table of labels."
        )
    is_only_training = len(folders) == 1 and list(named.values()) == ["train"] and _has_no_images(folders[0])
    has_training_and_more = has_several_parts and any(named[folder] == "train" for folder in nested)
    if not (has_plain_train or is_only_training or has_training_and_more or has_only_parts):
        return {}
    parts = {}
    for part in dict.fromkeys(named.values()):
        # A folder of loose images, such as a contest's unlabelled test set, is no part.
        candidates = [folder for folder in nested if named[folder] == part]
        candidates = [folder for folder in candidates if folder.name.lower() == part] or candidates
        if len(candidates) == 1:
            parts[part] = candidates[0]
        elif part == "train" and candidates:
            names = listing(folder.name for folder in candidates)
            raise FscilError(f"In {root}, each of {names} may be the training part. Name one of them train.")
    return parts


def _inside(part: Path) -> Path:
    """Unpacking an archive often doubles its folder, as in `train/train/`."""
    return part / part.name if _folders_in(part) == [part / part.name] and _has_no_images(part / part.name) else part


def _warn_of_absent_folders(folder: Path) -> None:
    entries = [Path(entry) for entry in _entries(folder) if not entry.is_dir()]
    if dead_links := [entry.name for entry in entries if not entry.exists()]:
        tell_of_left_out(f"These links in {folder} lead nowhere, and are left out: {listing(dead_links)}")
    if packed := [entry.name for entry in entries if entry.suffix.lower() in _PACKED_OR_LINKED_SUFFIXES]:
        tell_of_left_out(f"These archives and shortcuts in {folder} aren't opened: {listing(packed)}")


def _warn_if_classes_lie_deeper(folder: Path, files: FilesByClass) -> None:
    """Batches such as `2023/rose` and `2024/rose` can't be told from classes such as `cat/side` and `dog/side`."""
    depth = len(folder.parts)
    inner_names = [{file.parts[depth + 1] for file in paths if len(file.parts) > depth + 2} for paths in files.values()]
    if len(files) > 1 and len(shared := set.intersection(*inner_names)) > 1:
        logger.warning(
            "The classes in {} are taken to be {}, though each of them has the folders {}. If those are the classes "
            "or the parts, move them up a level.",
            folder,
            listing(files, at_most=5),
            listing(sorted(shared), at_most=5),
        )


def _files_by_class(folder: Path) -> FilesByClass:
    _warn_of_absent_folders(folder)
    entries = _entries(folder)
    class_folders = [entry for entry in entries if entry.is_dir()]
    if not class_folders:
        raise FscilError(f"{folder} has no class folders. Put each class's images in a folder with the class's name.")
    if loose := [entry.name for entry in entries if entry.is_file() and _is_image(Path(entry))]:
        tell_of_left_out(f"These images in {folder} are in no class folder, and are left out: {listing(loose, 5)}")
    files = {normal_name(entry.name): find_images(Path(entry.path)) for entry in class_folders}
    if len(files) < len(class_folders):
        raise FscilError(f"Two class folders in {folder} differ only in how their accents are encoded. Merge them.")
    if empty := [name for name in files if not files[name]]:
        raise FscilError(f"These class folders in {folder} hold no images: {listing(empty)}. Fill or remove them.")
    _warn_if_classes_lie_deeper(folder, files)
    return files


def _items(root: Path, classes: list[str], files: FilesByClass, *, test: bool) -> list[Item]:
    """Return an item for each file. It is named by its path under the root, with forward slashes."""
    depth = len(root.parts)
    items = []
    for label, name in enumerate(classes):
        for file in files.get(name, []):
            items.append(Item(normal_name("/".join(file.parts[depth:])), label, file, test=test))
    return items


def _folders_in(folder: Path) -> list[Path]:
    return [Path(entry) for entry in _entries(folder) if entry.is_dir()]


def _has_no_images(folder: Path) -> bool:
    """Say whether no image lies in the folder itself. Its subfolders may have some."""
    return not any(_is_image(Path(entry)) for entry in _entries(folder) if not entry.is_dir())


def _is_image(file: Path) -> bool:
    return file.suffix.lower() in IMAGE_SUFFIXES


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as found:
        kept = [entry for entry in found if not entry.name.startswith(".") and entry.name.lower() not in _LITTER]
    return sorted(kept, key=lambda entry: normal_name(entry.name))
