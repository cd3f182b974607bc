import torch
from torch import Tensor

from fscil_plugins import Classifier, Queries, Session, hookimpl, learned, option

from .._maths import append, calibrated_covariances, calibrated_means, covariance, unit, without

_CLASSES_AT_ONCE = 8


def correlation_whitener(spread: Tensor, shrinkage: float) -> Tensor:
    """W with W W' = R^-1, where R is the correlation matrix of the shrunk covariance."""
    identity = torch.eye(len(spread), dtype=torch.float64, device=spread.device)
    shrunk = spread.double() + shrinkage * identity
    deviations = shrunk.diagonal().sqrt()
    lower = torch.linalg.cholesky(shrunk / deviations / deviations[:, None])
    return torch.linalg.solve_triangular(lower, identity, upper=False).T.float()


class FeCam(Classifier):
    """The Mahalanobis distance between unit vectors, under each class's own correlation matrix.

    This is the few-shot form of the calibration paper: covariances of raw features, no Tukey transform, and a fixed
    shrinkage. `calibrated=true` is its C-FeCAM. Its released code correlates the covariance's rows, and this normalises
    the covariance as the FeCAM paper says.
    """

    paper = "Goswami et al., 2023 (FeCAM); Goswami et al., 2024 (calibration)"

    temperature: float = 0.1
    shrinkage: float = option(100.0, "Added to each covariance's diagonal.", above=0)
    calibrated: bool = option(False, "Lend novel classes the means and covariances of similar base classes.")
    alpha: float = option(0.9, "The share that a calibrated mean keeps of itself.", least=0, most=1)
    beta: float = option(1.0, "Scales a calibrated covariance.", above=0)

    means: Tensor = learned()
    whiteners: Tensor = learned()
    base_means: Tensor = learned()
    base_covariances: Tensor = learned()

    def memory(self, classes: int, dimensions: int) -> int:
        return 4 * classes * dimensions**2 * (3 if self.calibrated else 2)  # Appending briefly holds two copies.

    @hookimpl
    def after_base(self, session: Session) -> None:
        self.on_session(session)

    @hookimpl
    def on_session(self, session: Session) -> None:
        means, covariances = session.class_means(), torch.stack([covariance(rows) for rows in session.by_class()])
        if self.calibrated and session.known:
            covariances = calibrated_covariances(covariances, means, self.base_means, self.base_covariances, self.beta)
            means = calibrated_means(means, self.base_means, self.alpha)
        elif self.calibrated:
            self.base_means, self.base_covariances = means, covariances.clone()
        for spread in covariances:
            spread.copy_(correlation_whitener(spread, self.shrinkage))
        self.means, self.whiteners = append(self.means, unit(means)), append(self.whiteners, covariances)

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        features = unit(queries.features)
        groups = zip(self.means.split(_CLASSES_AT_ONCE), self.whiteners.split(_CLASSES_AT_ONCE), strict=True)
        return -torch.cat([((features - means[:, None]) @ whiten).square().sum(2) for means, whiten in groups]).T

    @hookimpl
    def remove_class(self, label: int) -> str | None:
        self.means, self.whiteners = without(self.means, label), without(self.whiteners, label)
        return "Calibration still draws on the original base classes." if self.calibrated else None
