import torch
from torch import Tensor

from fscil_plugins import Queries, hookimpl, learned, option

from .._maths import cosines
from .._mean_classifier import MeanClassifier
from ._calibration import calibrated_means


class Teen(MeanClassifier):
    """Cosine nearest class mean, with novel prototypes moved towards the base prototypes that they resemble.

    This is the paper's training-free head. The preset `teen` adds the authors' training, and their `alpha` for each
    data set. The default is the one for CIFAR-100.
    """

    paper = "Wang et al., 2023 (TEEN)"

    temperature: float = 0.05
    alpha: float = option(0.9, "The weight of a novel class's own mean in its calibrated prototype.", least=0, most=1)

    prototypes: Tensor = learned()

    def refresh(self) -> None:
        base_classes = int(self.base_classes)
        base_means = self.means[:base_classes]
        novel_means = self.means[base_classes:]
        self.prototypes = torch.cat([base_means, calibrated_means(novel_means, base_means, self.alpha)])

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        return cosines(queries.features, self.prototypes)
