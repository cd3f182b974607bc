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
from .._data.names import normal_name, warn_of_similar_names
from .._engine.engine import Engine
from .._engine.features import Features
from .calibrating.calibration import FEW_SHOTS, Calibration
from .calibrating.familiarity import unit_features
from .calibrating.growth import Growth
from .edits.learned_photos import LearnedPhotos, names_of
from .edits.review import Review, review_class
from .files.bundle import Unpacked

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
        why_uncalibrated: the reason why `fit` couldn't calibrate the model, if it couldn't.
        growth: what the model keeps in order to calibrate itself again after an edit, if it can.
        photos: the marks of the photos that it has learned.
        unpacked_bundle: the files of its weights, if it came from a bundle.
    """

    engine: Engine
    classes: list[str]
    counts: list[int]
    base_classes: int
    centroids: Tensor
    probes: list[Tensor]
    unmet_logits: dict[str, Tensor] = attrs.field(factory=dict)
    precision: str
    why_uncalibrated: str | None
    growth: Growth | None
    photos: LearnedPhotos
    unpacked_bundle: Unpacked | None = None
    _calibration: Calibration | None
    _is_calibration_stale: bool = False

    @property
    def calibration(self) -> Calibration | None:
        """What gives probabilities and thresholds. It is made again when it is first needed after an edit."""
        self.update_calibration()
        return self._calibration

    def update_calibration(self) -> None:
        if self._is_calibration_stale and self.growth:
            try:
                self._calibration = self.growth.calibrate(
                    self.engine, self.classes, self.centroids, self.widths, self.is_few_shot
                )
            except FscilError as error:
                logger.warning("The model keeps the calibration of its base classes. {}", error)
                self._calibration = self.growth.base_calibration
        self._is_calibration_stale = False

    @property
    def widths(self) -> list[int]:
        """The number of dimensions of each branch, or of the features that the model takes."""
        return [len(probe) for probe in self.probes] or [self.centroids.shape[1]]

    @property
    def is_few_shot(self) -> list[bool]:
        return [label >= self.base_classes and count <= FEW_SHOTS for label, count in enumerate(self.counts)]

    def thresholds(self, rate: float) -> list[float]:
        """Return the least familiarity that each class accepts, at a rate of false rejections."""
        if not self.calibration:
            raise FscilError(f"This model can't reject images, because it is uncalibrated: {self.why_uncalibrated}.")
        many_shot, few_shot = self.calibration.thresholds(rate)
        return [few_shot if is_few_shot else many_shot for is_few_shot in self.is_few_shot]

    def copy(self) -> "ModelState":
        """Return a state that can be edited while this one predicts. The two share their networks."""
        engine = self.engine
        return attrs.evolve(
            self,
            engine=engine.with_classifiers(engine.save_classifiers(), engine.classes, engine.sessions),
            classes=list(self.classes),
            counts=list(self.counts),
            centroids=self.centroids.clone(),
        )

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
        warn_of_similar_names(new, self.classes)
        reviews = self._review(rows, names_of(data), unit_vectors)
        with self._all_or_nothing():
            for name in known:
                self._add_shots(self.classes.index(name), features.select(rows[name]), unit_vectors[rows[name]])
            if new:
                self._learn_session(new, features, unit_vectors)
        self.photos = self.photos.with_photos(data, self.classes)
        self._is_calibration_stale = True
        return reviews

    def rename(self, old: str, new: str) -> None:
        label = label_of(self.classes, old)
        new = normal_name(new)
        if not new.strip():
            raise FscilError(f"A class needs a name of its own, and '{new}' is empty.")
        if new in self.classes:
            raise FscilError(f"A class needs a name of its own, and '{new}' is taken.")
        warn_of_similar_names([new], self.classes[:label] + self.classes[label + 1 :])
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
        elif self.growth:
            self.growth = self.growth.without_shots(label - self.base_classes)
        self.photos = self.photos.without_class(label)
        self._is_calibration_stale = True
        self.centroids = torch.cat([self.centroids[:label], self.centroids[label + 1 :]])
        del self.classes[label]
        del self.counts[label]

    def _review(self, rows: RowsByClass, photo_names: list[str], unit_vectors: Tensor) -> list[Review]:
        counts = self.centroids.new_tensor(self.counts)
        reviews = []
        for name, class_rows in rows.items():
            photos = [photo_names[row] for row in class_rows]
            reviews.append(review_class(name, photos, unit_vectors[class_rows], self.classes, self.centroids, counts))
        if unlike := [f"'{review.name}'" for review in reviews if review.unlike_the_class]:
            logger.warning("The new photos of {} look unlike its earlier ones. Is the name right?", listing(unlike))
        return reviews

    def _add_shots(self, label: int, features: Features, unit_vectors: Tensor) -> None:
        self._edit_classifiers("add_shots", "add shots to a class", label, features)
        if self.growth and label >= self.base_classes:
            self.growth = self.growth.with_shots(label - self.base_classes, features)
        self.counts[label] += len(unit_vectors)
        self.centroids[label] += (unit_vectors - self.centroids[label]).sum(0) / self.counts[label]

    def _learn_session(self, rows: RowsByClass, features: Features, unit_vectors: Tensor) -> None:
        if self.growth and self.growth.base_classifiers is None:
            self.growth = self.growth.with_base(self.engine)
        session_rows = []
        labels = []
        for name, class_rows in rows.items():
            if self.growth:
                self.growth = self.growth.with_shots(len(self.growth.shots), features.select(class_rows))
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
        for alias, caveat in self.engine.edit_class(hook, label, features).items():
            logger.warning("'{}' can't {} exactly. {}", alias, action, caveat)
        if label < self.base_classes and self.growth and self.growth.base_classifiers is not None:
            base_engine = self.growth.base_engine(self.engine, self.base_classes)
            base_engine.edit_class(hook, label, features)
            self.growth = self.growth.with_base(base_engine)

    @contextlib.contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Restore the classifiers and the classes if the block fails."""
        tensors = {name: tensor.clone() for name, tensor in self.engine.save_classifiers().items()}
        sessions = self.engine.sessions
        classes = list(self.classes)
        counts = list(self.counts)
        centroids = self.centroids.clone()
        growth = self.growth
        try:
            yield
        except BaseException:
            self.engine.load_classifiers(tensors, len(classes), sessions)
            self.classes = classes
            self.counts = counts
            self.centroids = centroids
            self.growth = growth
            raise
