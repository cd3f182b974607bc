from collections.abc import Iterator
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from fscil_plugins import Classifier, Queries, Session, hookimpl, learned, option

from .._maths import base_similarity, calibrated_covariances, cosines, covariance
from .._random import normal, permutation

_ROWS_AT_ONCE = 4000
_BLOCK = 1024


def choose_ridge(hidden: Tensor, targets: Tensor) -> Tensor:
    """The power of ten with the least squared error on the last fifth of the rows, when fitted on the others."""
    cut = max(1, len(hidden) * 4 // 5)
    kernel, targets = (hidden @ hidden[:cut].T).double(), targets.double()
    values, vectors = torch.linalg.eigh(kernel[:cut])
    ridges = 10.0 ** torch.arange(-8, 9, dtype=torch.float64, device=hidden.device)
    # Below this, the ridge drowns in the rounding of a float32 Gram matrix.
    ridges = ridges.clamp(min=1e-6 * float(values[-1]))
    held, fitted = kernel[cut:] @ vectors, vectors.T @ targets[:cut]
    errors = [(held / (values.clamp(min=0) + ridge) @ fitted - targets[cut:]).square().sum() for ridge in ridges]
    return ridges[torch.stack(errors).argmin()].float()


class RanPac(Classifier):
    """Ridge regression on a wide random projection, from running sums.

    `calibrated=true` is the calibration paper's C-RanPAC: novel classes are learned from vectors drawn from calibrated
    Gaussians, and scored by cosine. Departures: the ridge is chosen once, on at most 4,000 base training images; and
    calibration weights base classes by cosine as TEEN does, where the released code takes raw dot products.
    """

    paper = "McDonnell et al., 2023 (RanPAC); Goswami et al., 2024 (calibration)"
    quick_options: ClassVar = {"width": 1100, "samples": 20}

    temperature: float = 0.05
    width: int = option(10_000, "The projection's width.", least=1)
    calibrated: bool = option(False, "Learn novel classes from Gaussians calibrated by similar base classes.")
    alpha: float = option(0.9, "The share that a calibrated mean keeps of itself.", least=0, most=1)
    beta: float = option(0.5, "Scales a calibrated covariance.", above=0)
    samples: int = option(800, "Vectors drawn for each calibrated class.", least=1)

    projection: Tensor = learned()
    gram: Tensor = learned()  # Only its lower triangle is kept up, which is all that a Cholesky factorisation reads.
    sums: Tensor = learned()
    ridge: Tensor = learned()
    weights: Tensor = learned()
    base_means: Tensor = learned()
    base_covariances: Tensor = learned()

    def memory(self, classes: int, dimensions: int) -> int:
        return 4 * (3 * self.width**2 + 2 * classes * self.width + self.calibrated * classes * dimensions**2)

    def _hidden(self, features: Tensor) -> Tensor:
        return (features @ self.projection).relu()

    def _accumulate(self, features: Tensor, labels: Tensor) -> None:
        for rows, classes in zip(features.split(_ROWS_AT_ONCE), labels.split(_ROWS_AT_ONCE), strict=True):
            hidden = self._hidden(rows)
            self.sums.index_add_(0, classes, hidden)
            for start in range(0, self.width, _BLOCK):
                columns = slice(start, start + _BLOCK)
                self.gram[start:, columns].addmm_(hidden[:, start:].T, hidden[:, columns])

    def _solve(self) -> None:
        while True:
            system = self.gram.clone()
            system.diagonal().add_(self.ridge)
            lower, failed = torch.linalg.cholesky_ex(system)
            if not failed or not self.ridge.isfinite():
                self.weights = torch.cholesky_solve(self.sums.T, lower).T
                return
            self.ridge = self.ridge * 10  # The sums have outgrown it, and rounding has made them indefinite.

    def _drawn(self, session: Session) -> Iterator[Tensor]:
        means, own = session.class_means(), torch.stack([covariance(rows) for rows in session.by_class()])
        covariances = calibrated_covariances(own, means, self.base_means, self.base_covariances, self.beta)
        means = self.alpha * means + (1 - self.alpha) * base_similarity(means, self.base_means) @ self.base_means
        for mean, spread in zip(means, covariances, strict=True):
            values, vectors = torch.linalg.eigh(spread.double())
            root = (vectors * values.clamp(min=0).sqrt()).float()
            yield mean + normal(session.generator, self.samples, len(mean)) @ root.T

    @hookimpl
    def after_base(self, session: Session) -> None:
        features = session.features
        self.projection = normal(session.generator, features.shape[1], self.width)
        self.gram, self.sums = (
            features.new_zeros(self.width, self.width),
            features.new_zeros(session.classes, self.width),
        )
        rows = permutation(session.generator, len(features))[:_ROWS_AT_ONCE]
        self.ridge = choose_ridge(self._hidden(features[rows]), F.one_hot(session.labels[rows], session.classes))
        if self.calibrated:
            self.base_means = session.class_means()
            self.base_covariances = torch.stack([covariance(rows) for rows in session.by_class()])
        self._accumulate(features, session.labels)
        self._solve()

    @hookimpl
    def on_session(self, session: Session) -> None:
        self.sums = F.pad(self.sums, (0, 0, 0, session.classes - session.known))
        if self.calibrated:
            labels = torch.arange(session.known, session.classes, device=session.device)
            self._accumulate(torch.cat(list(self._drawn(session))), labels.repeat_interleave(self.samples))
        else:
            self._accumulate(session.features, session.labels)
        self._solve()

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        hidden = self._hidden(queries.features)
        return cosines(hidden, self.weights) if self.calibrated else hidden @ self.weights.T

    @hookimpl
    def class_weights(self) -> Tensor:
        return self.weights
