"""Calibrates a new model, by cross-validation on the base data.

In each fold a third of the classes play added ones, with five shots each, since those score lower than base classes do.
Before they are added, they play the unseen classes on which the familiarity's weights are chosen.
"""

from collections.abc import Sequence

import attrs
import numpy as np
import torch
from torch import Tensor

from ..._common.progress import progress
from ..._engine.engine import Engine
from ..._engine.features import Features
from ..._plugins.composition import Composition
from .calibration import LEAST_IMAGES, Calibration, calibration_from
from .familiarity import COSINE_ALONE, Scored, choose_weights, score, unit_features

FOLDS = 5

_SHOTS = 5

# With fewer classes, the choice of a familiarity would be noise, and logits would change much as the model grows.
_LEAST_CLASSES_FOR_A_CHOICE = 15


def trains_a_backbone(composition: Composition) -> bool:
    return any(composition.trainers_of(backbone) for backbone in composition.backbones)


def obstacle_to_calibration(composition: Composition, labels: Sequence[int]) -> str | None:
    """Return the reason why cross-validation can't calibrate this model, or None if it can."""
    if trains_a_backbone(composition):
        return "its backbone is trained on all the base images, so that none can be held out"
    counts = np.bincount(labels)
    usable_counts = counts[counts >= FOLDS]
    if len(usable_counts) < 2 or usable_counts.sum() < LEAST_IMAGES:
        return f"calibration takes at least {LEAST_IMAGES} images in two or more classes of at least {FOLDS}"
    return None


@attrs.frozen
class Fold:
    """One fold's rows, as one array per class."""

    train: list[np.ndarray]
    held_out: list[np.ndarray]

    @classmethod
    def make(cls, number: int, rows_by_class: Sequence[np.ndarray], least_rows: int) -> "Fold":
        """Hold out every fifth row of each class. A class with fewer than `least_rows` only trains."""
        held_out = [rows[number::FOLDS] if len(rows) >= least_rows else rows[:0] for rows in rows_by_class]
        return cls([rows[~np.isin(rows, out)] for rows, out in zip(rows_by_class, held_out, strict=True)], held_out)

    def centroids(self, unit_vectors: Tensor) -> Tensor:
        return torch.stack([unit_vectors[rows.tolist()].mean(0) for rows in self.train])


def calibrate(engine: Engine, features: Features, labels: Sequence[int], class_names: Sequence[str]) -> Calibration:
    """Cross-validate the engine's composition on the base session. The engine itself stays as it is."""
    random = np.random.default_rng(engine.seed)
    rows_by_class = [random.permutation(np.flatnonzero(np.equal(labels, label))) for label in range(engine.classes)]
    base = engine.classes - engine.classes // 3
    unit_vectors = unit_features(engine, features)
    before_adding: list[Scored] = []
    after_adding: list[Scored] = []
    true_labels = []
    with progress("Calibrating", FOLDS) as advance:
        for number in range(FOLDS):
            order = random.permutation(engine.classes)
            fold = Fold.make(number, [rows_by_class[label] for label in order], least_rows=FOLDS)
            fold.train[base:] = [rows[:_SHOTS] for rows in fold.train[base:]]
            names = [class_names[label] for label in order]
            queries, centroids = features.select(all_rows(fold.held_out)), fold.centroids(unit_vectors)

            fold_engine = engine.fresh_copy()
            for classifier, fitted in zip(fold_engine.classifiers, engine.classifiers, strict=True):
                classifier.plugin.take_choices(fitted.plugin)
            learn_classes(fold_engine, features, fold.train[:base], names)
            before_adding.append(score(fold_engine, queries, centroids))
            learn_classes(fold_engine, features, fold.train[base:], names)
            after_adding.append(score(fold_engine, queries, centroids))
            true_labels += labels_of(fold.held_out, first=0)
            advance(1)

    signals = torch.cat([scored.signals for scored in before_adding]).cpu()
    is_known = torch.tensor(true_labels, device="cpu") < base
    weights = signals.new_tensor(COSINE_ALONE)
    has_steady_logits = all(classifier.plugin.steady_logits for classifier in engine.classifiers)
    has_enough_classes = sum(len(rows) >= FOLDS for rows in rows_by_class) >= _LEAST_CLASSES_FOR_A_CHOICE
    if has_steady_logits and has_enough_classes and is_known.any() and not is_known.all():
        weights = choose_weights(signals[is_known], signals[~is_known])
    return calibration_from(after_adding, true_labels, [label >= base for label in range(engine.classes)], weights)


def learn_classes(
    engine: Engine, features: Features, rows_by_class: Sequence[np.ndarray], names: Sequence[str]
) -> None:
    """Let the engine learn these rows as its next session, if there are any."""
    if rows_by_class:
        engine.learn(features.select(all_rows(rows_by_class)), labels_of(rows_by_class, first=engine.classes), names)


def all_rows(rows_by_class: Sequence[np.ndarray]) -> list[int]:
    return np.concatenate(rows_by_class).tolist()


def labels_of(rows_by_class: Sequence[np.ndarray], first: int) -> list[int]:
    """Return the label of each of `all_rows`, where the classes are numbered from `first`."""
    return [label for label, rows in enumerate(rows_by_class, first) for _ in rows]
