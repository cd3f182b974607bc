"""A neural gas: nodes that spread over some features, and what each of them stands for."""

import attrs
import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from .._maths import SMALLEST_DIVISOR
from .._random import permutation

_PASSES = 20

# A feature pulls on the node of rank r with the weight exp(-r / reach). The reach shrinks from pass to pass.
_FIRST_REACH = 4.0
_LAST_REACH = 0.1
_RANKS_PULLED = 24


@attrs.frozen(eq=False)
class Gas:
    """The fitted nodes.

    Attributes:
        nearest_rows: for each node, the row of the feature that is nearest to it, `[M]`.
        variances: those of the features for which it is the nearest node, `[M, D]`.
    """

    nearest_rows: Tensor
    variances: Tensor


def fit_gas(features: Tensor, nodes: int, generator: Generator) -> Gas:
    """Fit at most this many nodes to features `[N, D]`, by the batch rule of Cottrell et al. (2006)."""
    centres = features[permutation(generator, len(features))[:nodes]]
    ranks = torch.arange(min(_RANKS_PULLED, len(centres)), device=features.device)
    for number in range(_PASSES):
        reach = _FIRST_REACH * (_LAST_REACH / _FIRST_REACH) ** (number / (_PASSES - 1))
        distances = torch.cdist(features, centres)
        ranked = distances.topk(len(ranks), largest=False).indices
        pulls = torch.zeros_like(distances).scatter_(1, ranked, (-ranks / reach).exp().expand_as(ranked))
        totals = pulls.sum(0)[:, None]
        centres = torch.where(totals > SMALLEST_DIVISOR, pulls.T @ features / totals, centres)

    distances = torch.cdist(features, centres)
    winners = distances.argmin(1)
    members = F.one_hot(winners, len(centres)).to(features.dtype)
    squares = members.T @ (features - centres[winners]).square()
    return Gas(distances.argmin(0), squares / members.sum(0).clamp(min=1)[:, None])
