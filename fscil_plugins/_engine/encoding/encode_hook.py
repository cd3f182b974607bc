"""The way from a batch of normalised images to their features, through the hooks of a branch's members."""

import functools
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from ..._common.errors import ShapeError
from ..._plugins.member import Member
from ..networks.network import Network


class EncodeHook(nn.Module):
    """A network as a module that goes through the `encode` hook, and through its wrappers around that.

    The hook is that of the last trainer that has one, or else the backbone's. A `stand_in` takes the place of
    the network's own module.
    """

    def __init__(self, network: Network, stand_in: nn.Module | None = None) -> None:
        super().__init__()
        self.network = network.module if stand_in is None else stand_in
        branch = network.branch
        encoders: list[Member[Any]] = [trainer for trainer in branch.trainers if trainer.implements("encode")]
        self.member = encoders[-1] if encoders else branch.backbone
        self.wrappers = branch.wrappers

    def forward(self, inputs: list[Tensor]) -> Tensor:
        """Return the features of one batch. It comes in a list, as the inputs of every exported module do."""
        (images,) = inputs
        encode: Callable[[Tensor], Tensor] = functools.partial(_features, self.member, "encode", network=self.network)
        for wrapper in self.wrappers:
            encode = functools.partial(_features, wrapper, "wrap_encode", encode=encode)
        return encode(images)


def _features(member: Member[Any], hook: str, images: Tensor, **arguments: object) -> Tensor:
    features = member.call(hook, images=images, **arguments)
    if not isinstance(features, Tensor) or features.ndim != 2 or features.shape[0] != images.shape[0]:
        raise ShapeError(f"'{member.alias}' must return features [images, dimensions] from {hook}.")
    return features
