from collections.abc import Mapping

import torch
from torch import Tensor

from fscil_plugins import Aggregator, hookimpl


class SoftmaxSum(Aggregator):
    """Adds the classifiers' softmax outputs. The score is the logarithm of that sum."""

    paper = "Section 3.4 of the base-bias paper"

    @hookimpl
    def aggregate(self, logits: Mapping[str, Tensor]) -> Tensor:
        logs = [values.log_softmax(1) for values in logits.values()]
        return logs[0] if len(logs) == 1 else torch.stack(logs).logsumexp(0)
