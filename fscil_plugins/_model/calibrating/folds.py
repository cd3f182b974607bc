"""Calibrates a model, by cross-validation on its table.

A burst is held out whole, since its other photos would give it away. Classes that come later score lower than base
classes do. So in each fold a third of the base classes come late, with five shots for each look, beside those that
really did. Before they are added, the late classes play the unseen ones on which the familiarity's weights are chosen.
"""

import math
from collections.abc import Sequence

import attrs
import numpy as np
import torch

from ..._common.errors import FscilError
from ..._common.progress import progress
from ..._data.looks import find_looks
from ..._engine.engine import Engine
from ..._engine.features import Features
from ..._plugins.composition import Composition
from ..table import Table
from .calibration import Calibration, allowing_for_single_bursts, calibration_from
from .familiarity import COSINE_ALONE, Centroids, Scored, choose_weights, score, unit_features

_FOLDS = 5
_SHOTS = 5
_LEAST_IMAGES = 50
_LEAST_IMAGES_HELD_OUT = 20  # Fewer can't support the usual rate of 0.05.
_MOST_QUERIES_PER_FOLD = 1000

# With fewer base classes of five photos or more, the choice of a familiarity would be noise.
_LEAST_CLASSES_FOR_A_CHOICE = 15

# A fold learns from fewer shots than the model does, and so asks for too high a temperature. That is multiplied by this
# power of the fold's share of the shots, which did best of 0, 1/4 and 1/2 on training images of CUB and Flowers102.
_POWER_OF_MORE_SHOTS = 0.25


def obstacle_to_calibration(composition: Composition, table: Table) -> str | None:
    """Return the reason why cross-validation can't calibrate this model, or None if it can."""
    if any(composition.trainers_of(backbone) for backbone in composition.backbones):
        return "its backbone is trained on all the base images, so that none can be held out"
    if len(table) < _LEAST_IMAGES or sum(count for count in table.counts if count > 1) < _LEAST_IMAGES_HELD_OUT:
        return f"calibration takes at least {_LEAST_IMAGES} images, and {_LEAST_IMAGES_HELD_OUT} that share a class"
    return None


@attrs.frozen(eq=False)
class _Scenes:
    """Each photo's scene, look and fold. A class's only scene has the fold -1, and is never held out."""

    scenes: np.ndarray
    looks: np.ndarray
    folds: np.ndarray

    @classmethod
    def deal(cls, unit_vectors: torch.Tensor, labels: np.ndarray, random: np.random.Generator) -> "_Scenes":
        """Shuffle each look's scenes, and deal them to the folds in turn."""
        found = find_looks(unit_vectors.cpu(), torch.from_numpy(labels))
        look_of_scene, class_of_scene = found.look_of_scene.numpy(), found.class_of_scene.numpy()
        places = np.lexsort([random.random(len(look_of_scene)), look_of_scene]).argsort()
        folds = np.where(np.bincount(class_of_scene)[class_of_scene] > 1, places % _FOLDS, -1)
        scenes = found.scene_of_photo.numpy()
        return cls(places[scenes], look_of_scene[scenes], folds[scenes])

    def few_shots_of(self, rows: np.ndarray) -> np.ndarray:
        """Return those of a class's rows that are of the first scenes of a look."""
        looks, scenes = self.looks[rows], self.scenes[rows]
        first = [np.unique(scenes[looks == look])[:_SHOTS] for look in np.unique(looks)]
        return rows[np.isin(scenes, np.concatenate(first))]

    def queries_of(self, fold: int, random: np.random.Generator) -> np.ndarray:
        """Return as many photos of one held-out scene as of another, so that a long burst doesn't outweigh the rest."""
        per_scene = math.ceil(_LEAST_IMAGES_HELD_OUT / len(np.unique(self.scenes[self.folds >= 0])))
        scenes = random.permutation(np.unique(self.scenes[self.folds == fold]))[:_MOST_QUERIES_PER_FOLD]
        return np.concatenate([np.resize(np.flatnonzero(self.scenes == scene), per_scene) for scene in scenes])

    def share_learned(self, rows_by_class: Sequence[np.ndarray]) -> float:
        """Return the share of its class's scenes that a fold has of a held-out photo, on average."""
        counts = np.array([len(np.unique(self.scenes[rows])) for rows in rows_by_class])
        counts = counts[counts > 1]
        return float(np.average(1 - np.ceil(counts / _FOLDS) / counts, weights=counts))


def calibrate(engine: Engine, table: Table, base_classes: int) -> Calibration:
    """Cross-validate new classifiers that have the settings of the engine's."""
    features = table.features
    assert features
    random = np.random.default_rng(engine.seed)
    vectors = unit_features(engine, features)
    dealt = _Scenes.deal(vectors, table.labels, random)
    if (dealt.folds >= 0).sum() < _LEAST_IMAGES_HELD_OUT:
        raise FscilError("nearly every class is a single burst, so that too few photos can be held out")
    whole = Centroids.of(vectors, table.labels.tolist())
    is_few_shot = whole.is_few_shot.bool().cpu().numpy()
    rows_by_class, classes = table.rows_by_class(), len(table.classes)
    early = base_classes - base_classes // 3
    has_steady_logits = all(classifier.plugin.steady_logits for classifier in engine.classifiers)
    large_classes = sum(count >= _SHOTS for count in table.counts[:base_classes])
    chooses_weights = has_steady_logits and large_classes >= _LEAST_CLASSES_FOR_A_CHOICE

    before_adding: list[Scored] = []
    after_adding: list[Scored] = []
    few_shot_by_fold = []
    labels = []
    with progress("Calibrating", _FOLDS) as advance:
        for fold in np.unique(dealt.folds[dealt.folds >= 0]):
            order = np.concatenate([random.permutation(base_classes), np.arange(base_classes, classes)])
            names = [table.classes[label] for label in order]
            train = [rows_by_class[label][dealt.folds[rows_by_class[label]] != fold] for label in order]
            train[early:base_classes] = map(dealt.few_shots_of, train[early:base_classes])
            held_out = dealt.queries_of(fold, random)
            queries = features.select(held_out.tolist())
            centroids = Centroids.of(vectors[_all_rows(train)], _labels_of(train, first=0))

            fold_engine = engine.untaught(choices=engine)
            _learn_classes(fold_engine, features, train[:early], names)
            if chooses_weights:
                before_adding.append(score(fold_engine, queries, centroids))
            _learn_classes(fold_engine, features, train[early:], names)
            after_adding.append(score(fold_engine, queries, centroids))
            labels += order.argsort()[table.labels[held_out]].tolist()
            few_shot_by_fold.append(is_few_shot[order])
            few_shot_by_fold[-1][early:base_classes] = True
            advance(1)

    calibration = calibration_from(after_adding, labels, few_shot_by_fold, _weights(before_adding, labels, early))
    calibration = allowing_for_single_bursts(calibration, after_adding, whole)
    correction = dealt.share_learned(rows_by_class) ** _POWER_OF_MORE_SHOTS
    return attrs.evolve(calibration, temperature=calibration.temperature * correction)


def _weights(before_adding: Sequence[Scored], labels: Sequence[int], known_classes: int) -> torch.Tensor:
    is_known = torch.tensor(labels, device="cpu") < known_classes
    if not before_adding or not is_known.any() or is_known.all():
        return torch.tensor(COSINE_ALONE, device="cpu")
    signals = torch.cat([scored.signals for scored in before_adding]).cpu()
    return choose_weights(signals[is_known], signals[~is_known])


def _learn_classes(engine: Engine, features: Features, by_class: Sequence[np.ndarray], names: Sequence[str]) -> None:
    """Let the engine learn these rows as its next session, if there are any."""
    if by_class:
        engine.learn(features.select(_all_rows(by_class)), _labels_of(by_class, first=engine.classes), names)


def _all_rows(rows_by_class: Sequence[np.ndarray]) -> list[int]:
    return np.concatenate(rows_by_class).tolist()


def _labels_of(rows_by_class: Sequence[np.ndarray], first: int) -> list[int]:
    """Return the label of each of `_all_rows`, where the classes are numbered from `first`."""
    return [label for label, rows in enumerate(rows_by_class, first) for _ in rows]
