from collections.abc import Mapping

import torch
from torch import Tensor

from fscil_plugins import Aggregator, hookimpl

# This is less than one vote, so the probabilities can never overturn a majority.
_TIE_BREAKER_WEIGHT = 0.5


class Vote(Aggregator):
    """Gives each classifier one vote for its first choice. The mean softmax output, worth half a vote, breaks ties."""

    reads = ()

    @hookimpl
    def aggregate(self, logits: Mapping[str, Tensor]) -> Tensor:
        stacked = torch.stack(list(logits.values()))
        first_choices = stacked.argmax(2, keepdim=True)
        votes = torch.zeros_like(stacked).scatter(2, first_choices, 1.0).sum(0)
        return votes + _TIE_BREAKER_WEIGHT * _mean_softmax(stacked)

    def probabilities(self, logits: Mapping[str, Tensor], scores: Tensor) -> Tensor:
        """Counts of votes are no logits, so this is the classifiers' mean softmax output."""
        return _mean_softmax(torch.stack(list(logits.values())))


def _mean_softmax(stacked_logits: Tensor) -> Tensor:
    return stacked_logits.softmax(2).mean(0)
