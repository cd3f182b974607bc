from collections.abc import Collection

from torch import Tensor

from fscil_plugins import Classifier, Queries, Session, hookimpl, learned, option

from .._maths import append, unit
from ._calibration import calibrated_means
from ._names import text_columns


class BiMC(Classifier):
    """Blends each class's name with its prototype, and calibrates novel prototypes as TEEN does.

    It sees only the backbones that have a text side. The authors' descriptions are not included: give their file as the
    backbone's `descriptions`.

    It departs from the released code in three ways. The blend of templates and descriptions has unit length. It leaves
    out the ensemble with a Mahalanobis score and the nearest description. A class without images takes the
    mean of the base prototypes for its own.
    """

    paper = "Chen et al., 2025 (BiMC)"

    temperature: float = 0.01
    beta: float = option(
        0.65, "The name's share in a class's weight. The authors take 0.3 on CUB-200.", least=0, most=1
    )
    alpha: float = option(0.9, "The weight of a novel class's own mean in its calibrated prototype.", least=0, most=1)

    names: Tensor = learned()
    base_prototypes: Tensor = learned()
    weights: Tensor = learned()

    @property
    def needs(self) -> Collection[str]:
        return ["name_features"]

    def _prototypes_of(self, session: Session) -> Tensor:
        assert session.name_features is not None
        self.names = session.name_features
        return unit(session.class_means(text_columns(session.features, self.names)))

    def _blended(self, prototypes: Tensor) -> Tensor:
        """Return the weights of the newest classes."""
        return unit(prototypes.lerp(self.names[-len(prototypes) :], self.beta))

    @hookimpl
    def after_base(self, session: Session) -> None:
        self.base_prototypes = self._prototypes_of(session)
        self.weights = self._blended(self.base_prototypes)

    @hookimpl
    def on_session(self, session: Session) -> None:
        prototypes = unit(calibrated_means(self._prototypes_of(session), self.base_prototypes, self.alpha))
        self.weights = append(self.weights, self._blended(prototypes))

    @hookimpl
    def add_names(self, name_features: Tensor) -> None:
        self.names = append(self.names, name_features)
        stand_ins = unit(self.base_prototypes.mean(0)).expand_as(name_features)
        self.weights = append(self.weights, self._blended(stand_ins))

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        return text_columns(queries.features, self.names) @ self.weights.T

    @hookimpl
    def class_weights(self) -> Tensor:
        return self.weights
