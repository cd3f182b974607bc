"""What the heads that read the class names have in common."""

from torch import Tensor

from .._maths import unit


def text_columns(features: Tensor, name_features: Tensor) -> Tensor:
    """Return unit vectors of those columns of some features that have a text side. The other columns become zero."""
    return unit(features * (name_features.abs().amax(0) > 0))
