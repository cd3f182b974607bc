from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from fscil_plugins import Classifier, Queries, Session, hookimpl, learned, option

from .._maths import cosines
from .._random import normal, permutation
from ._calibration import base_similarity, calibrated_covariances, class_covariances

# The Gram matrix is accumulated in pieces of this size, which bounds the memory and skips its upper triangle.
_ROWS_PER_CHUNK = 4000
_COLUMNS_PER_BLOCK = 1024

_RIDGE_SEARCH_IMAGES = 4000
_RIDGE_SEARCH_TRAIN_SHARE = 0.8
_MIN_RIDGE_EXPONENT = -8
_MAX_RIDGE_EXPONENT = 8

# A ridge below this share of the largest eigenvalue is lost in the rounding of a float32 Gram matrix.
_MIN_RELATIVE_RIDGE = 1e-6
_RIDGE_GROWTH = 10


def choose_ridge(hidden: Tensor, targets: Tensor) -> Tensor:
    """Return the power of ten that has the least squared error on the last fifth of the rows, when fitted on the rest.

    The regression is solved in its kernel form, in which one eigendecomposition serves all candidates.
    """
    train_count = max(1, int(_RIDGE_SEARCH_TRAIN_SHARE * len(hidden)))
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


def draw_gaussian(mean: Tensor, covariance: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Draw vectors `[count, D]` from a Gaussian whose covariance may be singular."""
    eigenvalues, eigenvectors = torch.linalg.eigh(covariance.double())
    square_root = (eigenvectors * eigenvalues.clamp(min=0).sqrt()).float()
    return mean + normal(generator, count, len(mean)) @ square_root.T


class RanPac(Classifier):
    """Ridge regression on a wide random projection, from running sums.

    `calibrated=true` gives the C-RanPAC of Goswami et al. (2024), which learns novel classes from vectors drawn from
    calibrated Gaussians, and scores by cosine.

    It departs from the released code in three ways. The ridge is chosen once, on at most 4,000 base training images.
    Calibration weights the base classes by cosine, as TEEN does, instead of by raw dot product. Without calibration
    it scores by dot product, as RanPAC does, whereas the calibration paper's "RanPAC" rows score by cosine. So the gain
    from `calibrated=true` includes that of the cosine.
    """

    paper = "McDonnell et al., 2023 (RanPAC); Goswami et al., 2024 (calibration)"
    quick_options: ClassVar = {"width": 1100, "samples": 20}

    temperature: float = 0.05
    width: int = option(10_000, "The number of dimensions of the random projection.", least=1)
    calibrated: bool = option(False, "Learn novel classes from Gaussians calibrated by similar base classes.")
    alpha: float = option(0.9, "The weight of a novel class's own mean in its calibrated mean.", least=0, most=1)
    beta: float = option(0.5, "The factor by which a calibrated covariance is multiplied.", above=0)
    samples: int = option(800, "The number of vectors that are drawn per calibrated class.", least=1)

    projection: Tensor = learned()
    gram: Tensor = learned()  # Only the lower triangle is updated, since a Cholesky factorisation reads nothing else.
    sums: Tensor = learned()
    ridge: Tensor = learned()
    weights: Tensor = learned()
    base_means: Tensor = learned()
    base_covariances: Tensor = learned()

    def memory(self, classes: int, dimensions: int) -> int:
        entries = 3 * self.width**2  # Solving holds the Gram matrix, a copy with the ridge, and its Cholesky factor.
        entries += 2 * classes * self.width  # Each class has a row of sums and a row of weights.
        if self.calibrated:
            entries += classes * dimensions**2
        return torch.float32.itemsize * entries

    def _hidden(self, features: Tensor) -> Tensor:
        return (features @ self.projection).relu()

    def _accumulate(self, features: Tensor, labels: Tensor) -> None:
        """Add the features' projections to the class sums and to the Gram matrix."""
        chunks = zip(features.split(_ROWS_PER_CHUNK), labels.split(_ROWS_PER_CHUNK), strict=True)
        for chunk_features, chunk_labels in chunks:
            hidden = self._hidden(chunk_features)
            self.sums.index_add_(0, chunk_labels, hidden)
            for start in range(0, self.width, _COLUMNS_PER_BLOCK):
                columns = slice(start, start + _COLUMNS_PER_BLOCK)
                self.gram[start:, columns].addmm_(hidden[:, start:].T, hidden[:, columns])

    def _solve(self) -> None:
        """Solve for the weights. If the sums have grown until rounding makes the system indefinite, raise the ridge."""
        while True:
            system = self.gram.clone()
            system.diagonal().add_(self.ridge)
            lower, failed = torch.linalg.cholesky_ex(system)
            if not failed or not self.ridge.isfinite():
                break
            self.ridge = self.ridge * _RIDGE_GROWTH
        self.weights = torch.cholesky_solve(self.sums.T, lower).T

    def _draw_calibrated_features(self, session: Session) -> Tensor:
        """Draw `samples` vectors from each new class's calibrated Gaussian, one class after another."""
        means = session.class_means()
        covariances = class_covariances(session)
        covariances = calibrated_covariances(covariances, means, self.base_covariances, self.base_means, self.beta)
        means = self.alpha * means + (1 - self.alpha) * base_similarity(means, self.base_means) @ self.base_means
        drawn = []
        for mean, covariance in zip(means, covariances, strict=True):
            drawn.append(draw_gaussian(mean, covariance, self.samples, session.generator))
        return torch.cat(drawn)

    @hookimpl
    def after_base(self, session: Session) -> None:
        features = session.features
        self.projection = normal(session.generator, features.shape[1], self.width)
        self.gram = features.new_zeros(self.width, self.width)
        self.sums = features.new_zeros(session.classes, self.width)

        rows = permutation(session.generator, len(features))[:_RIDGE_SEARCH_IMAGES]
        targets = F.one_hot(session.labels[rows], session.classes)
        self.ridge = choose_ridge(self._hidden(features[rows]), targets)

        if self.calibrated:
            self.base_means = session.class_means()
            self.base_covariances = class_covariances(session)
        self._accumulate(features, session.labels)
        self._solve()

    @hookimpl
    def on_session(self, session: Session) -> None:
        new_sums = self.sums.new_zeros(session.classes - session.known, self.width)
        self.sums = torch.cat([self.sums, new_sums])
        if self.calibrated:
            new_classes = torch.arange(session.known, session.classes, device=session.device)
            self._accumulate(self._draw_calibrated_features(session), new_classes.repeat_interleave(self.samples))
        else:
            self._accumulate(session.features, session.labels)
        self._solve()

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        hidden = self._hidden(queries.features)
        if self.calibrated:
            return cosines(hidden, self.weights)
        return hidden @ self.weights.T

    @hookimpl
    def class_weights(self) -> Tensor:
        return self.weights
