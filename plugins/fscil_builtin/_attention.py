"""CEC's attention over class prototypes and a query, shared by `gat` and `cec`.

For each query, the prototypes and the query are stacked into X, and
Y = LayerNorm(X + softmax(X Wq (X Wk)' / sqrt(d)) X Wv Wo + b). A logit is 16 cos(Y of the query, Y of the class).
"""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from ._maths import unit
from ._random import normal

_SCALE = 16
_EPSILON = 1e-5


def initial_weights(dimensions: int, generator: torch.Generator) -> dict[str, Tensor]:
    """Xavier's normal draw for a square matrix is N(0, 1/d) too."""
    weights = {
        name: normal(generator, dimensions, dimensions) / dimensions**0.5
        for name in ("query", "key", "value", "output")
    }
    zeros = torch.zeros(dimensions, device=generator.device)
    return weights | {"bias": zeros, "gain": zeros + 1, "shift": zeros.clone()}


def attention_logits(weights: Mapping[str, Tensor], prototypes: Tensor, queries: Tensor) -> Tensor:
    """`[N, C]`, at a cost of N C d instead of N C (C + d) d.

    A query adds one term to each prototype's softmax. The prototype's output is therefore `alone + share * (the
    query's value - attended)`, where only the scalar `share` depends on both, and its normalisation and cosine expand
    into matrix products.
    """
    dimensions, gain, shift = prototypes.shape[1], weights["gain"], weights["shift"]

    def project(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        asks = rows @ weights["query"] / dimensions**0.5
        return asks, rows @ weights["key"], rows @ weights["value"] @ weights["output"]

    (class_asks, class_keys, class_values), (asks, keys, values) = project(prototypes), project(queries)
    attention = torch.cat([asks @ class_keys.T, (asks * keys).sum(1, keepdim=True)], 1).softmax(1)
    mixed = queries + attention[:, :-1] @ class_values + attention[:, -1:] * values + weights["bias"]
    outputs = unit(F.layer_norm(mixed, (dimensions,), gain, shift, _EPSILON))

    among_classes = class_asks @ class_keys.T
    share = torch.sigmoid(keys @ class_asks.T - among_classes.logsumexp(1))
    attended = among_classes.softmax(1) @ class_values
    alone, attended, values = (
        rows - rows.mean(1, keepdim=True) for rows in (prototypes + attended + weights["bias"], attended, values)
    )

    def squared_norm(scale: Tensor | float) -> Tensor:
        u, a, v = alone * scale, attended * scale, values * scale
        gap = (v * v).sum(1, keepdim=True) - 2 * v @ a.T + (a * a).sum(1)
        return ((u * u).sum(1) + 2 * share * (v @ u.T - (u * a).sum(1)) + share**2 * gap).clamp(min=0)

    def dot(rows: Tensor) -> Tensor:
        return rows @ alone.T + share * ((rows * values).sum(1, keepdim=True) - rows @ attended.T)

    variance = squared_norm(1.0) / dimensions + _EPSILON
    deviation = variance.sqrt()
    products = dot(outputs * gain) / deviation + outputs @ shift[:, None]
    squares = squared_norm(gain) / variance + 2 * dot((gain * shift)[None]) / deviation + (shift * shift).sum()
    return _SCALE * products / squares.clamp(min=1e-12).sqrt()
