import torch
from torch import Tensor

from fscil_plugins import Queries, hookimpl, learned, option

from .._maths import calibrated_means, cosines
from ._means import MeanClassifier


class Teen(MeanClassifier):
    """Cosine nearest class mean, with novel prototypes moved towards the base prototypes that they resemble.

    The paper trains its backbone as the `cosine` trainer does. This is its training-free head.
    """

    paper = "Wang et al., 2023 (TEEN)"

    temperature: float = 0.05
    alpha: float = option(0.9, "The share that a novel prototype keeps of itself.", least=0, most=1)

    prototypes: Tensor = learned()

    def refresh(self) -> None:
        base, novel = self.means[: int(self.base_classes)], self.means[int(self.base_classes) :]
        self.prototypes = torch.cat([base, calibrated_means(novel, base, self.alpha)])

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        return cosines(queries.features, self.prototypes)
