"""The closed form behind `whitened`."""

import attrs
import torch
from torch import Tensor

from .._maths import unit

# The share of the prior's variance that lies along the base classes' own means. The rest is shaped like the noise.
_PRIOR_ON_BASE = 0.2

# Keeps directions in which no image has varied yet from counting as free of noise.
_NOISE_FLOOR = 0.02


def embed(features: Tensor, power: Tensor | float, scales: Tensor) -> Tensor:
    """Unit vectors, after a signed power of each entry and a scale for each dimension."""
    return unit(features.sign() * features.abs() ** power * scales)


@attrs.frozen
class Spectrum:
    """The pooled within-class covariance, diagonalised once for all shrinkages."""

    values: Tensor
    vectors: Tensor

    @classmethod
    def of(cls, scatter: Tensor, counts: Tensor) -> "Spectrum":
        values, vectors = torch.linalg.eigh(scatter / (counts - 1).sum().clamp(min=1))
        return cls(values.clamp(min=1e-10), vectors)

    def variances(self, shrinkage: float) -> Tensor:
        return self.values.lerp(self.values.mean(), shrinkage)

    def noise(self, shrinkage: float) -> Tensor:
        """One image's variance along each whitened direction."""
        return (self.values + _NOISE_FLOOR * self.values.mean()) / self.variances(shrinkage)


def class_directions(means: Tensor, counts: Tensor, noise: Tensor, base: int) -> tuple[Tensor, Tensor]:
    """From centred, whitened means: each class's unit direction, and the factor by which noise lengthens its mean.

    The direction is the posterior mean under a Gaussian prior fitted to the first `base` means. The true squared norm
    is estimated as the observed one less the noise, but never below the base classes' average. Without that floor it
    nears zero on weak features, and one class takes every image.
    """
    squares, excess = means.square().sum(1), noise.sum() / counts
    signal = (squares - excess)[:base].mean().clamp(min=1e-3 * noise.sum())
    inflation = (1 + excess / (squares - excess).clamp(min=signal)).sqrt()

    # In units of the noise, the prior has the variance `even` everywhere, and more along the base means.
    scaled, even = means / noise.sqrt(), (1 - _PRIOR_ON_BASE) * signal / noise.sum()
    _, spreads, axes = torch.linalg.svd(scaled[:base], full_matrices=False)
    along = even + _PRIOR_ON_BASE * signal * spreads.square() / squares[:base].sum().clamp(min=1e-12)
    kept_along, kept = (variance / (variance + 1 / counts[:, None]) for variance in (along, even))
    posterior = kept * scaled + ((kept_along - kept) * (scaled @ axes.T)) @ axes
    return unit(posterior * noise.sqrt()), inflation
