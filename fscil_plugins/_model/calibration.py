"""Probabilities and rejection thresholds, from cross-validation on the base data.

In each fold a third of the classes play added ones, with five shots, since those score lower than base classes do.
"""

import math
from collections.abc import Sequence

import attrs
import numpy as np
import torch
from torch import Tensor

from .._composition import Composition
from .._engine import Encoded, Engine, aggregate
from .._errors import FscilError
from .._progress import progress

FOLDS = 5
LEAST_IMAGES = 50
FEW_SHOTS = 10  # An added class with at most this many images takes the few-shot threshold.

_SHOTS = 5
_LEAST_IN_GROUP = 100


@attrs.frozen(eq=False)
class Calibration:
    """`many` and `few` are the sorted familiarities of held-out images, by the kind of class that they went to."""

    temperature: Tensor
    many: Tensor
    few: Tensor

    def thresholds(self, rate: float) -> tuple[float, float]:
        """The familiarities under which `rate` of the known classes' images fall: many-shot, then few-shot."""
        if not 0 < rate < 1:
            raise FscilError(f"The false-rejection rate is a share between 0 and 1, such as 0.05, not {rate:g}.")
        pooled = torch.cat([self.many, self.few]).sort().values
        if rate * (len(pooled) + 1) < 1:
            raise FscilError(f"{len(pooled)} base images can't support a rate under {1 / len(pooled):.4f}. Raise it.")
        many, few = (g if len(g) >= max(_LEAST_IN_GROUP, 1 / rate) else pooled for g in (self.many, self.few))
        return float(many[int(rate * (len(many) + 1)) - 1]), float(few[int(rate * (len(few) + 1)) - 1])


def familiarity(units: Tensor, centroids: Tensor, chosen: Tensor) -> Tensor:
    """Each image's cosine with the centroid of its chosen class.

    Probabilities fall as classes are added, and logits shift with a head's training and settings. This does neither, so
    a threshold from the folds holds for the final model and after later sessions.
    """
    return torch.cosine_similarity(units, centroids[chosen])


def why_not(composition: Composition, labels: Sequence[int]) -> str | None:
    """Why cross-validation can't calibrate this model, if it can't."""
    if any(part.trainer for part in composition.parts):
        return "its backbone is trained on all the base images, so that none can be held out"
    counts = np.bincount(labels)
    usable = counts[counts >= FOLDS]
    if len(usable) < 2 or usable.sum() < LEAST_IMAGES:
        return f"calibration takes at least {LEAST_IMAGES} images in two or more classes of at least {FOLDS}"
    return None


def _fit_temperature(scores: Tensor, labels: Tensor) -> float:
    from scipy.optimize import minimize_scalar

    scores = (scores - scores.amax(1, keepdim=True)).double()

    def loss(log_temperature: float) -> float:
        # Platt's smoothing keeps the temperature above zero when every held-out image is right.
        smoothing = 1 / (len(labels) + 2)
        return float(
            torch.nn.functional.cross_entropy(scores / math.exp(log_temperature), labels, label_smoothing=smoothing)
        )

    return math.exp(minimize_scalar(loss, bounds=(-12, 12), method="bounded").x)


def calibrate(engine: Engine, items: Encoded, units: Tensor, labels: Sequence[int]) -> Calibration:
    """`units` are the items' unit features."""
    random = np.random.default_rng(engine.seed)
    classes = [random.permutation(np.flatnonzero(np.equal(labels, label))) for label in range(engine.classes)]
    base = len(classes) - len(classes) // 3
    scores, truths, familiarities = [], [], []
    with progress("Calibrating", FOLDS) as advance:
        for fold in range(FOLDS):
            order = [classes[label] for label in random.permutation(len(classes))]
            held = [rows[fold::FOLDS] if len(rows) >= FOLDS else rows[:0] for rows in order]
            kept = [rows[~np.isin(rows, out)] for rows, out in zip(order, held, strict=True)]
            kept[base:] = [rows[:_SHOTS] for rows in kept[base:]]
            trial = engine.unlearned()
            for first, groups in ((0, kept[:base]), (base, kept[base:])):
                if groups:
                    trial.learn(items.select(np.concatenate(groups).tolist()), _labels(groups, first))
            queries = np.concatenate(held).tolist()
            scores.append(aggregate(trial.composition, trial.logits(items.select(queries))))
            centroids = torch.stack([units[rows.tolist()].mean(0) for rows in kept])
            familiarities.append(familiarity(units[queries], centroids, scores[-1].argmax(1)))
            truths += _labels(held, 0)
            advance(1)
    all_scores, values = torch.cat(scores).cpu(), torch.cat(familiarities).cpu()
    temperature, few = _fit_temperature(all_scores, torch.tensor(truths, device="cpu")), all_scores.argmax(1) >= base
    return Calibration(values.new_tensor(temperature), values[~few].sort().values, values[few].sort().values)


def _labels(groups: Sequence[np.ndarray], first: int) -> list[int]:
    return [label for label, rows in enumerate(groups, first) for _ in rows]
