from collections.abc import Mapping

import torch
from torch import Tensor

from fscil_plugins import Aggregator, hookimpl


class Vote(Aggregator):
    """One vote for each classifier's first choice. The mean softmax output, worth half a vote, breaks ties."""

    @hookimpl
    def aggregate(self, logits: Mapping[str, Tensor]) -> Tensor:
        stacked = torch.stack(list(logits.values()))
        votes = torch.zeros_like(stacked).scatter(2, stacked.argmax(2, keepdim=True), 1.0).sum(0)
        return votes + stacked.softmax(2).mean(0) / 2
