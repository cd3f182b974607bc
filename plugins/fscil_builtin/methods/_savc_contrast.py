"""SAVC's training loss: classification of the joint labels, and supervised contrast in the manner of MoCo."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .._maths import cosines, unit
from ._savc_views import LOCAL_CROPS, CroppedBatch

LOGIT_SCALE = 16

_TEMPERATURE = 0.07
_GLOBAL_WEIGHT = 0.2
_LOCAL_WEIGHT = 0.8

# The queue starts with random keys under this label, so they are negatives for every query.
_NO_LABEL = -1

# Unlike minus infinity, this keeps the gradient finite when a query has no negatives.
_MASKED_SIMILARITY = -1e9


def contrastive_loss(queries: Tensor, keys: Tensor, labels: Tensor, queue: Tensor, queued_labels: Tensor) -> Tensor:
    """Return the loss in which each positive competes with the negatives alone, and not with other positives.

    A query's positives are its own key and the queued keys that have its label.
    """
    with_own_key = (queries * keys).sum(1, keepdim=True)
    with_queue = queries @ queue.T
    similarities = torch.cat([with_own_key, with_queue], 1).float() / _TEMPERATURE
    is_positive = F.pad(labels[:, None] == queued_labels, (1, 0), value=True)

    negatives = similarities.masked_fill(is_positive, _MASKED_SIMILARITY).logsumexp(1, keepdim=True)
    losses = torch.where(is_positive, F.softplus(negatives - similarities), 0.0)
    return (losses.sum(1) / is_positive.sum(1)).mean()


class Contrast(nn.Module):
    """What contrastive training keeps beside the network: the projector, the momentum encoder and the queue of keys."""

    queue: Tensor
    queued_labels: Tensor

    def __init__(self, network: nn.Module, dimensions: int, embedding: int, queue_length: int, momentum: float) -> None:
        super().__init__()
        self.momentum = momentum
        self.projector = nn.Sequential(nn.Linear(dimensions, dimensions), nn.ReLU(), nn.Linear(dimensions, embedding))
        self.key_encoder = copy.deepcopy(nn.Sequential(network, self.projector)).requires_grad_(False)
        self.register_buffer("queue", unit(torch.randn(queue_length, embedding)))
        self.register_buffer("queued_labels", torch.full((queue_length,), _NO_LABEL))

    def loss(self, network: nn.Module, head: Tensor, batch: CroppedBatch) -> tuple[Tensor, Tensor]:
        """Return a batch's loss and logits. Its keys then join the queue. `head` has one row per joint label."""
        self._update_key_encoder(network)
        with torch.no_grad():
            keys = unit(self.key_encoder(batch.keys)).float()

        logits = LOGIT_SCALE * cosines(network(batch.standard), head)
        classification_loss = F.cross_entropy(logits, batch.labels)
        global_loss = self._contrast(network, batch.global_queries, keys, batch.labels)
        local_loss = self._contrast(
            network, batch.local_queries, keys.repeat(LOCAL_CROPS, 1), batch.labels.repeat(LOCAL_CROPS)
        )

        self._enqueue(keys, batch.labels)
        return classification_loss + _GLOBAL_WEIGHT * global_loss + _LOCAL_WEIGHT * local_loss, logits

    @torch.no_grad()
    def _update_key_encoder(self, network: nn.Module) -> None:
        query_parameters = [*network.parameters(), *self.projector.parameters()]
        for key_parameter, query_parameter in zip(self.key_encoder.parameters(), query_parameters, strict=True):
            key_parameter.lerp_(query_parameter, 1 - self.momentum)

    def _contrast(self, network: nn.Module, crops: Tensor, keys: Tensor, labels: Tensor) -> Tensor:
        queries = unit(self.projector(network(crops)))
        return contrastive_loss(queries, keys, labels, self.queue, self.queued_labels)

    def _enqueue(self, keys: Tensor, labels: Tensor) -> None:
        """Put the keys at the front of the queue, and drop as many of the oldest ones."""
        length = len(self.queue)
        self.queue = torch.cat([keys, self.queue])[:length]
        self.queued_labels = torch.cat([labels, self.queued_labels])[:length]
