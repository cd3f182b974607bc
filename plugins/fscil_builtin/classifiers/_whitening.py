"""The closed form behind the heads `whitened` and `looks`."""

import contextlib
from collections.abc import Mapping
from typing import NamedTuple

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor

from .._maths import SMALLEST_DIVISOR, unit

# This share of the prior's variance lies along the base classes' means. The rest is shaped like the noise.
_PRIOR_SHARE_ALONG_BASE = 0.2

# This share of the mean variance is added to the noise, so that a direction in which no image has varied yet does not
# count as free of noise.
_NOISE_FLOOR = 0.02

# The signal counts as at least this share of the noise, so that it stays positive on features that carry none.
_MIN_SIGNAL_TO_NOISE = 1e-3

# The balance is chosen for five shots. With fewer, it would let a novel class take many of the base classes' images.
_MOST_BALANCE_PER_SHOT = 0.25

_MIN_EIGENVALUE = 1e-10

# A subspace holds a whole covariance if no more than this share of the variance lies outside it.
_VARIANCE_LOST_TO_ROUNDING = 1e-5

# Solving holds about this many float64 matrices `[D, D]` at once.
_WORKING_MATRICES = 5
# It has about this many rows `[D]` for each class, as means, as roots of five shots, and on the way to the weights.
_WORKING_ROWS = 10


def embed(features: Tensor, power: Tensor | float, scales: Tensor) -> Tensor:
    """Raise each entry to a signed power, multiply each dimension by its scale, and normalise the vectors."""
    return unit(features.sign() * features.abs() ** power * scales)


def _decompose(covariance: Tensor) -> tuple[Tensor, Tensor]:
    """Where many dimensions never vary, float32 can raise an error or give NaN. Only then is float64 worth its time."""
    with contextlib.suppress(RuntimeError):
        eigenvalues, eigenvectors = torch.linalg.eigh(covariance)
        if eigenvalues.isfinite().all() and eigenvectors.isfinite().all():
            return eigenvalues, eigenvectors
    eigenvalues, eigenvectors = torch.linalg.eigh(covariance.double())
    return eigenvalues.to(covariance.dtype), eigenvectors.to(covariance.dtype)


def complete_basis(columns: Tensor) -> Tensor:
    """Return an orthonormal basis `[D, D]` whose first `r` vectors span the columns `[D, r]`.

    This is the complete Q of a QR decomposition, which torch is several times slower to form. Q is a product of `r`
    reflections, and equals `I - V T V'` for a small triangular `T` (Schreiber and Van Loan, 1989).
    """
    packed, factors = torch.geqrf(columns)
    reflectors = packed.tril(-1).fill_diagonal_(1)
    overlaps = factors[:, None] * (reflectors.T @ reflectors)
    triangle = torch.linalg.solve_triangular(overlaps, factors.diag(), upper=True, unitriangular=True)
    basis = (reflectors @ -triangle) @ reflectors.T
    basis.diagonal().add_(1)
    return basis


def _decompose_low_rank(scatter: Tensor, rank: int) -> tuple[Tensor, Tensor] | None:
    """Decompose a scatter within the few directions that vary. Return None if there are more than `rank` of them.

    Random mixtures of its columns span those directions (Halko et al., 2011). Any basis serves for all the others.
    """
    generator = torch.Generator().manual_seed(0)
    mixtures = torch.randn(len(scatter), rank, generator=generator, device="cpu").to(scatter)
    basis = complete_basis(scatter @ mixtures)
    span = basis[:, :rank]
    within_span = span.T @ scatter @ span
    if within_span.trace() < (1 - _VARIANCE_LOST_TO_ROUNDING) * scatter.trace():
        return None

    eigenvalues, rotation = torch.linalg.eigh(within_span.double())
    basis[:, :rank] = span @ rotation.to(span)
    return F.pad(eigenvalues.to(span), (0, len(scatter) - rank)), basis


@attrs.frozen
class Spectrum:
    """The eigendecomposition of the pooled within-class covariance, which serves for every shrinkage."""

    eigenvalues: Tensor
    eigenvectors: Tensor

    @classmethod
    def from_scatter(cls, scatter: Tensor, counts: Tensor, dtype: torch.dtype | None = None) -> "Spectrum":
        """Decompose the within-class scatter `[D, D]` of classes that have these numbers of images.

        `dtype` is the precision of a decomposition of the whole matrix. With few images, a much smaller one serves.
        """
        degrees_of_freedom = (counts - 1).sum().clamp(min=1)
        images = int(counts.sum())
        # The images bound the rank, unless the scatter still holds a base class that was removed.
        if 2 * images < len(scatter) and (decomposition := _decompose_low_rank(scatter, rank=images)):
            eigenvalues, eigenvectors = decomposition
            eigenvalues = eigenvalues / degrees_of_freedom
        else:
            eigenvalues, eigenvectors = _decompose(scatter.to(dtype) / degrees_of_freedom)
        return cls(eigenvalues.clamp(min=_MIN_EIGENVALUE), eigenvectors)

    def variances(self, shrinkage: float) -> Tensor:
        """Return the eigenvalues, shrunk towards their mean."""
        return self.eigenvalues.lerp(self.eigenvalues.mean(), shrinkage)

    def noise(self, shrinkage: float) -> Tensor:
        """Return one image's variance along each whitened direction."""
        return (self.eigenvalues + _NOISE_FLOOR * self.eigenvalues.mean()) / self.variances(shrinkage)


class Solution(NamedTuple):
    """A vector's logits are the products of `weights` with its unit vector in the centred and whitened space."""

    centre: Tensor
    whitener: Tensor
    weights: Tensor


def solve(
    means: Tensor, counts: Tensor, scatter: Tensor, base_classes: int, settings: Mapping[str, Tensor]
) -> Solution:
    """Derive the head from the classes' means and their pooled scatter. The base classes give centre and prior."""
    shrinkage = float(settings["shrinkage"])
    spectrum = Spectrum.from_scatter(scatter, counts, torch.float64)
    whitener = spectrum.eigenvectors * spectrum.variances(shrinkage).rsqrt()
    centre = means[:base_classes].mean(0)

    whitened_means = (means - centre).to(whitener) @ whitener
    directions, inflation = class_directions(whitened_means, counts, spectrum.noise(shrinkage), base_classes)
    weights = directions * balancing_factors(inflation, counts, base_classes, settings["balance"])[:, None]
    return Solution(centre, whitener.float(), weights.float())


def memory_to_solve(classes: int, dimensions: int) -> int:
    return torch.float64.itemsize * (_WORKING_MATRICES * dimensions**2 + _WORKING_ROWS * classes * dimensions)


def class_directions(means: Tensor, counts: Tensor, noise: Tensor, base_classes: int) -> tuple[Tensor, Tensor]:
    """Return each class's unit direction `[C, D]`, and its inflation `[C]`: how much noise lengthens its mean.

    The means must be centred and whitened. A mean's true squared norm is estimated as the observed one minus the part
    that is due to noise, but never as less than the base classes' average. Without that floor, the estimate approaches
    zero on weak features, and one class takes every image.
    """
    squared_norms = means.square().sum(1)
    noise_in_means = noise.sum() / counts
    true_squared_norms = squared_norms - noise_in_means
    signal = true_squared_norms[:base_classes].mean().clamp(min=_MIN_SIGNAL_TO_NOISE * noise.sum())
    inflation = (1 + noise_in_means / true_squared_norms.clamp(min=signal)).sqrt()
    directions = unit(_posterior_means(means, counts, noise, signal, base_classes))
    return directions, inflation


def balancing_factors(inflation: Tensor, counts: Tensor, base_classes: int, balance: Tensor | float) -> Tensor:
    """Return what each class's cosines are multiplied by."""
    most_balance = _MOST_BALANCE_PER_SHOT * counts
    most_balance[:base_classes] = torch.inf
    return inflation ** most_balance.clamp(max=balance)


def _posterior_means(means: Tensor, counts: Tensor, noise: Tensor, signal: Tensor, base_classes: int) -> Tensor:
    """Return the posterior means under a Gaussian prior that is fitted to the base means and has the trace `signal`.

    In units of the noise, the prior has the same variance in every direction, plus more along the principal axes of
    the base means. Along each direction, a class keeps a share of its observed mean that grows with that variance.
    """
    scaled_means = means / noise.sqrt()
    _, singular_values, base_axes = torch.linalg.svd(scaled_means[:base_classes], full_matrices=False)
    base_total = means.square().sum(1)[:base_classes].sum().clamp(min=SMALLEST_DIVISOR)

    variance_elsewhere = (1 - _PRIOR_SHARE_ALONG_BASE) * signal / noise.sum()
    variance_on_axes = variance_elsewhere + _PRIOR_SHARE_ALONG_BASE * signal * singular_values.square() / base_total

    variance_of_mean = 1 / counts[:, None]
    kept_elsewhere = variance_elsewhere / (variance_elsewhere + variance_of_mean)
    kept_on_axes = variance_on_axes / (variance_on_axes + variance_of_mean)

    extra_on_axes = ((kept_on_axes - kept_elsewhere) * (scaled_means @ base_axes.T)) @ base_axes
    return (kept_elsewhere * scaled_means + extra_on_axes) * noise.sqrt()
