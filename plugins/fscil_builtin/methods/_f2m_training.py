"""F2M's base session, which finds a flat minimum."""

import contextlib
import math
import types
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fscil_plugins import FscilError, Training, hookimpl, option
from fscil_plugins.training import Batch, ClassSampler, LoopTrainer

from ._f2m_losses import draw_noise, flat_loss, prototype_shift

SESSION_LAYERS = 4


def _last_layers(network: nn.Module, count: int) -> list[tuple[str, nn.Conv2d]]:
    return [(name, module) for name, module in network.named_modules() if isinstance(module, nn.Conv2d)][-count:]


def last_convolutions(network: nn.Module, count: int) -> dict[str, Tensor]:
    """Return the weights of a network's last convolutions, by their names in its state dict."""
    return {f"{name}.weight": layer.weight for name, layer in _last_layers(network, count)}


@contextlib.contextmanager
def _last_convolutions_in_fp32(network: nn.Module, count: int) -> Iterator[None]:
    """Take these layers out of autocast during the block. bf16 would round most of a small noise away."""

    def forward(layer: nn.Conv2d, inputs: Tensor) -> Tensor:
        with torch.autocast(inputs.device.type, enabled=False):
            return type(layer).forward(layer, inputs.float())

    layers = [layer for _, layer in _last_layers(network, count)]
    for layer in layers:
        vars(layer)["forward"] = types.MethodType(forward, layer)
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["forward"]


class F2MTraining(LoopTrainer):
    """The part of `f2m` that decides the network. Editing the head in f2m.py trains nothing again."""

    epochs: int = 160
    batch_size: int = 256
    nesterov: bool = False
    milestones: tuple[float, ...] = (0.8,)
    decay: float = 0.01
    per_class: int = option(16, "The number of images of each class in a batch.", least=1)
    head_lr: float | None = option(None, "The linear head's learning rate, if it isn't `lr`.", above=0)
    noisy_layers: int = option(4, "The number of last convolutions that get noise.", least=1)
    noise: float = option(0.01, "The width of the range from which a weight's noise is drawn.", above=0)

    @hookimpl
    def prepare_network(self, network: nn.Module) -> None:
        needed = max(self.noisy_layers, SESSION_LAYERS)
        if len(last_convolutions(network, needed)) < needed:
            raise FscilError(f"It works on a network's last {needed} convolutions. Use a ResNet as its backbone.")

    @hookimpl
    def train_base(self, training: Training) -> None:
        network = training.network
        head = nn.Linear(training.dimensions, training.classes, device=training.device)
        weights = last_convolutions(network, self.noisy_layers)
        sampler = ClassSampler(training.labels)
        ways = max(2, self.batch_size // self.per_class)
        steps = math.ceil(len(training.labels) / self.batch_size)

        def loss_under_noise(images: Tensor, labels: Tensor, clean_features: Tensor) -> Tensor:
            noisy = {name: one + draw_noise(one, self.noise, training.generator) for name, one in weights.items()}
            features = torch.func.functional_call(network, noisy, images)
            return F.cross_entropy(head(features), labels) + prototype_shift(clean_features, features, self.per_class)

        def loss(batch: Batch) -> Tensor:
            images = batch.view()
            clean_features = network(images)
            batch.record_accuracy(head(clean_features))
            return flat_loss(*(loss_under_noise(images, batch.labels, clean_features) for _ in range(2)))

        def batches() -> list[Tensor]:
            return [sampler.episode(ways, self.per_class, training.generator).flatten() for _ in range(steps)]

        groups: list[dict[str, Any]] = [
            {"params": network.parameters()},
            {"params": head.parameters(), "lr": self.head_lr or self.lr},
        ]
        with _last_convolutions_in_fp32(network, self.noisy_layers):
            self.fit(training, head, loss, optimiser=self.new_optimiser(groups), batches=batches)
