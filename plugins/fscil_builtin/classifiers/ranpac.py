from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from fscil_plugins import Classifier, Queries, Session, hookimpl, learned, option

from .._maths import append, cosines
from .._random import normal, permutation
from . import _ridge
from ._calibration import base_similarity, calibrated_covariances, class_covariances

_ROWS_PER_CHUNK = 4000  # This bounds the memory of the projected features.
_RIDGE_SEARCH_IMAGES = 4000

# Later rows are kept beside the factor until they number this share of the width. Then the system is factorised again.
_MOST_LATER_ROWS_PER_COLUMN = 0.1

# Queries are projected onto this many columns at a time, which stay in the processor's cache.
_COLUMNS_PER_PREDICTION = 1024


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
    factor: Tensor = learned()  # It stands for the Gram matrix and the ridge, as `_ridge.py` describes.
    later_rows: Tensor | None = learned()  # These are the rows that the factor lacks, whitened by it.
    sums: Tensor = learned()
    ridge: Tensor = learned()
    weights: Tensor = learned()
    base_means: Tensor = learned()
    base_covariances: Tensor = learned()

    def memory(self, classes: int, dimensions: int) -> int:
        entries = 3 * self.width**2  # Factorising again holds the system, its old factor and its new one.
        entries += 2 * classes * self.width  # Each class has a row of sums and a row of weights.
        if self.calibrated:
            entries += classes * dimensions**2
        return torch.float32.itemsize * entries

    def _hidden(self, features: Tensor) -> Tensor:
        return (features @ self.projection).relu_()

    def _learn_by_factorising(self, system: Tensor, features: Tensor, labels: Tensor) -> None:
        """Add the features to a system that has all the earlier ones. This takes seconds, however few they are."""
        chunks = zip(features.split(_ROWS_PER_CHUNK), labels.split(_ROWS_PER_CHUNK), strict=True)
        for chunk_features, chunk_labels in chunks:
            hidden = self._hidden(chunk_features)
            self.sums.index_add_(0, chunk_labels, hidden)
            _ridge.add_to_system(system, hidden)
        self.factor, self.ridge = _ridge.factorise(system, self.ridge)
        self.later_rows = None
        self.weights = _ridge.solve_whitened(self.factor, _ridge.whiten(self.factor, self.sums))

    def _learn_by_correcting(self, features: Tensor, labels: Tensor) -> None:
        """Reach the same weights by correcting the present ones, at a cost that grows with the number of features."""
        hidden = self._hidden(features)
        self.sums.index_add_(0, labels, hidden)
        self.later_rows = append(self.later_rows, _ridge.whiten(self.factor, hidden))
        errors = F.one_hot(labels, len(self.weights)) - hidden @ self.weights.T
        self.weights = self.weights + errors.T @ _ridge.gains_of_last_rows(self.factor, self.later_rows, len(hidden))

    def _whole_system(self) -> Tensor:
        system = _ridge.system_of(self.factor)
        if self.later_rows is not None:
            _ridge.add_to_system(system, self.later_rows @ self.factor)
        return system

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
        self.sums = features.new_zeros(session.classes, self.width)

        rows = permutation(session.generator, len(features))[:_RIDGE_SEARCH_IMAGES]
        targets = F.one_hot(session.labels[rows], session.classes)
        self.ridge = _ridge.choose_ridge(self._hidden(features[rows]), targets)

        if self.calibrated:
            self.base_means = session.class_means()
            self.base_covariances = class_covariances(session)
        self._learn_by_factorising(self.ridge.expand(self.width).diag(), features, session.labels)

    @hookimpl
    def on_session(self, session: Session) -> None:
        zeros = self.sums.new_zeros(session.classes - session.known, self.width)
        self.sums, self.weights = append(self.sums, zeros), append(self.weights, zeros)
        features, labels = session.features, session.labels
        if self.calibrated:
            features = self._draw_calibrated_features(session)
            labels = torch.arange(session.known, session.classes, device=session.device).repeat_interleave(self.samples)
        later_rows = len(features) + (0 if self.later_rows is None else len(self.later_rows))
        if later_rows <= _MOST_LATER_ROWS_PER_COLUMN * self.width:
            self._learn_by_correcting(features, labels)
        else:
            self._learn_by_factorising(self._whole_system(), features, labels)

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        if self.calibrated:
            return cosines(self._hidden(queries.features), self.weights)
        logits = torch.tensor(0.0, device=queries.features.device)
        for start in range(0, self.width, _COLUMNS_PER_PREDICTION):
            columns = slice(start, start + _COLUMNS_PER_PREDICTION)
            logits = logits + (queries.features @ self.projection[:, columns]).relu_() @ self.weights[:, columns].T
        return logits

    @hookimpl
    def class_weights(self) -> Tensor:
        return self.weights
