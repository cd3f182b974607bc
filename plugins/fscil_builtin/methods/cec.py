from typing import ClassVar

from torch import Tensor

from fscil_plugins import Method, Queries, hookimpl

from .._attention import attention_logits
from .._mean_classifier import MeanClassifier
from ._cec_training import CecTraining


class Cec(CecTraining, Method, MeanClassifier):
    """Cosine training, then pseudo-incremental training of the encoder and of an attention over the prototypes.

    As in the released code, the second stage keeps batch norm frozen and has no dropout. It departs from that code in
    three ways. Both stages keep their last epoch, instead of the best one on test data. Augmentation continues after
    the second stage's first epoch. On CUB-200 the preset's first learning rate is 0.01, since the authors' 0.1 would
    undo the ImageNet start.
    """

    paper = "Zhang et al., 2021 (CEC)"
    caveat_for_base_classes = "The network and the attention stay as the base session trained them."
    reads = ()
    quick_options: ClassVar = {"epochs": 1, "episodes": 2, "queries": 2}

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        return attention_logits(self.attention, self.means, queries.features)
