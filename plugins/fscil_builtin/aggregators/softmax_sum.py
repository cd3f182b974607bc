from collections.abc import Mapping

import torch
from torch import Tensor

from fscil_plugins import Aggregator, hookimpl


class SoftmaxSum(Aggregator):
    """Adds the classifiers' softmax outputs. The score is the logarithm of that sum."""

    paper = (
        "Anonymous, undated, Overcoming Bias towards Base Sessions in Few-shot Class-incremental Learning "
        "(the base-bias paper), section 3.4"
    )
    reads = ()

    @hookimpl
    def aggregate(self, logits: Mapping[str, Tensor]) -> Tensor:
        log_probabilities = [values.log_softmax(1) for values in logits.values()]
        if len(log_probabilities) == 1:
            return log_probabilities[0]
        return torch.stack(log_probabilities, 1).logsumexp(1)
