"""All that a model consists of, and the changes to its classes. A change succeeds whole, or leaves no trace."""

import contextlib
from collections.abc import Iterator

import attrs
import torch
from loguru import logger
from torch import Tensor

import fscil_registry as registry

from .._common.errors import FscilError, listing
from .._data.items import Data, Inputs, inputs_of
from .._data.names import normal_name
from .._engine.engine import Engine
from .._engine.features import Features
from .calibration import Calibration, unit_features
from .review import Review, review_class

LEAST_CLASSES = 2

RowsByClass = dict[str, list[int]]


def rows_by_class(data: Data) -> RowsByClass:
    """Return the rows of `data.items` for each class name, in the order of the classes."""
    rows: RowsByClass = {name: [] for name in data.classes}
    for row, item in enumerate(data.items):
        rows[data.classes[item.label]].append(row)
    if empty := [name for name in rows if not rows[name]]:
        raise FscilError(f"These classes have no readable images: {listing(empty)}.")
    return rows


def centroids_of(unit_vectors: Tensor, rows: RowsByClass) -> Tensor:
    return torch.stack([unit_vectors[class_rows].mean(0) for class_rows in rows.values()])


def label_of(classes: list[str], name: str) -> int:
    """Return the index of the class that a user names."""
    if normal_name(name) not in classes:
        raise FscilError(f"The model has no class '{name}'. {registry.suggest(name, classes)}")
    return classes.index(normal_name(name))


@attrs.define(eq=False, kw_only=True)
class ModelState:
    """What a `Model` holds and a model file stores.

    Attributes:
        engine: the plugins, with all that they have learned.
        classes: the class names, by label.
        counts: the number of images that each class was learned from.
        base_classes: how many of the classes, from the first on, came with `fit`.
        centroids: `[classes, D]`, the mean of each class's unit features.
        probes: each branch's features of the probe image, from when the model was fitted.
        unmet_logits: by alias, the probe logits of a model file that a classifier no longer gives. They are saved
            again as they are, so that saving doesn't end the warning.
        precision: the precision as the user asked for it, which may be "auto".
        calibration: what gives probabilities and rejection thresholds, if the model could be calibrated.
        why_uncalibrated: the reason, if it couldn't.
    """

    engine: Engine
    classes: list[str]
    counts: list[int]
    base_classes: int
    centroids: Tensor
    probes: list[Tensor]
    unmet_logits: dict[str, Tensor] = attrs.field(factory=dict)
    precision: str
    calibration: Calibration | None
    why_uncalibrated: str | None

    @property
    def temperature(self) -> float:
        """What the aggregator's scores are divided by, before the softmax that gives probabilities."""
        return float(self.calibration.temperature) if self.calibration else 1.0

    def check_inputs(self, inputs: Inputs) -> None:
        """Refuse inputs of another form than those that the model was fitted on."""
        takes_images = bool(self.engine.branches)
        if not isinstance(inputs, Tensor):
            if not takes_images:
                raise FscilError("This model was fitted on features. Give it those.")
        elif takes_images:
            raise FscilError("This model was fitted on images. Give it those.")
        elif inputs.shape[1] != self.centroids.shape[1]:
            dimensions = self.centroids.shape[1]
            raise FscilError(f"This model takes features of {dimensions} dimensions, not {inputs.shape[1]}.")

    def add(self, data: Data, *, extend: bool) -> list[Review]:
        """Learn the new classes as one session, and add the other images to the known classes of their names."""
        rows = rows_by_class(data)
        known = [name for name in rows if name in self.classes]
        new = {name: rows[name] for name in rows if name not in self.classes}
        if known and not extend:
            raise FscilError(
                f"The model knows {listing(known)} already. Add the images to them with --extend, or use other names."
            )
        inputs = inputs_of(data)
        self.check_inputs(inputs)
        features = self.engine.encode(inputs)
        unit_vectors = unit_features(self.engine, features)
        photo_names = [image.name for image in features.images] or [f"row {item.name}" for item in data.items]
        reviews = self._review(rows, photo_names, unit_vectors)
        with self._all_or_nothing():
            for name in known:
                self._add_shots(self.classes.index(name), features.select(rows[name]), unit_vectors[rows[name]])
            if new:
                self._learn_session(new, features, unit_vectors)
        return reviews

    def rename(self, old: str, new: str) -> None:
        label = label_of(self.classes, old)
        new = normal_name(new)
        if not new.strip():
            raise FscilError(f"A class needs a name of its own, and '{new}' is empty.")
        if new in self.classes:
            raise FscilError(f"A class needs a name of its own, and '{new}' is taken.")
        with self._all_or_nothing():
            for classifier in self.engine.classifiers:
                classifier.call("rename_class", label=label, name=new)
            self.classes[label] = new

    def remove(self, name: str) -> None:
        label = label_of(self.classes, name)
        if len(self.classes) <= LEAST_CLASSES:
            raise FscilError("A model needs at least two classes. Add another before you remove this one.")
        with self._all_or_nothing():
            self._edit_classifiers("remove_class", "remove a class", label)
        self.engine.classes -= 1
        if label < self.base_classes:
            self.base_classes -= 1
        self.centroids = torch.cat([self.centroids[:label], self.centroids[label + 1 :]])
        del self.classes[label]
        del self.counts[label]

    def _review(self, rows: RowsByClass, photo_names: list[str], unit_vectors: Tensor) -> list[Review]:
        counts = self.centroids.new_tensor(self.counts)
        reviews = []
        for name, class_rows in rows.items():
            photos = [photo_names[row] for row in class_rows]
            reviews.append(review_class(name, photos, unit_vectors[class_rows], self.classes, self.centroids, counts))
        return reviews

    def _add_shots(self, label: int, features: Features, unit_vectors: Tensor) -> None:
        self._edit_classifiers("add_shots", "add shots to a class", label, features)
        self.counts[label] += len(unit_vectors)
        self.centroids[label] += (unit_vectors - self.centroids[label]).sum(0) / self.counts[label]

    def _learn_session(self, rows: RowsByClass, features: Features, unit_vectors: Tensor) -> None:
        session_rows = []
        labels = []
        for name, class_rows in rows.items():
            session_rows += class_rows
            labels += [len(self.classes)] * len(class_rows)
            self.classes.append(name)
            self.counts.append(len(class_rows))
        self.engine.learn(features.select(session_rows), labels, self.classes)
        self.centroids = torch.cat([self.centroids, centroids_of(unit_vectors, rows)])

    def _edit_classifiers(self, hook: str, action: str, label: int, features: Features | None = None) -> None:
        """Call an editing hook of every classifier. `action` says in messages what the hook does."""
        if unable := [member.alias for member in self.engine.classifiers if not member.implements(hook)]:
            raise FscilError(f"{listing(unable)} can't {action}. Fit the model again, or with another classifier.")
        for classifier in self.engine.classifiers:
            arguments: dict[str, object] = {"label": label}
            if features is not None:
                arguments["features"] = self.engine.features_for(classifier, features)
            if caveat := classifier.call(hook, **arguments):
                logger.warning("'{}' can't {} exactly. {}", classifier.alias, action, caveat)

    @contextlib.contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Restore the classifiers and the classes if the block fails."""
        tensors = {name: tensor.clone() for name, tensor in self.engine.save_classifiers().items()}
        sessions = self.engine.sessions
        classes = list(self.classes)
        counts = list(self.counts)
        centroids = self.centroids.clone()
        try:
            yield
        except BaseException:
            self.engine.load_classifiers(tensors, len(classes), sessions)
            self.classes = classes
            self.counts = counts
            self.centroids = centroids
            raise
