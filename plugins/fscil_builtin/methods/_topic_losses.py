"""The losses that TOPIC adds to cross-entropy. All features have unit length."""

import torch
from torch import Tensor


def anchor_loss(features: Tensor, places: Tensor, firmness: Tensor) -> Tensor:
    """Return the weighted mean square of how far the anchors' features `[M, D]` have left their places."""
    return (firmness * (features - places).square()).mean()


def min_loss(features: Tensor, centres: Tensor) -> Tensor:
    """Return half the mean squared distance of features `[N, D]` from their own classes' centres `[N, D]`."""
    return (features - centres).square().sum(1).mean() / 2


def max_loss(features: Tensor, labels: Tensor, nodes: Tensor, node_labels: Tensor, margin: float) -> Tensor:
    """Return the mean of how far each feature is within the margin of the nearest node of another class."""
    distances = torch.cdist(features, nodes).masked_fill(labels[:, None] == node_labels, torch.inf)
    return (margin - distances.amin(1)).relu().mean()
