"""Squared Mahalanobis distances under each class's shrunk correlation matrix, in two forms that give the same values.

The dense form keeps a matrix `[D, D]` per class. The low-rank form keeps a row per training image, so it is much
smaller and faster where a class has far fewer images than there are dimensions.
"""

import torch
from torch import Tensor

# The distances need a tensor `[classes, queries, D]` at most, so they take only this many classes at a time.
_CLASSES_PER_CHUNK = 8

# A whitener is applied in blocks of this width, which skips the zeros below its diagonal.
_COLUMNS_PER_BLOCK = 128


def dense_whitener(covariance: Tensor, shrinkage: float) -> Tensor:
    """Return the upper triangular W such that W W' is the inverse of the shrunk covariance's correlation matrix."""
    identity = torch.eye(len(covariance), dtype=torch.float64, device=covariance.device)
    shrunk = covariance.double() + shrinkage * identity
    deviations = shrunk.diagonal().sqrt()
    correlation = shrunk / deviations / deviations[:, None]
    lower = torch.linalg.cholesky(correlation)
    return torch.linalg.solve_triangular(lower, identity, upper=False).T.float()


def dense_distances(queries: Tensor, means: Tensor, whiteners: Tensor) -> Tensor:
    """Return the squared distances `[queries, classes]`."""
    distances = []
    for some_means, some_whiteners in _in_chunks(means, whiteners):
        whitened_means = some_means[:, None] @ some_whiteners
        squares = []
        for start in range(0, means.shape[1], _COLUMNS_PER_BLOCK):
            stop = start + _COLUMNS_PER_BLOCK
            gaps = queries[:, :stop] @ some_whiteners[:, :stop, start:stop] - whitened_means[:, :, start:stop]
            squares.append(gaps.square().sum(2))
        distances.append(torch.stack(squares).sum(0))
    return torch.cat(distances).T


def low_rank_factors(features: Tensor, shrinkage: float) -> tuple[Tensor, Tensor]:
    """Return s `[D]` and F `[rank, D]` such that diag(s)² - F'F is the inverse of one class's correlation matrix.

    This is Woodbury's identity, applied to the shrinkage plus the outer products of the class's centred features.
    """
    centred = (features - features.mean(0)).double() / max(1, len(features) - 1) ** 0.5
    scales = (1 + centred.square().sum(0) / shrinkage).sqrt()
    _, singular_values, axes = torch.linalg.svd(centred, full_matrices=False)
    variances = singular_values.square()
    factors = (variances / (variances + shrinkage)).sqrt()[:, None] * axes * scales
    return scales.float(), factors.float()


def low_rank_distances(queries: Tensor, means: Tensor, scales: Tensor, factors: Tensor) -> Tensor:
    """Return the squared distances `[queries, classes]`."""
    weights = scales.square()
    scaled = queries.square() @ weights.T - 2 * queries @ (weights * means).T + (weights * means.square()).sum(1)

    explained = []
    for some_means, some_factors in _in_chunks(means, factors):
        projections = some_factors @ queries.T - some_factors @ some_means[:, :, None]
        explained.append(projections.square().sum(1))
    return scaled - torch.cat(explained).T


def _in_chunks(means: Tensor, matrices: Tensor) -> list[tuple[Tensor, Tensor]]:
    return list(zip(means.split(_CLASSES_PER_CHUNK), matrices.split(_CLASSES_PER_CHUNK), strict=True))
