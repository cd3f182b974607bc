import torch
from torch import Tensor

from fscil_plugins import Classifier, Queries, Session, hookimpl, learned, option

from .._maths import append, unit, without
from ._calibration import calibrated_covariances, calibrated_means, class_covariances

# Prediction forms a tensor `[classes, images, D]`, so it takes only this many classes at a time.
_CLASSES_PER_CHUNK = 8


def correlation_whitener(covariance: Tensor, shrinkage: float) -> Tensor:
    """Return W such that W W' is the inverse of the shrunk covariance's correlation matrix."""
    identity = torch.eye(len(covariance), dtype=torch.float64, device=covariance.device)
    shrunk = covariance.double() + shrinkage * identity
    deviations = shrunk.diagonal().sqrt()
    correlation = shrunk / deviations / deviations[:, None]
    lower = torch.linalg.cholesky(correlation)
    return torch.linalg.solve_triangular(lower, identity, upper=False).T.float()


class FeCam(Classifier):
    """The Mahalanobis distance between unit vectors, under each class's own correlation matrix.

    This is the few-shot form of Goswami et al. (2024), which takes the covariances of raw features, applies no Tukey
    transform and fixes the shrinkage. `calibrated=true` gives their C-FeCAM. Their released code takes correlations
    between the covariance's rows, whereas this head normalises the covariance as the FeCAM paper describes.

    The defaults are theirs for ViT-B features, and may need tuning for others. On CIFAR-100 they set `alpha` to 0.75.
    Their harmonic mean is of all older classes and the newest session, and so isn't our `harmonic`.
    """

    paper = "Goswami et al., 2023 (FeCAM); Goswami et al., 2024 (calibration)"

    temperature: float = 0.1
    shrinkage: float = option(100.0, "The amount that is added to the diagonal of each covariance.", above=0)
    calibrated: bool = option(False, "Calibrate novel classes with the means and covariances of similar base classes.")
    alpha: float = option(0.9, "The weight of a novel class's own mean in its calibrated mean.", least=0, most=1)
    beta: float = option(1.0, "The factor by which a calibrated covariance is multiplied.", above=0)

    means: Tensor = learned()
    whiteners: Tensor = learned()
    base_means: Tensor = learned()
    base_covariances: Tensor = learned()

    def memory(self, classes: int, dimensions: int) -> int:
        matrices_per_class = 2  # Appending a session briefly holds two copies of the whiteners.
        if self.calibrated:
            matrices_per_class += 1  # The base covariances are kept too.
        return torch.float32.itemsize * matrices_per_class * classes * dimensions**2

    def _add_classes(self, means: Tensor, covariances: Tensor) -> None:
        """Append the classes. To save memory, each covariance is overwritten with its whitener."""
        for covariance in covariances:
            covariance.copy_(correlation_whitener(covariance, self.shrinkage))
        self.means = append(self.means, unit(means))
        self.whiteners = append(self.whiteners, covariances)

    @hookimpl
    def after_base(self, session: Session) -> None:
        means = session.class_means()
        covariances = class_covariances(session)
        if self.calibrated:
            self.base_means = means
            self.base_covariances = covariances.clone()
        self._add_classes(means, covariances)

    @hookimpl
    def on_session(self, session: Session) -> None:
        means = session.class_means()
        covariances = class_covariances(session)
        if self.calibrated:
            covariances = calibrated_covariances(covariances, means, self.base_covariances, self.base_means, self.beta)
            means = calibrated_means(means, self.base_means, self.alpha)
        self._add_classes(means, covariances)

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        features = unit(queries.features)
        chunks = zip(self.means.split(_CLASSES_PER_CHUNK), self.whiteners.split(_CLASSES_PER_CHUNK), strict=True)
        squared_distances = []
        for means, whiteners in chunks:
            whitened_differences = (features - means[:, None]) @ whiteners
            squared_distances.append(whitened_differences.square().sum(2))
        return -torch.cat(squared_distances).T

    @hookimpl
    def remove_class(self, label: int) -> str | None:
        self.means = without(self.means, label)
        self.whiteners = without(self.whiteners, label)
        if self.calibrated:
            return "Calibration still draws on the original base classes."
        return None
