"""Calibration of novel classes, whose few shots give poor statistics, by the base classes that resemble them."""

import torch
from torch import Tensor

from fscil_plugins import Session

from .._maths import cosines, unit

_SIMILARITY_SCALE = 16.0


def base_similarity(novel_means: Tensor, base_means: Tensor) -> Tensor:
    """Return TEEN's weights `[novel, base]`: a softmax over each novel mean's cosines with the base means."""
    return (_SIMILARITY_SCALE * cosines(novel_means, base_means)).softmax(1)


def calibrated_means(novel_means: Tensor, base_means: Tensor, alpha: float) -> Tensor:
    """Move each normalised novel mean towards the base means that it resembles, as TEEN does."""
    borrowed = base_similarity(novel_means, base_means) @ unit(base_means)
    return alpha * unit(novel_means) + (1 - alpha) * unit(borrowed)


def class_covariances(session: Session) -> Tensor:
    """Return each new class's covariance, `[classes, D, D]`. The divisor is n - 1, and a single image gives zero."""
    covariances = []
    for features in session.by_class():
        centred = features - features.mean(0)
        covariances.append(centred.T @ centred / max(1, len(features) - 1))
    return torch.stack(covariances)


def calibrated_covariances(
    novel_covariances: Tensor, novel_means: Tensor, base_covariances: Tensor, base_means: Tensor, beta: float
) -> Tensor:
    """Add the base covariances to each novel one under TEEN's weights, as Goswami et al. (2024) do."""
    borrowed = torch.einsum("nb,bij->nij", base_similarity(novel_means, base_means), base_covariances)
    return beta * (novel_covariances + borrowed)
