"""Turns a folder or a label table into a data set, of the parts that are wanted."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import attrs

from .._common.errors import FscilError, listing
from .folders import open_folder
from .image_files import FilesByClass
from .items import Data, Item
from .names import in_class_order, normal_name
from .reading import Reading
from .split_names import Part
from .tables.label_table import LabelTable, is_label_table

Purpose = Literal["training", "testing", "benchmark"]

_HELD_OUT: tuple[Part, ...] = ("test", "validation")


@attrs.frozen(eq=False)
class LabelledFiles(Data):
    """Data from a folder or a table. `places` says where a user finds each class."""

    places: Mapping[str, str] = attrs.field(kw_only=True)


def read_labelled_files(path: Path, purpose: Purpose, reading: Reading) -> LabelledFiles:
    """Return the training part, the test part or, for a benchmark, both. Without parts, all photos are returned.

    The validation part stands in for a test part that is absent.
    """
    source = LabelTable(path, reading) if is_label_table(path) else open_folder(path, reading)
    training: Part | None = "train" if source.parts else None
    held_out = next((part for part in _HELD_OUT if part in source.parts), None)
    test: FilesByClass = {}
    if purpose == "testing":
        files = source.read(held_out or training)
    else:
        files = source.read(training)
        source.tell_of_unused({training, held_out if purpose == "benchmark" else "test"})
        test = source.read(held_out) if purpose == "benchmark" and held_out else {}
    if unknown := sorted(test.keys() - files.keys()):
        raise FscilError(f"These classes in {path} have test images but no training images: {listing(unknown)}.")

    classes = in_class_order(files)
    items = _items(source.root, classes, files, test=False) + _items(source.root, classes, test, test=True)
    notes = []
    if test and held_out == "validation":
        notes.append(f"There is no test part, so the test images are those of {source.name_of(held_out)}.")
    return LabelledFiles(classes, items, notes=notes, places=source.places)


def _items(root: Path, classes: list[str], files: FilesByClass, *, test: bool) -> list[Item]:
    """Return an item for each file. It is named by its path under the root, with forward slashes."""
    start = "" if root == Path() else f"{root.as_posix()}/"
    return [
        Item(normal_name(file.as_posix().removeprefix(start)), label, file, test=test)
        for label, name in enumerate(classes)
        for file in files.get(name, [])
    ]
