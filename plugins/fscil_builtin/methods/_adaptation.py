"""MetaFSCIL's adaptation to one session, which is the same for real sessions and for those of meta-training."""

from collections.abc import Callable

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from fscil_plugins import NormalisedImages

from .._maths import append, cosines, unit


@attrs.frozen(eq=False)
class Adapted:
    """The predicting network's parameters and all classes' weights, with the loss of each step that led to them."""

    parameters: dict[str, Tensor]
    weights: Tensor
    losses: list[Tensor] = attrs.field(factory=list)


def directions_of_classes(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Return the unit mean of each class's unit features. It is zero for a class that has none."""
    return unit(F.one_hot(labels, classes).float().T @ unit(features.float())).float()


@attrs.frozen(eq=False, kw_only=True)
class Adaptation:
    """Plain gradient descent: first on the new classes' weights alone, and then on the network and all weights."""

    scale: Tensor
    warm_steps: int
    warm_lr: float
    steps: int
    lr: float

    def logits(self, features: Tensor, weights: Tensor) -> Tensor:
        return self.scale * cosines(features.float(), weights)

    def adapt(
        self,
        network: nn.Module,
        start: Adapted,
        features: Tensor,
        labels: Tensor,
        classes: int,
        draw: Callable[[], tuple[NormalisedImages, Tensor]],
    ) -> Adapted:
        """Adapt to a session whose shots have these features and labels. `draw` gives some shots, newly augmented.

        Neither the network nor `start` changes, and no gradient leads back to them.
        """
        weights = self._with_new_weights(start.weights.detach(), features, labels, classes)
        values = [one.detach() for one in (weights, *start.parameters.values())]
        losses = []
        for _ in range(self.steps):
            images, targets = draw()
            weights, *parameters = (one.requires_grad_() for one in values)
            named = dict(zip(start.parameters, parameters, strict=True))
            loss = F.cross_entropy(self.logits(functional_call(network, named, images), weights), targets)
            gradients = torch.autograd.grad(loss, values, materialize_grads=True)
            values = [(one - self.lr * gradient).detach() for one, gradient in zip(values, gradients, strict=True)]
            losses.append(loss.detach())
        return Adapted(dict(zip(start.parameters, values[1:], strict=True)), values[0], losses)

    def _with_new_weights(self, old: Tensor, features: Tensor, labels: Tensor, classes: int) -> Tensor:
        new = directions_of_classes(features, labels, classes)[len(old) :]
        for _ in range(self.warm_steps):
            loss = F.cross_entropy(self.logits(features, append(old, new.requires_grad_())), labels)
            (gradient,) = torch.autograd.grad(loss, new)
            new = (new - self.warm_lr * gradient).detach()
        return append(old, new)
