"""TOPIC's base session."""

import torch
from torch import Tensor, nn

from fscil_plugins import Images, Training, hookimpl, learned, option

from .._maths import SMALLEST_DIVISOR, unit
from ..trainers.cosine import Cosine
from ._neural_gas import fit_gas
from ._resnet import require_resnet


def as_bytes(images: Images) -> Tensor:
    """Return the test crops `[N, 3, H, W]` of some images, in the form in which they are stored."""
    return (255 * torch.cat(list(images.pixel_batches()))).round().byte()


def inverse_variances(variances: Tensor) -> Tensor:
    """Return weights with a mean of 1. The mean variance is added first, since a node may have won a single image."""
    weights = 1 / (variances + variances.mean()).clamp(min=SMALLEST_DIVISOR)
    return weights / weights.mean()


class TopicTraining(Cosine):
    """The part of `topic` that decides the base network. Editing topic.py doesn't train that again."""

    nodes: int = option(400, "The number of nodes in the neural gas, each of which stores a base image.", least=1)

    # These are the class weights, by which unit features are multiplied.
    weights: Tensor = learned()

    # These are each node's image, its class, and how firmly each of its features is held.
    anchors: Tensor = learned()
    anchor_labels: Tensor = learned()
    firmness: Tensor = learned()

    @hookimpl
    def prepare_network(self, network: nn.Module) -> None:
        require_resnet(network)

    @hookimpl
    def train_base(self, training: Training) -> None:
        super().train_base(training)
        with torch.no_grad():
            features = unit(torch.cat([training.network(batch) for batch in training.images.batches()]))
        gas = fit_gas(features, self.nodes, training.generator)
        self.weights = self.final_scale * self.head
        self.anchors = as_bytes(training.images.select(gas.nearest_rows.tolist()))
        self.anchor_labels = training.labels[gas.nearest_rows]
        self.firmness = inverse_variances(gas.variances)
