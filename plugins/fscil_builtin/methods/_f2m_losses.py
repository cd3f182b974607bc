"""F2M's noise, and its losses in the base session and in later ones."""

import math

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from .._random import integers

# The bound is divided into this many steps. Noise and updates are whole numbers of steps.
STEPS_PER_BOUND = 4

_CONCENTRATIONS = (0.3, 0.5, 1.0, 2.0, 3.0, 4.0, 5.0)
_SPREAD_WEIGHT = 2


def draw_noise(weights: Tensor, bound: float, generator: Generator) -> Tensor:
    """Draw for each weight one of five values from -bound/2 to bound/2, by cutting a Beta distribution into fifths.

    The distribution's parameters are random too. It draws from torch's global generator, which the loop seeds.
    """
    alpha, beta = weights.new_tensor(_CONCENTRATIONS)[integers(generator, len(_CONCENTRATIONS), 2)]
    draws = torch.distributions.Beta(alpha, beta, validate_args=False).sample(weights.shape)
    fifths = (draws * (STEPS_PER_BOUND + 1)).floor().clamp(max=STEPS_PER_BOUND)
    return (fifths - STEPS_PER_BOUND / 2) * bound / STEPS_PER_BOUND


def prototype_shift(clean: Tensor, noisy: Tensor, per_class: int) -> Tensor:
    """Return the mean squared distance between the class means of two batches, which are sorted by class."""
    shifts = (noisy - clean).float().unflatten(0, (-1, per_class)).mean(1)
    return shifts.square().sum(1).mean()


def flat_loss(first: Tensor, second: Tensor) -> Tensor:
    """Return the mean of the losses under two draws of noise, plus twice their sample standard deviation."""
    return (first + second) / 2 + _SPREAD_WEIGHT * (first - second).abs() / math.sqrt(2)


def distance_loss(features: Tensor, labels: Tensor, prototypes: Tensor) -> Tensor:
    """Return the cross-entropy of the negative squared distances, less the term that is equal for all classes."""
    return F.cross_entropy(2 * features @ prototypes.T - prototypes.square().sum(1), labels)
