import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from fscil_plugins import Classifier, Queries, Session, hookimpl, learned, option

from .._maths import SMALLEST_DIVISOR, append, unit, without
from ._calibration import calibrated_covariances, calibrated_means, class_covariances
from ._mahalanobis import dense_distances, dense_whitener, low_rank_distances, low_rank_factors

# Of 1 to 300, this has the best harmonic mean on validation. docs/methods.md has the search.
_SHRINKAGE_PER_VARIANCE = 100


class FeCam(Classifier):
    """The Mahalanobis distance between unit vectors, under each class's own correlation matrix.

    This is the few-shot form of Goswami et al. (2024), which takes the covariances of raw features, applies no Tukey
    transform and fixes the shrinkage. `calibrated=true` gives their C-FeCAM. Their released code takes correlations
    between the covariance's rows, whereas this head normalises the covariance as the FeCAM paper describes.

    Their shrinkage of 100 is for the scale of ViT-B's features. Here it follows the features' scale by default. The
    other defaults are theirs, though on CIFAR-100 they set `alpha` to 0.75.
    Their harmonic mean is of all older classes and the newest session, and so isn't our `harmonic`.
    """

    paper = "Goswami et al., 2023 (FeCAM); Goswami et al., 2024 (calibration)"

    temperature: float = 0.1
    shrinkage: float | None = option(
        None,
        "What is added to each covariance's diagonal. By default it is 100 times the variance within a base class.",
        above=0,
    )
    calibrated: bool = option(False, "Calibrate novel classes with the means and covariances of similar base classes.")
    alpha: float = option(0.9, "The weight of a novel class's own mean in its calibrated mean.", least=0, most=1)
    beta: float = option(1.0, "The factor by which a calibrated covariance is multiplied.", above=0)

    means: Tensor = learned()
    base_variance: Tensor = learned()
    # The first classes may be in the dense form, which has whiteners. All after them are in the low-rank form.
    whiteners: Tensor = learned()
    scales: Tensor = learned()
    factors: Tensor = learned()
    # Only calibration needs these.
    base_means: Tensor = learned()
    base_covariances: Tensor = learned()

    def memory(self, classes: int, dimensions: int) -> int:
        matrices_per_class = 2  # Appending a session briefly holds two copies of the whiteners.
        if self.calibrated:
            matrices_per_class += 1  # The base covariances are kept too.
        return torch.float32.itemsize * matrices_per_class * classes * dimensions**2

    @property
    def _shrinkage(self) -> float:
        return self.shrinkage or _SHRINKAGE_PER_VARIANCE * float(self.base_variance)

    @property
    def _dense_classes(self) -> int:
        return 0 if self.whiteners is None else len(self.whiteners)

    def _add_dense_classes(self, means: Tensor, covariances: Tensor) -> None:
        """Append the classes. To save memory, each covariance is overwritten with its whitener."""
        for covariance in covariances:
            covariance.copy_(dense_whitener(covariance, self._shrinkage))
        self.means = append(self.means, unit(means))
        self.whiteners = append(self.whiteners, covariances)

    def _add_low_rank_classes(self, session: Session) -> None:
        """Append the classes. Rows of zeros, which change no distance, bring all factors to the same rank."""
        factors = [] if self.factors is None else list(self.factors)
        for features in session.by_class():
            class_scales, class_factors = low_rank_factors(features, self._shrinkage)
            self.scales = append(self.scales, class_scales[None])
            factors.append(class_factors)
        self.factors = pad_sequence(factors, batch_first=True)
        self.means = append(self.means, unit(session.class_means()))

    @hookimpl
    def after_base(self, session: Session) -> None:
        if self.shrinkage is None:
            variances = torch.stack([rows.var(0, correction=int(len(rows) > 1)).mean() for rows in session.by_class()])
            # Where no class varies, the features' size stands in for that.
            self.base_variance = (
                variances.mean() if variances.any() else session.features.square().mean() + SMALLEST_DIVISOR
            )
        has_few_images = 2 * int(session.class_counts().max()) < session.features.shape[1]
        if has_few_images and not self.calibrated:
            self._add_low_rank_classes(session)
            return

        means = session.class_means()
        covariances = class_covariances(session)
        if self.calibrated:
            self.base_means = means
            self.base_covariances = covariances.clone()
        self._add_dense_classes(means, covariances)

    @hookimpl
    def on_session(self, session: Session) -> None:
        if not self.calibrated:
            self._add_low_rank_classes(session)
            return

        means = session.class_means()
        covariances = class_covariances(session)
        covariances = calibrated_covariances(covariances, means, self.base_covariances, self.base_means, self.beta)
        means = calibrated_means(means, self.base_means, self.alpha)
        self._add_dense_classes(means, covariances)

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        features = unit(queries.features)
        dense_means, low_rank_means = self.means[: self._dense_classes], self.means[self._dense_classes :]
        distances = []
        if len(dense_means):
            distances.append(dense_distances(features, dense_means, self.whiteners))
        if len(low_rank_means):
            distances.append(low_rank_distances(features, low_rank_means, self.scales, self.factors))
        return -torch.cat(distances, dim=1)

    @hookimpl
    def remove_class(self, label: int) -> str | None:
        self.means = without(self.means, label)
        if label < self._dense_classes:
            self.whiteners = without(self.whiteners, label)
        else:
            self.scales = without(self.scales, label - self._dense_classes)
            self.factors = without(self.factors, label - self._dense_classes)
        if self.calibrated:
            return "Calibration still draws on the original base classes."
        return None
