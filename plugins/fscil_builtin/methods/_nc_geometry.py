"""NC-FSCIL's fixed targets, its neck, and the loss that draws the one to the other."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from .._maths import unit
from .._random import normal

_LOSS_WEIGHT = 10
_NEGATIVE_SLOPE = 0.1


def simplex_targets(classes: int, width: int, generator: torch.Generator) -> Tensor:
    """Return random unit vectors `[classes, width]`, every two of which have the cosine -1 / (classes - 1)."""
    orthonormal = torch.linalg.qr(normal(generator, width, classes)).Q.T
    return unit(orthonormal - orthonormal.mean(0))


def regression_losses(similarities: Tensor, labels: Tensor) -> Tensor:
    """Return each image's loss `[N]`, from its cosines `[N, C]` with the targets."""
    own_similarities = similarities.float().gather(1, labels[:, None])[:, 0]
    return _LOSS_WEIGHT * (own_similarities - 1).square() / 2


def balancing_weights(labels: Tensor) -> Tensor:
    """Return for each image the mean count of the batch's classes, divided by the count of its own class.

    The authors scale each target, and the value that is regressed to, by the root of this. That weights the loss by it.
    """
    own_counts = (labels[:, None] == labels).sum(1)
    classes_in_batch = (1 / own_counts).sum()
    return len(labels) / classes_in_batch / own_counts


class Neck(nn.Module):
    """An MLP with a linear shortcut, from the backbone's features to the space of the targets."""

    def __init__(self, dimensions: int, width: int) -> None:
        super().__init__()
        hidden = 2 * dimensions
        self.layers = nn.Sequential(
            nn.Linear(dimensions, hidden),
            nn.LayerNorm(hidden),
            nn.LeakyReLU(_NEGATIVE_SLOPE),
            nn.Linear(hidden, hidden),
            nn.LayerNorm(hidden),
            nn.LeakyReLU(_NEGATIVE_SLOPE),
            nn.Linear(hidden, width, bias=False),
        )
        self.shortcut = nn.Linear(dimensions, width, bias=False)

    @classmethod
    def shaped_like(cls, state: Mapping[str, Tensor]) -> "Neck":
        width, dimensions = state["shortcut.weight"].shape
        return cls(dimensions, width)

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(features) + self.shortcut(features)
