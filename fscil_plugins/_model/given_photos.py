"""Turns the photos that a user gives into rows of a table, and finds those that a user names."""

import collections
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import attrs
import numpy as np
import torch
from loguru import logger
from torch import Tensor

from .._common.errors import FscilError, listing
from .._data.items import Data, Inputs, inputs_of, marks_of, marks_of_inputs
from .._data.lazy_image import LazyImage
from .._data.names import normal_name
from .._data.python_inputs import is_features, read_images
from .._engine.engine import Engine
from .._engine.features import Features
from .table import Photo, Table, digest_text


def names_of(data: Data) -> list[str]:
    """Return what messages call each item."""
    inputs = inputs_of(data)
    return [f"row {item.name}" for item in data.items] if isinstance(inputs, Tensor) else [one.name for one in inputs]


def short_digest(image: LazyImage) -> str:
    """Return what a `Photo` of this image has as its digest."""
    return digest_text(marks_of_inputs([image])[0])


def _bare_name(path: str) -> str:
    return normal_name(PureWindowsPath(path).name)  # This takes both kinds of slash for a folder's end.


@attrs.frozen(eq=False)
class Given:
    """The photos of one call, each of them once.

    Attributes:
        table: their rows, as those of a new model.
        items: each row's index in `data.items`.
    """

    data: Data
    table: Table
    items: np.ndarray

    @classmethod
    def of(cls, data: Data) -> "Given":
        """Refuse a class without photos, and a photo under two labels."""
        labels = np.array([item.label for item in data.items], np.int64)
        if empty := [data.classes[label] for label in np.setdiff1d(np.arange(len(data.classes)), labels)]:
            raise FscilError(f"These classes have no readable images: {listing(empty)}.")
        table = Table(
            classes=tuple(data.classes),
            class_steps=np.zeros(len(data.classes), np.int64),
            marks=np.array(marks_of(data), np.int64),
            files=np.array([_bare_name(name) for name in names_of(data)], object),
            labels=labels,
            steps=np.zeros_like(labels),
        )
        items = np.setdiff1d(np.arange(len(table)), _repeats_in(table, data))
        return cls(data, table.select(items), items)

    @property
    def inputs(self) -> Inputs:
        return inputs_of(self.data, self.items.tolist())

    @property
    def names(self) -> list[str]:
        names = names_of(self.data)
        return [names[item] for item in self.items]

    def select(self, rows: np.ndarray) -> "Given":
        return Given(self.data, self.table.select(rows), self.items[rows])

    def encoded(self, engine: Engine, known: Table | None = None, *, cache: bool = True) -> Table:
        """Return the table with its features. Those that `known` has aren't made again."""
        inputs = self.inputs
        if known is None or known.features is None or isinstance(inputs, Tensor):
            return attrs.evolve(self.table, features=engine.encode(inputs, cache=cache))
        rows = known.rows_of(self.table.marks)
        features = known.features.select(rows.clip(min=0).tolist()).by_branch
        features = [tensor.to(engine.hardware.device) for tensor in features]
        if new := np.flatnonzero(rows < 0).tolist():
            for tensor, made in zip(features, engine.encode([inputs[row] for row in new]).by_branch, strict=True):
                tensor[new] = made
        return attrs.evolve(self.table, features=Features(features, inputs))


def _repeats_in(table: Table, data: Data) -> np.ndarray:
    """Return the rows whose photo has an earlier row. Damaged files don't count, so that encoding names them all."""
    _, first_rows, groups = np.unique(table.marks, return_index=True, return_inverse=True)
    first_of = first_rows[groups]
    inputs, names = inputs_of(data), names_of(data)
    repeats = np.flatnonzero(first_of != np.arange(len(table))).tolist()
    repeats = [row for row in repeats if isinstance(inputs, Tensor) or not inputs[row].problem()]
    conflicts = [
        " and ".join(f"{names[one]} ('{table.classes[table.labels[one]]}')" for one in (first_of[row], row))
        for row in repeats
        if table.labels[row] != table.labels[first_of[row]]
    ]
    if conflicts:
        raise FscilError(f"The same photo is under two labels: {listing(conflicts)}. Leave out one of each pair.")
    if repeats:
        logger.info("These photos come twice, and are learned once: {}.", listing(names[row] for row in repeats))
    return np.array(repeats, np.int64)


def find_rows(table: Table, photos: Any) -> np.ndarray:
    """Return the rows of learned photos. Each is an image, a `Photo`, or a digest or file name that it lists."""
    if is_features(photos):
        marks = marks_of_inputs(torch.as_tensor(photos))
        wanted = {f"row {row}": mark for row, mark in enumerate(marks)}.items()
        return _rows_of(table, list(wanted))
    by_text = collections.defaultdict(list)
    for learned in table.photos():
        for text in (learned.digest, learned.file):
            by_text[text].append(learned)
    is_several = isinstance(photos, list | tuple | set | Iterator) and not hasattr(photos, "read")
    return _rows_of(table, [pair for one in (photos if is_several else [photos]) for pair in _marks(one, by_text)])


def _marks(photo: Any, by_text: Mapping[str, list[Photo]]) -> Iterable[tuple[str, int]]:
    """Return the name and the mark of each photo that this stands for."""
    if isinstance(photo, Photo):
        return [(photo.file, int(photo.digest, 16))]
    if not isinstance(photo, str | os.PathLike) or Path(photo).exists():
        images = list(read_images(photo))
        return zip((image.name for image in images), marks_of_inputs(images), strict=True)

    # Many classes have a 001.jpg, so a folder must be the photo's class.
    text, folder = os.fspath(photo), normal_name(PureWindowsPath(photo).parent.name)
    matches = [one for one in by_text.get(_bare_name(text), []) if folder in ("", one.label)]
    if len(matches) > 1:
        choices = listing(f"{one.digest} ('{one.label}')" for one in matches)
        raise FscilError(f"The model has {len(matches)} photos called {text}. Give the file, or a digest: {choices}.")
    if not matches:
        raise FscilError(f"There is no file {text}, and the model has no photo of that name or digest.")
    return [(text, int(matches[0].digest, 16))]


def _rows_of(table: Table, names_and_marks: list[tuple[str, int]]) -> np.ndarray:
    rows = table.rows_of(np.array([mark for _, mark in names_and_marks], np.int64))
    if unknown := [name for (name, _), row in zip(names_and_marks, rows, strict=True) if row < 0]:
        raise FscilError(
            f"The model hasn't learned {listing(unknown)}. If a file has changed since, give the digest that "
            "`fscil photos` lists."
        )
    return rows
