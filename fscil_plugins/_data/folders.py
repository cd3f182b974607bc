"""Reads image folders, which hold `train/<class>/...` with `test/<class>/...`, or `<class>/...` alone."""

from pathlib import Path

from loguru import logger

from .._common.errors import FscilError, listing
from .image_files import FilesByClass, entries_of, find_images, folders_in, images_in
from .left_out import tell_of_left_out
from .names import normal_name
from .reading import Reading
from .split_names import Part, part_named
from .tables.label_table import LabelTable
from .tables.own_tables import check_agreement, only_table, own_tables

# Beside class folders, such a file is probably a class that isn't there as a folder.
_PACKED_OR_LINKED_SUFFIXES = {".7z", ".gz", ".lnk", ".rar", ".tar", ".tgz", ".zip"}

# A class may keep all its photos in a folder of such a name, as those of Tiny ImageNet do.
_NAMES_OF_NO_CLASS = {"images", "image", "imgs", "img", "photos", "pictures"}

# A folder of so few photos beside nested ones, such as a download's `docs`, doesn't make the others classes.
_SHARE_OF_STRAY_PHOTOS = 0.2

_NAMES_SHOWN = 5


def open_folder(root: Path, reading: Reading) -> "ClassFolders | LabelTable":
    """Return what labels a folder's photos: its class folders, or its own table."""
    if not root.is_dir():
        raise FscilError(f"There is no folder {root}.")
    tables = own_tables(root, reading)
    if tables and reading.is_for_a_table:
        return only_table(tables, root)
    if tables and not _has_class_folders(root, tables[0], reading):
        return _table_for_all(tables, root)
    return ClassFolders(root, _parts_of(root, reading), tables, reading)


def _has_class_folders(folder: Path, table: LabelTable, reading: Reading) -> bool:
    """Say whether the folders beside a table could label its images: as several classes, or as parts with classes."""
    depth = len(table.root.parts)
    names = {file.parts[depth] for file in table.finder.images if len(file.parts) > depth + 1}
    parts = [folder / name for name in names if part_named(name)]
    if any(folders_in(part) or own_tables(part, reading) for part in parts):
        return True
    return len(names) > 1 and len(parts) < len(names)


class ClassFolders:
    """A folder of class folders, or of parts that each have class folders or a table.

    Attributes:
        parts: the folder of each part, if there are parts.
        places: for each class that has been read, where a user finds it.
    """

    def __init__(self, root: Path, parts: dict[Part, Path], tables: list[LabelTable], reading: Reading) -> None:
        self.root = root
        self.parts = parts
        self.places: dict[str, str] = {}
        self._tables = tables
        self._reading = reading

    def read(self, part: Part | None) -> FilesByClass:
        """Return the files of a part, or else of the whole folder."""
        if part and part not in self.parts:
            folders = listing(path.name for path in self.parts.values())
            raise FscilError(f"{self.root} has {folders}, but no training folder.")
        folder = _inside(self.parts[part]) if part else self.root
        if part:
            logger.info("Taking the images under {}", folder)
        tables = own_tables(folder, self._reading) if part else []
        if tables and (self._reading.is_for_a_table or not _has_class_folders(folder, tables[0], self._reading)):
            table = _table_for_all(tables, folder)
            files = table.read(part if table.parts else None)
            self.places = table.places | self.places
            return files

        self._reading.check_without_table(folder)
        files = _files_by_class(folder)
        for table in (*self._tables, *tables):
            check_agreement(table, files, part)
        if not self._reading.keep_names:
            _refuse_if_classes_lie_deeper(folder, files)
        self.places = dict.fromkeys(files, f"a folder in {folder}") | self.places
        return files

    def name_of(self, part: Part) -> str:
        return f"{self.parts[part].name}/"

    def tell_of_unused(self, used: set[Part | None]) -> None:
        if "train" not in self.parts:
            return
        _tell_of_absent_folders(self.root)
        used_folders = [folder for part, folder in self.parts.items() if part in used]
        if others := [folder.name for folder in folders_in(self.root) if folder not in used_folders]:
            beside = self.parts["train"].name
            tell_of_left_out(f"These folders in {self.root} lie beside {beside}/, and are left out: {listing(others)}")


def _table_for_all(tables: list[LabelTable], folder: Path) -> LabelTable:
    """Return the table that stands for a folder, and tell of the images that it doesn't list."""
    table = only_table(tables, folder)
    photos, _ = table.photos_and_others
    listed = {file for cell in photos.values for file in table.finder.matches(cell)}
    if others := [file.name for file in table.finder.images if file not in listed]:
        tell_of_left_out(f"These images aren't in {table.path}, and are left out: {listing(others, _NAMES_SHOWN)}")
    return table


def _parts_of(root: Path, reading: Reading) -> dict[Part, Path]:
    """Return the folders of the training, validation and test images, or nothing if the root holds classes."""
    folders = folders_in(root)
    named = {folder: part for folder in folders if (part := part_named(folder.name))}
    # A class may be called "train" too. Unlike a part, it holds no folders and no table.
    labelled = [folder for folder in named if folders_in(folder) or own_tables(folder, reading)]
    has_plain_train = any(folder.name.lower() == "train" for folder in labelled)
    has_several_parts = len(set(named.values())) > 1
    has_only_parts = has_several_parts and len(named) == len(folders)
    if has_only_parts and not labelled:
        raise FscilError(
            f"{listing(folder.name for folder in folders)} in {root} are parts of a data set, but have no class "
            "folders. Put each class's images in a folder with the class's name, or give a table of labels."
        )
    is_only_training = len(folders) == 1 and list(named.values()) == ["train"] and not images_in(folders[0])
    has_training_and_more = has_several_parts and any(named[folder] == "train" for folder in labelled)
    if not (has_plain_train or is_only_training or has_training_and_more or has_only_parts):
        return {}
    parts = {}
    for part in dict.fromkeys(named.values()):
        # A folder of loose images, such as a contest's unlabelled test set, is no part.
        candidates = [folder for folder in labelled if named[folder] == part]
        candidates = [folder for folder in candidates if folder.name.lower() == part] or candidates
        if len(candidates) == 1:
            parts[part] = candidates[0]
        elif part == "train" and candidates:
            names = listing(folder.name for folder in candidates)
            raise FscilError(f"In {root}, each of {names} may be the training part. Name one of them train.")
    return parts


def _inside(part: Path) -> Path:
    """Unpacking an archive often doubles its folder, as in `train/train/`."""
    return part / part.name if folders_in(part) == [part / part.name] and not images_in(part / part.name) else part


def _files_by_class(folder: Path) -> FilesByClass:
    _tell_of_absent_folders(folder)
    class_folders = folders_in(folder)
    if not class_folders:
        raise FscilError(
            f"{folder} has no class folders. Put each class's images in a folder with the class's name, or give a "
            "table of labels."
        )
    if loose := [file.name for file in images_in(folder)]:
        tell_of_left_out(f"These images in {folder} are in no class folder, and are left out: {listing(loose, 5)}")
    files = {normal_name(one.name): find_images(one) for one in class_folders}
    if len(files) < len(class_folders):
        raise FscilError(f"Two class folders in {folder} differ only in how their accents are encoded. Merge them.")
    if empty := [name for name in files if not files[name]]:
        raise FscilError(f"These class folders in {folder} hold no images: {listing(empty)}. Fill or remove them.")
    return files


def _tell_of_absent_folders(folder: Path) -> None:
    entries = [Path(entry) for entry in entries_of(folder) if not entry.is_dir()]
    if dead_links := [entry.name for entry in entries if not entry.exists()]:
        tell_of_left_out(f"These links in {folder} lead nowhere, and are left out: {listing(dead_links)}")
    if packed := [entry.name for entry in entries if entry.suffix.lower() in _PACKED_OR_LINKED_SUFFIXES]:
        tell_of_left_out(f"These archives and shortcuts in {folder} aren't opened: {listing(packed)}")


def _refuse_if_classes_lie_deeper(folder: Path, files: FilesByClass) -> None:
    """Nothing tells `2023/rose` and `download/flowers/rose` from `cat/side`, so the user must say."""
    depth = len(folder.parts) + 1
    inner_names: set[str] = set()
    photos_of_plain_classes = 0
    for some in files.values():
        inner = [name for file in some for name in _first_telling_folder(file.parts[depth:-1])]
        if len(inner) > len(some) / 2:
            inner_names.update(inner)
        else:
            photos_of_plain_classes += len(some)
    if photos_of_plain_classes > _SHARE_OF_STRAY_PHOTOS * sum(map(len, files.values())):
        return
    raise FscilError(
        f"The classes in {folder} would be {listing(files, _NAMES_SHOWN)}, but their photos lie deeper, in "
        f"{listing(sorted(inner_names), _NAMES_SHOWN)}. If those are the classes, give the folder that holds them, or "
        "move them up. If not, pass --keep-names."
    )


def _first_telling_folder(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if name.lower() not in _NAMES_OF_NO_CLASS][:1]
