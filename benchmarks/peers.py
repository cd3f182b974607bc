"""The usual way of running CEC's attention. The plain loops of encoding and training are `fscil doctor`'s."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor


def attention(weights: Mapping[str, Tensor], prototypes: Tensor, queries: Tensor) -> Tensor:
    """Run CEC's attention once for each query, over the prototypes and that query."""
    width = prototypes.shape[1]
    logits = []
    for batch in queries.split(100):
        nodes = torch.cat([prototypes.expand(len(batch), -1, -1), batch[:, None]], 1)
        affinities = nodes @ weights["query"] @ (nodes @ weights["key"]).mT / width**0.5
        mixed = affinities.softmax(2) @ (nodes @ weights["value"])
        updated = nodes + mixed @ weights["output"] + weights["bias"]
        updated = F.layer_norm(updated, (width,), weights["gain"], weights["shift"])
        logits.append(16 * F.cosine_similarity(updated[:, -1:], updated[:, :-1], dim=2))
    return torch.cat(logits)
