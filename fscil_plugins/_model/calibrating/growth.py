"""Keeps a model calibrated as it grows, by cross-validation on the shots of its added classes.

The temperature and the thresholds for three classes don't suit a hundred. So a model keeps its classifiers as they
were before the first class was added, and the features of the added shots. Each fold learns all added classes anew
without a fifth of their shots, and scores those among all the classes that the model has now.
"""

import math
from collections.abc import Mapping, Sequence

import attrs
import numpy as np
import torch
from torch import Tensor

from ..._common.tensors import add_prefix, select_prefix
from ..._engine.engine import Engine
from ..._engine.features import Features
from .calibration import LEAST_IMAGES, Calibration, calibration_from, merge
from .familiarity import COSINE_ALONE, score, unit_features
from .folds import FOLDS, Fold, all_rows, labels_of, learn_classes, trains_a_backbone

MOST_SHOTS_KEPT = 20

# A classifier with more state than this, such as `ranpac`, takes too long to learn five times for each edit.
_MOST_BYTES_OF_STATE = 64 * 2**20

# A fold learns from fewer shots than the model does, and so asks for too high a temperature. That is multiplied by this
# power of the fold's share of the shots, which did best of 0, 1/4 and 1/2 on training images of CUB and Flowers102.
_POWER_OF_MORE_SHOTS = 0.25


def can_recalibrate(engine: Engine) -> bool:
    needs_images = any("images" in classifier.plugin.needs for classifier in engine.classifiers)
    state_bytes = sum(tensor.nbytes for tensor in engine.save_classifiers().values())
    return not (needs_images or trains_a_backbone(engine.composition) or state_bytes > _MOST_BYTES_OF_STATE)


@attrs.frozen(eq=False)
class Growth:
    """What a model keeps in order to calibrate itself again.

    Attributes:
        base_calibration: what `fit` found on the base classes, if it had enough images.
        base_classifiers: the classifiers' state before any class was added. It is None until one is.
        shots: for each added class, the raw features of its first shots, with the branches side by side.
    """

    base_calibration: Calibration | None
    base_classifiers: Mapping[str, Tensor] | None = None
    shots: Sequence[Tensor] = ()

    def with_base(self, engine: Engine) -> "Growth":
        """Return this with the present state of an engine that knows the base classes alone."""
        state = {name: tensor.detach().clone() for name, tensor in engine.save_classifiers().items()}
        return attrs.evolve(self, base_classifiers=state)

    def with_shots(self, index: int, features: Features) -> "Growth":
        """Return this with more shots for the added class of this index, which may be the next new one."""
        joined = torch.cat([*self.shots[index : index + 1], torch.cat(list(features.by_branch), dim=1)])
        kept = joined[:MOST_SHOTS_KEPT].clone()
        return attrs.evolve(self, shots=[*self.shots[:index], kept, *self.shots[index + 1 :]])

    def without_shots(self, index: int) -> "Growth":
        return attrs.evolve(self, shots=[*self.shots[:index], *self.shots[index + 1 :]])

    def base_engine(self, engine: Engine, base_classes: int) -> Engine:
        """Return a new engine like this one, which knows the base classes alone."""
        assert self.base_classifiers is not None
        return engine.with_classifiers(self.base_classifiers, base_classes, sessions=1)

    def calibrate(
        self, engine: Engine, classes: Sequence[str], centroids: Tensor, widths: Sequence[int], is_few_shot: list[bool]
    ) -> Calibration | None:
        """Return the calibration for the model's present classes, or None if it has too few images for one."""
        base = self.base_calibration
        base_classes = len(classes) - len(self.shots)
        tested = [len(shots) for shots in self.shots if len(shots) > 1]
        if not tested or base_classes == 0 or (base is None and sum(tested) < LEAST_IMAGES):
            return base

        features = Features(torch.cat(list(self.shots)).split(list(widths), dim=1))
        unit_vectors = unit_features(engine, features)
        rows_by_class = np.split(np.arange(len(unit_vectors)), np.cumsum([len(shots) for shots in self.shots[:-1]]))
        scored = []
        labels = []
        for number in range(min(FOLDS, max(tested))):
            fold = Fold.make(number, rows_by_class, least_rows=2)
            fold_engine = self.base_engine(engine, base_classes)
            learn_classes(fold_engine, features, fold.train, classes)
            fold_centroids = torch.cat([centroids[:base_classes], fold.centroids(unit_vectors)])
            scored.append(score(fold_engine, features.select(all_rows(fold.held_out)), fold_centroids))
            labels += labels_of(fold.held_out, first=base_classes)

        weights = base.weights if base else torch.tensor(COSINE_ALONE, device="cpu")
        added = calibration_from(scored, labels, is_few_shot, weights)
        share_learned = sum((shots - math.ceil(shots / FOLDS)) / shots for shots in tested) / len(tested)
        added = attrs.evolve(added, temperature=added.temperature * share_learned**_POWER_OF_MORE_SHOTS)
        return merge(base, base_classes, added, len(tested)) if base else added

    def as_tensors(self, classifiers: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Return this for a model file. What equals the present state of the `classifiers` is stored only there."""
        tensors = {"shot_counts": torch.tensor([len(shots) for shots in self.shots], dtype=torch.long, device="cpu")}
        if self.shots:
            tensors["shots"] = torch.cat(list(self.shots))
        if self.base_calibration:
            tensors |= add_prefix("calibration", attrs.asdict(self.base_calibration, recurse=False))
        for name, tensor in (self.base_classifiers or {}).items():
            now = classifiers.get(name)
            if now is not None and now.dtype == tensor.dtype and torch.equal(now.cpu(), tensor.cpu()):
                tensors[f"same.{name}"] = tensor.new_zeros(0)
            else:
                tensors[f"base.{name}"] = tensor
        return tensors

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor], file: Mapping[str, Tensor], device: torch.device) -> "Growth":
        """Undo `as_tensors`. `file` has all the tensors of the model file."""
        calibration = select_prefix("calibration", tensors)
        base = select_prefix("base", tensors) | {name: file[name].clone() for name in select_prefix("same", tensors)}
        counts = tensors["shot_counts"].tolist()
        return cls(
            base_calibration=Calibration(**calibration) if calibration else None,
            base_classifiers=base if base or counts else None,
            shots=tensors["shots"].to(device).split(counts) if counts else (),
        )
