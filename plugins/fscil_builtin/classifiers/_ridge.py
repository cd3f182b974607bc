"""The linear algebra of a ridge regression that takes more rows later.

For rows H and a ridge r, the system is H'H + r I. Its factor is the upper triangular U with U'U equal to it. A row h is
whitened as h U⁻¹.
"""

import torch
from torch import Tensor

# A system is summed in blocks of this width, which skips its upper triangle.
_COLUMNS_PER_BLOCK = 1024

_SEARCH_TRAIN_SHARE = 0.8
_MIN_RIDGE_EXPONENT = -8
_MAX_RIDGE_EXPONENT = 8

# A ridge below this share of the largest eigenvalue is lost in the rounding of a float32 Gram matrix.
_MIN_RELATIVE_RIDGE = 1e-6
_RIDGE_GROWTH = 10


def choose_ridge(hidden: Tensor, targets: Tensor) -> Tensor:
    """Return the power of ten that has the least squared error on the last fifth of the rows, when fitted on the rest.

    The regression is solved in its kernel form, in which one eigendecomposition serves all candidates.
    """
    train_count = max(1, int(_SEARCH_TRAIN_SHARE * len(hidden)))
    targets = targets.double()
    kernel = (hidden @ hidden[:train_count].T).double()
    eigenvalues, eigenvectors = torch.linalg.eigh(kernel[:train_count])

    exponents = torch.arange(_MIN_RIDGE_EXPONENT, _MAX_RIDGE_EXPONENT + 1, dtype=torch.float64, device=hidden.device)
    ridges = (10.0**exponents).clamp(min=_MIN_RELATIVE_RIDGE * float(eigenvalues[-1]))

    held_out_kernel = kernel[train_count:] @ eigenvectors
    train_targets = eigenvectors.T @ targets[:train_count]
    errors = []
    for ridge in ridges:
        predictions = held_out_kernel / (eigenvalues.clamp(min=0) + ridge) @ train_targets
        errors.append((predictions - targets[train_count:]).square().sum())
    return ridges[torch.stack(errors).argmin()].float()


def add_to_system(system: Tensor, rows: Tensor) -> None:
    """Add the rows' outer products to the lower triangle, which is all that a factorisation reads."""
    for start in range(0, len(system), _COLUMNS_PER_BLOCK):
        columns = slice(start, start + _COLUMNS_PER_BLOCK)
        system[start:, columns].addmm_(rows[:, start:].T, rows[:, columns])


def system_of(factor: Tensor) -> Tensor:
    system = torch.zeros_like(factor)
    for start in range(0, len(factor), _COLUMNS_PER_BLOCK):
        add_to_system(system[start:, start:], factor[start : start + _COLUMNS_PER_BLOCK, start:])
    return system


def factorise(system: Tensor, ridge: Tensor) -> tuple[Tensor, Tensor]:
    """Return the factor of a system that has this ridge, and the ridge, which is raised if rounding has drowned it."""
    while True:
        lower, failed = torch.linalg.cholesky_ex(system)
        if not failed or not ridge.isfinite():
            return lower.T, ridge
        system.diagonal().add_((_RIDGE_GROWTH - 1) * ridge)
        ridge = _RIDGE_GROWTH * ridge


def whiten(factor: Tensor, rows: Tensor) -> Tensor:
    return torch.linalg.solve_triangular(factor.T, rows.T.contiguous(), upper=False).T


def solve_whitened(factor: Tensor, whitened: Tensor) -> Tensor:
    """Return the rows of which these are the whitened form, times the inverse of the system."""
    return torch.linalg.solve_triangular(factor, whitened.T.contiguous(), upper=True).T


def gains_of_last_rows(factor: Tensor, whitened: Tensor, count: int) -> Tensor:
    """Return the last rows times the inverse of the system that has all these rows too, without a new factor.

    This is Woodbury's identity. A row changes the weights by its gain times its error: recursive least squares.
    """
    precise = whitened.double()
    identity = torch.eye(len(precise), dtype=precise.dtype, device=precise.device)
    mixtures = torch.linalg.solve(identity + precise @ precise.T, identity[:, -count:])
    return solve_whitened(factor, (mixtures.T @ precise).float())
