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
        votes = torch.stack([_first_choice(values) for values in logits.values()], 1).sum(1)
        return votes + _TIE_BREAKER_WEIGHT * _mean_softmax(logits)

    def probabilities(self, logits: Mapping[str, Tensor], scores: Tensor) -> Tensor:
        """Counts of votes are no logits, so this is the classifiers' mean softmax output."""
        return _mean_softmax(logits)


def _first_choice(logits: Tensor) -> Tensor:
    """Return `[N, C]`, with 1 for each image's best class and 0 for the others."""
    classes = torch.arange(logits.shape[1], device=logits.device)
    return (logits.argmax(1, keepdim=True) == classes[None]).to(logits.dtype)


def _mean_softmax(logits: Mapping[str, Tensor]) -> Tensor:
    return torch.stack([values.softmax(1) for values in logits.values()], 1).mean(1)
