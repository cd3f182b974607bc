"""Small tensor functions that several methods share."""

import torch
import torch.nn.functional as F
from torch import Tensor


def unit(vectors: Tensor) -> Tensor:
    return F.normalize(vectors, dim=-1)


def cosines(left: Tensor, right: Tensor) -> Tensor:
    """`[N, M]`, between the rows of `left` and those of `right`."""
    return unit(left) @ unit(right).T


def append(old: Tensor | None, new: Tensor) -> Tensor:
    return new if old is None else torch.cat([old, new])


def without(rows: Tensor, index: int) -> Tensor:
    return torch.cat([rows[:index], rows[index + 1 :]])


def base_similarity(novel: Tensor, base: Tensor, scale: float = 16.0) -> Tensor:
    """TEEN's weights `[novel, base]`: a softmax over each novel mean's cosines with the base means."""
    return (scale * cosines(novel, base)).softmax(1)


def calibrated_means(novel: Tensor, base: Tensor, alpha: float) -> Tensor:
    """TEEN's calibration: each unit novel mean, moved towards the base means that it resembles."""
    return alpha * unit(novel) + (1 - alpha) * unit(base_similarity(novel, base) @ unit(base))


def covariance(features: Tensor) -> Tensor:
    """With the divisor n - 1, and zero for one image."""
    centred = features - features.mean(0)
    return centred.T @ centred / max(1, len(features) - 1)


def calibrated_covariances(own: Tensor, means: Tensor, base_means: Tensor, base: Tensor, beta: float) -> Tensor:
    """Goswami et al.'s calibration: each novel covariance `[D, D]` plus the base ones, under TEEN's weights."""
    return beta * (own + torch.einsum("nb,bij->nij", base_similarity(means, base_means), base))
