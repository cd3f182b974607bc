"""Sets a model's probabilities and rejection thresholds, by cross-validation on the base data.

In each fold a third of the classes play added ones, with five shots each, since those score lower than base classes do.
"""

import math
from collections.abc import Sequence

import attrs
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .._common.errors import FscilError
from .._common.progress import progress
from .._engine.engine import Engine
from .._engine.features import Features
from .._plugins.composition import Composition

FOLDS = 5
LEAST_IMAGES = 50
FEW_SHOTS = 10  # An added class with at most this many images takes the few-shot threshold.

_SHOTS = 5
_LEAST_IMAGES_PER_THRESHOLD = 100
_LOG_TEMPERATURE_BOUNDS = (-12, 12)


@attrs.frozen(eq=False)
class Calibration:
    """What cross-validation found out about a model. The names of the fields are part of the model format.

    Attributes:
        temperature: what the scores are divided by, before the softmax that gives probabilities.
        many: the sorted familiarities of the held-out images that were assigned to a class with many images.
        few: the same for those that were assigned to a class with few shots.
    """

    temperature: Tensor
    many: Tensor
    few: Tensor

    def thresholds(self, rate: float) -> tuple[float, float]:
        """Return the familiarities under which `rate` of the known classes' images fall: many-shot, then few-shot."""
        if not 0 < rate < 1:
            raise FscilError(f"The false-rejection rate is a share between 0 and 1, such as 0.05, not {rate:g}.")
        pooled = torch.cat([self.many, self.few]).sort().values
        if rate * (len(pooled) + 1) < 1:
            raise FscilError(f"{len(pooled)} base images can't support a rate under {1 / len(pooled):.4f}. Raise it.")

        def threshold(group: Tensor) -> float:
            if len(group) < max(_LEAST_IMAGES_PER_THRESHOLD, 1 / rate):
                group = pooled
            rank = int(rate * (len(group) + 1))
            return float(group[rank - 1])

        return threshold(self.many), threshold(self.few)


def unit_features(engine: Engine, features: Features) -> Tensor:
    """Return the joined features `[N, D]`, scaled to length 1. A class's centroid is their mean."""
    return F.normalize(engine.joined(features), dim=1)


def familiarity(unit_vectors: Tensor, centroids: Tensor, chosen_labels: Tensor) -> Tensor:
    """Return each image's cosine with the centroid of the class that was chosen for it.

    Probabilities fall as classes are added, and logits shift with a head's training and settings. This does neither, so
    a threshold from the folds holds for the final model and after later sessions.
    """
    return torch.cosine_similarity(unit_vectors, centroids[chosen_labels])


def obstacle_to_calibration(composition: Composition, labels: Sequence[int]) -> str | None:
    """Return the reason why cross-validation can't calibrate this model, or None if it can."""
    if any(composition.trainers_of(backbone) for backbone in composition.backbones):
        return "its backbone is trained on all the base images, so that none can be held out"
    counts = np.bincount(labels)
    usable_counts = counts[counts >= FOLDS]
    if len(usable_counts) < 2 or usable_counts.sum() < LEAST_IMAGES:
        return f"calibration takes at least {LEAST_IMAGES} images in two or more classes of at least {FOLDS}"
    return None


@attrs.frozen
class _Fold:
    """One fold's rows, as one array per class. The first `base` classes play base classes, and the rest added ones."""

    train: list[np.ndarray]
    held_out: list[np.ndarray]
    base: int


def calibrate(engine: Engine, features: Features, labels: Sequence[int], class_names: Sequence[str]) -> Calibration:
    """Cross-validate the engine's composition on the base session. The engine itself stays as it is."""
    random = np.random.default_rng(engine.seed)
    rows_by_class = [random.permutation(np.flatnonzero(np.equal(labels, label))) for label in range(engine.classes)]
    base = engine.classes - engine.classes // 3
    unit_vectors = unit_features(engine, features)
    scores = []
    familiarities = []
    true_labels = []
    with progress("Calibrating", FOLDS) as advance:
        for number in range(FOLDS):
            order = random.permutation(engine.classes)
            fold = _make_fold(number, [rows_by_class[label] for label in order], base)
            fold_engine = _learn_fold(engine, features, fold, [class_names[label] for label in order])
            fold_scores = fold_engine.scores(features.select(_all_rows(fold.held_out)))
            centroids = torch.stack([unit_vectors[rows.tolist()].mean(0) for rows in fold.train])
            scores.append(fold_scores)
            familiarities.append(familiarity(unit_vectors[_all_rows(fold.held_out)], centroids, fold_scores.argmax(1)))
            true_labels += _labels(fold.held_out, first=0)
            advance(1)
    return _summarise(torch.cat(scores).cpu(), torch.cat(familiarities).cpu(), true_labels, base)


def _make_fold(number: int, rows_by_class: list[np.ndarray], base: int) -> _Fold:
    fold = _Fold([], [], base)
    for label, rows in enumerate(rows_by_class):
        # A class with fewer images than there are folds only trains.
        held_out = rows[number::FOLDS] if len(rows) >= FOLDS else rows[:0]
        train = rows[~np.isin(rows, held_out)]
        fold.train.append(train if label < base else train[:_SHOTS])
        fold.held_out.append(held_out)
    return fold


def _learn_fold(engine: Engine, features: Features, fold: _Fold, class_names: Sequence[str]) -> Engine:
    """Return a new engine that has learned the fold's base classes, and then its added classes."""
    fold_engine = engine.fresh_copy()
    for session in (fold.train[: fold.base], fold.train[fold.base :]):
        if session:
            labels = _labels(session, first=fold_engine.classes)
            fold_engine.learn(features.select(_all_rows(session)), labels, class_names)
    return fold_engine


def _summarise(scores: Tensor, familiarities: Tensor, true_labels: list[int], base: int) -> Calibration:
    temperature = _fit_temperature(scores, torch.tensor(true_labels, device="cpu"))
    went_to_few_shot = scores.argmax(1) >= base
    return Calibration(
        temperature=familiarities.new_tensor(temperature),
        many=familiarities[~went_to_few_shot].sort().values,
        few=familiarities[went_to_few_shot].sort().values,
    )


def _fit_temperature(scores: Tensor, labels: Tensor) -> float:
    """Return the temperature with the least cross-entropy."""
    from scipy.optimize import minimize_scalar

    scores = (scores - scores.amax(1, keepdim=True)).double()
    # Platt's smoothing keeps the temperature above zero when every held-out image is right.
    smoothing = 1 / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        return float(F.cross_entropy(scores / math.exp(log_temperature), labels, label_smoothing=smoothing))

    return math.exp(minimize_scalar(loss, bounds=_LOG_TEMPERATURE_BOUNDS, method="bounded").x)


def _all_rows(rows_by_class: Sequence[np.ndarray]) -> list[int]:
    return np.concatenate(rows_by_class).tolist()


def _labels(rows_by_class: Sequence[np.ndarray], first: int) -> list[int]:
    """Return the label of each of `_all_rows`, where the classes are numbered from `first`."""
    return [label for label, rows in enumerate(rows_by_class, first) for _ in rows]
