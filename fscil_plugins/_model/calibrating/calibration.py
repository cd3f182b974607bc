"""A model's temperature and rejection thresholds, and how they follow from its answers on held-out images."""

import math
from collections.abc import Sequence

import attrs
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..._common.errors import FscilError
from ..._data.looks import BURST_SHARE
from .familiarity import COSINE_ALONE, Centroids, Scored

_LEAST_IMAGES_PER_THRESHOLD = 100
_LOG_TEMPERATURE_BOUNDS = (-12, 12)
_LOOKS_COMPARED = 500
_TOLERANCE = {"xatol": 1e-3}


@attrs.frozen(eq=False)
class Calibration:
    """What cross-validation found out about a model. The names of the fields are part of the model format.

    Attributes:
        temperature: what the scores are divided by, before the softmax that gives probabilities.
        many: the sorted familiarities of the held-out images of classes with many images.
        few: those of all held-out images that were assigned to a class with few shots.
        weights: those of the three signals in the familiarity.
    """

    temperature: Tensor
    many: Tensor
    few: Tensor
    weights: Tensor

    def thresholds(self, rate: float) -> tuple[float, float]:
        """Return the familiarities under which `rate` of the known classes' images fall: many-shot, then few-shot."""
        if not 0 < rate < 1:
            raise FscilError(f"The false-rejection rate is a share between 0 and 1, such as 0.05, not {rate:g}.")
        pooled = torch.cat([self.many, self.few]).sort().values
        if not self.supports(rate):
            raise FscilError(f"{len(pooled)} images can't support a rate under {1 / len(pooled):.4f}. Raise it.")

        def threshold(group: Tensor) -> float:
            if len(group) < max(_LEAST_IMAGES_PER_THRESHOLD, 1 / rate):
                group = pooled
            rank = int(rate * (len(group) + 1))
            return float(group[rank - 1])

        return threshold(self.many), threshold(self.few)

    def supports(self, rate: float) -> bool:
        return rate * (len(self.many) + len(self.few) + 1) >= 1


def calibration_from(
    folds: Sequence[Scored], labels: Sequence[int], is_few_shot: Sequence[np.ndarray], weights: Tensor
) -> Calibration:
    """Calibrate on the held-out images of all folds. `labels` are their true ones, and `is_few_shot` is by fold."""
    scores = torch.cat([fold.scores for fold in folds]).cpu()
    familiarities = torch.cat([fold.familiarity(weights) for fold in folds]).cpu()
    fold_of_image = np.repeat(np.arange(len(folds)), [len(fold.scores) for fold in folds])
    few_shot = np.stack(is_few_shot)
    went_to_few_shot = few_shot[fold_of_image, scores.argmax(1).numpy()]
    # These go by their true class. The least familiar of them often go to a few-shot class, and must still count.
    is_of_large_class = ~few_shot[fold_of_image, labels]
    return Calibration(
        temperature=familiarities.new_tensor(_fit_temperature(scores, torch.tensor(labels, device="cpu"))),
        many=familiarities[torch.from_numpy(is_of_large_class)].sort().values,
        few=familiarities[torch.from_numpy(went_to_few_shot)].sort().values,
        weights=weights,
    )


def allowing_for_single_bursts(calibration: Calibration, folds: Sequence[Scored], centroids: Centroids) -> Calibration:
    """If each class is one burst, held-out photos say nothing of how far the next photo will lie.

    An image then counts as familiar up to halfway to the other classes, whatever the rate.
    """
    unit = F.normalize(centroids.vectors[:: 1 + len(centroids.labels) // _LOOKS_COMPARED].cpu(), dim=1)
    between = float(torch.pdist(unit).square().median()) / 2
    cosines = torch.cat([fold.signals[:, 0] for fold in folds]).cpu()
    if 1 - cosines.median() >= BURST_SHARE * between / 2:  # A mean lies half as far as another photo does.
        return calibration
    capped = cosines.clamp(max=1 - between / 2).sort().values
    return attrs.evolve(calibration, many=capped, few=capped[:0], weights=cosines.new_tensor(COSINE_ALONE))


def _fit_temperature(scores: Tensor, labels: Tensor) -> float:
    """Return the temperature at which the first choice's probability best tells if it is right.

    The usual cross-entropy gives one that is too high for that, since a few very wrong images weigh heavily in it. It
    is convex though, and so shows where to search.
    """
    from scipy.optimize import minimize_scalar

    best_scores, chosen = scores.max(1, keepdim=True)
    scores = (scores - best_scores).double()
    other_scores = scores.scatter(1, chosen, -math.inf)
    # Smoothing keeps the temperature above zero when every held-out image is right.
    smoothing = 0.5 / (len(labels) + 1)
    is_right = (chosen[:, 0] == labels).double() * (1 - smoothing) + smoothing / scores.shape[1]

    def cross_entropy(log_temperature: float) -> float:
        return float(F.cross_entropy(scores / math.exp(log_temperature), labels, label_smoothing=smoothing))

    def loss_of_first_choice(log_temperature: float) -> float:
        log_odds = -(other_scores / math.exp(log_temperature)).logsumexp(1)
        return float(F.binary_cross_entropy_with_logits(log_odds, is_right))

    rough = minimize_scalar(cross_entropy, bounds=_LOG_TEMPERATURE_BOUNDS, method="bounded", options=_TOLERANCE).x
    best = minimize_scalar(loss_of_first_choice, bounds=(rough - 2, rough + 1), method="bounded", options=_TOLERANCE)
    return math.exp(best.x)
