import torch
from torch import Tensor

from fscil_plugins import Method, Queries, hookimpl, option

from .._maths import cosines
from .._mean_classifier import MeanClassifier
from ._fact_training import LOGIT_SCALE, FactTraining

_VIRTUAL_PROTOTYPES_PER_IMAGE = 40


def log_probabilities(features: Tensor, prototypes: Tensor, virtual_prototypes: Tensor, eta: Tensor) -> Tensor:
    """Mix the prototypes' own softmax with one that goes through each image's most similar virtual prototypes."""
    similarities = cosines(features, virtual_prototypes)
    nearest = similarities.topk(min(_VIRTUAL_PROTOTYPES_PER_IMAGE, len(virtual_prototypes)), dim=1)
    nearest_similarities = torch.zeros_like(similarities).scatter(1, nearest.indices, nearest.values)

    through_virtual = (nearest_similarities @ cosines(virtual_prototypes, prototypes)).softmax(1)
    direct = (LOGIT_SCALE * cosines(features, prototypes)).softmax(1)
    return (eta * through_virtual + (1 - eta) * direct).log()


class Fact(FactTraining, Method, MeanClassifier):
    """Reserves room for future classes with virtual prototypes, and infers through them.

    It departs from the released code in five ways. It keeps the last epoch, instead of the best one on test data. All
    four losses use the trainable virtual prototypes, whereas the second loss there uses a frozen copy. Inference
    normalises the prototypes along their features, instead of across the classes. The base session is tested with
    prototypes, whereas the authors report the better of those and the trained head, which is a choice on test data. One
    pass of the real images serves two losses, which saves time, so mixtures weigh more in the batch-norm statistics.
    """

    paper = "Zhou et al., 2022 (FACT)"
    reads = ()
    caveat_for_base_classes = "The network and the virtual prototypes stay as the base session trained them."

    eta: float = option(0.1, "The weight of the virtual prototypes in inference.", least=0, most=1, recipe=False)

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        # The base session is tested with the prototypes alone. An `if` on a tensor could not be exported to ONNX.
        has_novel_classes = self.base_classes < len(self.means)
        eta = torch.where(has_novel_classes, self.eta, 0.0)
        return log_probabilities(queries.features, self.means, self.virtual_prototypes, eta)
