"""The one record of what a model has learned: a row for each photo. An edit makes a new table."""

import json
from collections.abc import Mapping, Sequence
from pathlib import PurePath

import attrs
import numpy as np
import torch
from torch import Tensor

import fscil_registry as registry

from .._common.errors import FscilError
from .._data.names import normal_name
from .._engine.features import Features

NO_MARK = -1  # Model format 1 kept no digests.

_NUMBERS = ("class_steps", "marks", "labels", "steps")


def digest_text(mark: int) -> str:
    return "" if mark == NO_MARK else f"{mark:015x}"


@attrs.frozen
class Photo:
    """A photo that a model has learned.

    Attributes:
        digest: the first 15 digits of its SHA-256.
        file: its file's name without the folder, or else its position among the inputs.
        label: its class.
        step: 0 if it came with `fit`, and then one more for each call that brought photos or classes.
    """

    digest: str
    file: str
    label: str
    step: int


@attrs.frozen(eq=False, kw_only=True)
class Table:
    """The learned photos.

    Attributes:
        classes: the names of the classes that have photos, by label.
        named: the classes that have only their names. Their labels follow, until their first photos come.
        class_steps: the step in which each class came. They never fall, so the classes of a step lie together.
        marks: each photo's digest, as a number.
        files: each photo's name.
        labels: each photo's class.
        steps: the step that added each photo.
        features: the photos' features. Model formats 1 and 2 have none, and a new table has none until it is encoded.
    """

    classes: tuple[str, ...]
    named: tuple[str, ...] = ()
    class_steps: np.ndarray
    marks: np.ndarray
    files: np.ndarray
    labels: np.ndarray
    steps: np.ndarray
    features: Features | None = None

    def __len__(self) -> int:
        return len(self.marks)

    @property
    def all_classes(self) -> tuple[str, ...]:
        return self.classes + self.named

    @property
    def counts(self) -> list[int]:
        return np.bincount(self.labels).tolist()

    @property
    def counts_by_name(self) -> dict[str, int]:
        return dict(zip(self.classes, self.counts, strict=True)) | dict.fromkeys(self.named, 0)

    @property
    def base_classes(self) -> int:
        """The number of classes, from the first on, that came with `fit`."""
        return int((self.class_steps == 0).sum())

    def label_of(self, name: str) -> int:
        """Return the index of the class that a user names."""
        name = normal_name(str(name))
        if name not in self.all_classes:
            raise FscilError(f"The model has no class '{name}'. {registry.suggest(name, self.all_classes)}")
        return self.all_classes.index(name)

    def photo(self, row: int) -> Photo:
        return Photo(
            digest_text(self.marks[row]), self.files[row], self.classes[self.labels[row]], int(self.steps[row])
        )

    def photos(self) -> list[Photo]:
        return [self.photo(row) for row in self.labels.argsort(kind="stable")]

    def rows_by_class(self) -> list[np.ndarray]:
        return np.split(self.labels.argsort(kind="stable"), np.cumsum(self.counts)[:-1])

    def rows_of(self, marks: np.ndarray) -> np.ndarray:
        """Return the row of each of these marks, or -1 where the table lacks it."""
        row_of = {mark: row for row, mark in enumerate(self.marks.tolist())}
        return np.array([row_of.get(mark, -1) for mark in marks.tolist()], np.int64)

    def select(self, rows: np.ndarray) -> "Table":
        """Return these rows, in this order. A class that loses all its photos goes."""
        kept, labels = np.unique(self.labels[rows], return_inverse=True)
        return Table(
            classes=tuple(self.classes[label] for label in kept),
            named=self.named,
            class_steps=self.class_steps[kept],
            marks=self.marks[rows],
            files=self.files[rows],
            labels=labels,
            steps=self.steps[rows],
            features=self.features and self.features.select(rows.tolist()),
        )

    def in_order_of_content(self) -> "Table":
        """Return the rows in an order that depends neither on when nor in which form each photo came."""
        assert self.features
        features = self.features.by_branch[0].cpu()
        along_some_direction = (features * torch.arange(1, features.shape[1] + 1, device="cpu").sin()).sum(1)
        return self.select(np.lexsort([self.marks, along_some_direction.numpy(), self.labels]))

    def in_order_of_names(self) -> "Table":
        """Return the rows as a folder would give them. Those that came as no file stay in the order of their coming."""
        names = [file if PurePath(file).suffix else "" for file in self.files]
        return self.select(np.array(sorted(range(len(self)), key=names.__getitem__), np.int64))

    def without(self, rows: np.ndarray) -> "Table":
        return self.select(np.setdiff1d(np.arange(len(self)), rows))

    def renamed(self, label: int, name: str) -> "Table":
        names = (*self.all_classes[:label], name, *self.all_classes[label + 1 :])
        return attrs.evolve(self, classes=names[: len(self.classes)], named=names[len(self.classes) :])

    def without_class(self, label: int) -> "Table":
        named = tuple(name for name in self.named if name != self.all_classes[label])
        return attrs.evolve(self, named=named).without(np.flatnonzero(self.labels == label))

    def with_named(self, names: Sequence[str]) -> "Table":
        """Add those of some classes that it lacks, by their names alone."""
        new = [name for name in names if name not in self.all_classes]
        return attrs.evolve(self, named=(*self.named, *new))

    def relabelled(self, rows: np.ndarray, name: str) -> "Table":
        """Move some rows to a class, which may be a new one."""
        table = self._with_classes([name])
        labels = self.labels.copy()
        labels[rows] = table.classes.index(name)
        return attrs.evolve(table, labels=labels).select(np.arange(len(self)))

    def joined(self, new: "Table") -> "Table":
        """Append another table's photos as the next step. They go to the classes of their names."""
        table = self._with_classes(new.classes)
        features = None
        if self.features and new.features:
            pairs = zip(self.features.by_branch, new.features.by_branch, strict=True)
            features = Features([torch.cat(pair) for pair in pairs])
        return attrs.evolve(
            table,
            marks=np.concatenate([self.marks, new.marks]),
            files=np.concatenate([self.files, new.files]),
            labels=np.concatenate([self.labels, table._labels_for(new)]),
            steps=np.concatenate([self.steps, np.full(len(new), self._next_step)]),
            features=features,
        )

    def replaced_by(self, new: "Table") -> "Table":
        """Return another table's rows. The classes and photos that this one has too keep their steps."""
        table, known = self._with_classes(new.classes), self.rows_of(new.marks)
        steps = np.where(known >= 0, self.steps[known], self._next_step)
        labels = table._labels_for(new)
        replaced = attrs.evolve(new, classes=table.classes, class_steps=table.class_steps, labels=labels, steps=steps)
        return replaced.select(np.arange(len(new))).with_named(self.named)

    @property
    def _next_step(self) -> int:
        return int(max(self.steps.max(), self.class_steps.max())) + 1

    def _with_classes(self, names: Sequence[str]) -> "Table":
        known = set(self.classes)
        new = [name for name in names if name not in known]
        class_steps = np.concatenate([self.class_steps, np.full(len(new), self._next_step)])
        named = tuple(name for name in self.named if name not in new)
        return attrs.evolve(self, classes=(*self.classes, *new), named=named, class_steps=class_steps)

    def _labels_for(self, other: "Table") -> np.ndarray:
        label_of = {name: label for label, name in enumerate(self.classes)}
        return np.array([label_of[name] for name in other.classes], np.int64)[other.labels]

    def as_tensors(self) -> dict[str, Tensor]:
        """Return all but the class names, for a model file."""
        tensors = {name: torch.from_numpy(getattr(self, name)) for name in _NUMBERS}
        tensors["files"] = torch.from_numpy(np.frombuffer(json.dumps(self.files.tolist()).encode(), np.uint8).copy())
        branches = self.features.by_branch if self.features else ()
        return tensors | {f"features{index}": features for index, features in enumerate(branches)}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor], classes: Sequence[str], device: torch.device) -> "Table":
        branches = sum(name.startswith("features") for name in tensors)
        features = [tensors[f"features{index}"].to(device) for index in range(branches)]
        with_photos = len(tensors["class_steps"])
        return cls(
            classes=tuple(classes[:with_photos]),
            named=tuple(classes[with_photos:]),
            files=np.array(json.loads(tensors["files"].numpy().tobytes()), object),
            features=Features(features) if features else None,
            **{name: tensors[name].numpy() for name in _NUMBERS},
        )
