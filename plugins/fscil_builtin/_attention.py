"""CEC's attention over the class prototypes and one image, which `gat` and `cec` share.

For each image, the prototypes and the image's features are stacked into X, and

    Y = LayerNorm(X + softmax(X Wq (X Wk)' / sqrt(D)) X Wv Wo + b).

A class's logit is 16 times the cosine between the image's row of Y and the class's row. In this module, queries, keys
and values are the attention's three projections. Shapes count N images, C classes and D dimensions.
"""

from collections.abc import Mapping

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor

from ._maths import SMALLEST_DIVISOR, unit
from ._random import normal

_LOGIT_SCALE = 16
_LAYER_NORM_EPSILON = 1e-5


def initial_weights(dimensions: int, generator: torch.Generator) -> dict[str, Tensor]:
    """Draw the four matrices from N(0, 1/D), which is also Xavier's normal initialisation of a square matrix.

    "bias" is the output projection's bias. "gain" and "shift" are the layer norm's parameters.
    """
    weights = {}
    for name in ("query", "key", "value", "output"):
        weights[name] = normal(generator, dimensions, dimensions) / dimensions**0.5
    weights["bias"] = torch.zeros(dimensions, device=generator.device)
    weights["gain"] = torch.ones(dimensions, device=generator.device)
    weights["shift"] = torch.zeros(dimensions, device=generator.device)
    return weights


def attention_logits(weights: Mapping[str, Tensor], prototypes: Tensor, features: Tensor) -> Tensor:
    """Return the logits `[N, C]` in O(N C D) time. Running the attention once per image takes O(N C (C + D) D)."""
    classes = _project(weights, prototypes)
    images = _project(weights, features)
    image_outputs = _image_outputs(weights, features, images, classes)
    class_outputs = _class_outputs(weights, prototypes, images, classes)
    return _scaled_cosines(weights, image_outputs, class_outputs)


@attrs.frozen
class _Projections:
    """The attention's projections of some rows. The queries include 1/sqrt(D), and the values include Wo."""

    queries: Tensor
    keys: Tensor
    values: Tensor


@attrs.frozen
class _ClassOutputs:
    """Each class's centred output beside each image, before the layer norm scales it.

    An image adds one term to each prototype's softmax, so the output of class c beside image n is

        alone[c] + image_shares[n, c] * (image_values[n] - attended[c]).

    Only the scalar share depends on both the image and the class. Norms and dot products therefore expand into matrix
    products, and the `[N, C, D]` outputs are never formed.

    Attributes:
        alone: each class's output when no image is present, `[C, D]`.
        attended: the part of that output that comes from attending to the prototypes, `[C, D]`.
        image_values: the images' values, `[N, D]`.
        image_shares: the share of each prototype's attention that goes to each image, `[N, C]`.
    """

    alone: Tensor
    attended: Tensor
    image_values: Tensor
    image_shares: Tensor

    def squared_norms(self, scale: Tensor | float) -> Tensor:
        """Return the outputs' squared norms `[N, C]`, after each dimension is multiplied by `scale`."""
        alone = self.alone * scale
        attended = self.attended * scale
        values = self.image_values * scale
        shares = self.image_shares

        # The gap is the term in parentheses above: an image's value minus what the class attended to.
        squared_gaps = (values * values).sum(1, keepdim=True) - 2 * values @ attended.T + (attended * attended).sum(1)
        squared_alone = (alone * alone).sum(1)
        cross_terms = 2 * shares * (values @ alone.T - (alone * attended).sum(1))
        return (squared_alone + cross_terms + shares**2 * squared_gaps).clamp(min=0)

    def dot(self, vectors: Tensor) -> Tensor:
        """Return the outputs' dot products `[N, C]` with one vector per image, or with one vector for all images."""
        with_alone = vectors @ self.alone.T
        with_gaps = (vectors * self.image_values).sum(1, keepdim=True) - vectors @ self.attended.T
        return with_alone + self.image_shares * with_gaps


def _project(weights: Mapping[str, Tensor], rows: Tensor) -> _Projections:
    dimensions = rows.shape[1]
    return _Projections(
        queries=rows @ weights["query"] / dimensions**0.5,
        keys=rows @ weights["key"],
        values=rows @ weights["value"] @ weights["output"],
    )


def _image_outputs(
    weights: Mapping[str, Tensor], features: Tensor, images: _Projections, classes: _Projections
) -> Tensor:
    """Return each image's row of Y at unit length, `[N, D]`. An image attends to the prototypes and to itself."""
    class_scores = images.queries @ classes.keys.T
    self_scores = (images.queries * images.keys).sum(1, keepdim=True)
    attention = torch.cat([class_scores, self_scores], 1).softmax(1)

    from_classes = attention[:, :-1] @ classes.values
    from_itself = attention[:, -1:] * images.values
    mixed = features + from_classes + from_itself + weights["bias"]
    normalised = F.layer_norm(mixed, (features.shape[1],), weights["gain"], weights["shift"], _LAYER_NORM_EPSILON)
    return unit(normalised)


def _class_outputs(
    weights: Mapping[str, Tensor], prototypes: Tensor, images: _Projections, classes: _Projections
) -> _ClassOutputs:
    class_scores = classes.queries @ classes.keys.T
    image_scores = images.keys @ classes.queries.T
    image_shares = torch.sigmoid(image_scores - class_scores.logsumexp(1))
    attended = class_scores.softmax(1) @ classes.values
    alone = prototypes + attended + weights["bias"]
    return _ClassOutputs(
        alone=_centred(alone),
        attended=_centred(attended),
        image_values=_centred(images.values),
        image_shares=image_shares,
    )


def _centred(rows: Tensor) -> Tensor:
    return rows - rows.mean(1, keepdim=True)


def _scaled_cosines(weights: Mapping[str, Tensor], image_outputs: Tensor, class_outputs: _ClassOutputs) -> Tensor:
    """Finish the classes' layer norm, `gain * output / deviation + shift`, and compare the result with the images."""
    gain = weights["gain"]
    shift = weights["shift"]
    dimensions = image_outputs.shape[1]
    variance = class_outputs.squared_norms(1.0) / dimensions + _LAYER_NORM_EPSILON
    deviation = variance.sqrt()

    products = class_outputs.dot(image_outputs * gain) / deviation + image_outputs @ shift[:, None]
    squared_norms = (
        class_outputs.squared_norms(gain) / variance
        + 2 * class_outputs.dot((gain * shift)[None]) / deviation
        + (shift * shift).sum()
    )
    return _LOGIT_SCALE * products / squared_norms.clamp(min=SMALLEST_DIVISOR).sqrt()
