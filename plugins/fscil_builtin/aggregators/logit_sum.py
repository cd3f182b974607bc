from collections.abc import Mapping

import torch
from torch import Tensor

from fscil_plugins import Aggregator, hookimpl


class LogitSum(Aggregator):
    """Adds the classifiers' logits, which multiplies their probabilities."""

    reads = ()

    @hookimpl
    def aggregate(self, logits: Mapping[str, Tensor]) -> Tensor:
        return torch.stack(list(logits.values()), 1).sum(1)
