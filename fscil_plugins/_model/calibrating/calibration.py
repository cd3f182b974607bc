"""A model's temperature and rejection thresholds, and how they follow from its answers on held-out images."""

import math
from collections.abc import Sequence

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor

from ..._common.errors import FscilError
from .familiarity import Scored

LEAST_IMAGES = 50
FEW_SHOTS = 10  # An added class with at most this many images takes the few-shot threshold.

_LEAST_IMAGES_PER_THRESHOLD = 100
_LOG_TEMPERATURE_BOUNDS = (-12, 12)
_TOLERANCE = {"xatol": 1e-3}
_LEAST_INFORMATION = 1e-9


@attrs.frozen(eq=False)
class Calibration:
    """What cross-validation found out about a model. The names of the fields are part of the model format.

    Attributes:
        temperature: what the scores are divided by, before the softmax that gives probabilities.
        many: the sorted familiarities of the held-out images of classes with many images.
        few: those of all held-out images that were assigned to a class with few shots.
        weights: those of the three signals in the familiarity.
        information: how sharply one held-out image decides the temperature: the mean curvature of its loss in the
            temperature's logarithm. Images that are all plainly right say little.
    """

    temperature: Tensor
    many: Tensor
    few: Tensor
    weights: Tensor
    information: Tensor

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
    folds: Sequence[Scored], labels: Sequence[int], is_few_shot: Sequence[bool], weights: Tensor
) -> Calibration:
    """Calibrate on the held-out images of all folds. `labels` are their true ones, and `is_few_shot` is by class."""
    scores = torch.cat([fold.scores for fold in folds]).cpu()
    familiarities = torch.cat([fold.familiarity(weights) for fold in folds]).cpu()
    few_shot = torch.tensor(is_few_shot, device="cpu")
    went_to_few_shot = few_shot[scores.argmax(1)]
    # These go by their true class. The least familiar of them often go to a few-shot class, and must still count.
    is_of_large_class = ~few_shot[list(labels)]
    temperature, information = _fit_temperature(scores, torch.tensor(labels, device="cpu"))
    return Calibration(
        temperature=familiarities.new_tensor(temperature),
        many=familiarities[is_of_large_class].sort().values,
        few=familiarities[went_to_few_shot].sort().values,
        weights=weights,
        information=familiarities.new_tensor(information),
    )


def merge(base: Calibration, base_classes: int, added: Calibration, added_classes: int) -> Calibration:
    """Join what was found on the base classes and on the added ones.

    The temperature is where the sum of all classes' losses is least, if these are taken as parabolas in its logarithm.
    """
    base_weight, added_weight = base_classes * base.information, added_classes * added.information
    log_temperature = torch.lerp(
        base.temperature.log(), added.temperature.log(), added_weight / (base_weight + added_weight)
    )
    return attrs.evolve(
        base,
        temperature=log_temperature.exp(),
        many=torch.cat([base.many, added.many]).sort().values,
        few=torch.cat([base.few, added.few]).sort().values,
    )


def _fit_temperature(scores: Tensor, labels: Tensor) -> tuple[float, float]:
    """Return the temperature at which the first choice's probability best tells if it is right, and its information.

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
    step = 0.1
    curvature = (loss_of_first_choice(best.x - step) - 2 * best.fun + loss_of_first_choice(best.x + step)) / step**2
    return math.exp(best.x), max(curvature, _LEAST_INFORMATION)
