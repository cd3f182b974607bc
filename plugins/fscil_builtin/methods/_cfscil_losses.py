"""C-FSCIL's losses. It compares vectors by their cosine after tanh."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .._maths import cosines

_SHARPNESS = 10
_SHARPENING_MIDPOINT = 0.5
_REPULSION = 4


def similarities(left: Tensor, right: Tensor) -> Tensor:
    return cosines(left.tanh(), right.tanh())


def episode_loss(scores: Tensor, labels: Tensor) -> Tensor:
    """Return the binary cross-entropy of a soft absolute value of the similarities `[N, C]`, scaled to a sum of one."""
    # Autocast refuses a binary cross-entropy of probabilities.
    with torch.autocast(scores.device.type, enabled=False):
        scores = scores.float()
        sharpened = (_SHARPNESS * (scores - _SHARPENING_MIDPOINT)).sigmoid()
        sharpened = sharpened + (_SHARPNESS * (-scores - _SHARPENING_MIDPOINT)).sigmoid()
        probabilities = sharpened / sharpened.sum(1, keepdim=True)
        is_own_class = labels[:, None] == torch.arange(scores.shape[1], device=labels.device)
        return F.binary_cross_entropy(probabilities, is_own_class.float())


def alignment(vectors: Tensor, targets: Tensor) -> Tensor:
    """Return the mean similarity of each vector with its own target."""
    return F.cosine_similarity(vectors.tanh(), targets.tanh()).mean()


def nudging_loss(prototypes: Tensor, starts: Tensor) -> Tensor:
    """Return the loss that makes prototypes orthogonal to each other, and keeps each near where it started."""
    pairs = len(prototypes) * (len(prototypes) - 1) / 2
    above_diagonal = _REPULSION * similarities(prototypes, prototypes).triu(1)
    repulsion = (above_diagonal.exp() + (-above_diagonal).exp() - 2).sum() / max(1, pairs)
    return repulsion + 1 - alignment(prototypes, starts)
