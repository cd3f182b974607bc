"""ASP's base session, which trains the prompts."""

from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fscil_plugins import FscilError, Images, Training, hookimpl, option
from fscil_plugins.training import Batch, LoopTrainer

from .._maths import cosines, unit
from .._random import linear_weights
from ._asp_prompts import PromptedBlocks, divergence

_ENCODING_BATCH_SIZE = 32


def anchor_loss(features: Tensor, anchor_features: Tensor) -> Tensor:
    """Return one minus the mean cosine between each image and its class's anchor, which gets no gradient."""
    return 1 - F.cosine_similarity(features, anchor_features.detach()).mean()


def anchor_rows(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Return for each class the index of its image that is nearest to the class's mean."""
    is_member = labels == torch.arange(classes, device=labels.device)[:, None]
    similarities = cosines(_class_directions(features, labels, classes), features)
    return similarities.masked_fill(~is_member, -torch.inf).argmax(1)


def _class_directions(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Return each class's mean feature, scaled to length one."""
    return unit(F.one_hot(labels, classes).T.to(features.dtype) @ features)


def prompts_of(network: Any) -> PromptedBlocks:
    return network.blocks


@torch.no_grad()
def features_and_mean_prompts(network: nn.Module, images: Images, bf16: bool = False) -> tuple[Tensor, Tensor]:
    """Return some images' features under the present average, and the mean of their own prompts."""
    prompts = prompts_of(network.eval())
    features = []
    total = torch.zeros_like(prompts.average)
    for batch in images.batches(_ENCODING_BATCH_SIZE):
        with prompts.recording() as distributions, torch.autocast(batch.device.type, torch.bfloat16, enabled=bf16):
            features.append(network(batch).float())
        own_prompts, _ = distributions[0]
        total += own_prompts.float().sum(0)
    return torch.cat(features), total / len(images)


@torch.no_grad()
def _features_without_prompts(training: Training) -> Tensor:
    network = training.network.eval()
    autocast = torch.autocast(training.device.type, torch.bfloat16, enabled=training.bf16)
    with prompts_of(network).switched_off(), autocast:
        return torch.cat([network(batch).float() for batch in training.images.batches(_ENCODING_BATCH_SIZE)])


class AspTraining(LoopTrainer):
    """The part of `asp` that decides the network. Editing the head in asp.py trains nothing again."""

    epochs: int = 20
    batch_size: int = 48
    lr: float = 0.01
    nesterov: bool = False
    schedule: Literal["steps", "cosine"] = "cosine"
    prompts: int = option(3, "The number of free prompts at each block. As many more depend on the image.", least=1)
    average_share: float = option(0.8, "The average's share of the prompts that depend on the image.", least=0, most=1)
    kl_weight: float = option(0.001, "The weight of the prompts' divergence from a standard normal.", least=0)
    anchor_weight: float = option(0.1, "The weight of the pull towards each class's most central image.", least=0)
    head_start: Literal["random", "prototypes"] = option(
        "random", "The training head's first weights: random ones, or the class means of the network without prompts."
    )
    scale: float = option(1.0, "The first value of the trained factor that turns cosines into logits.", above=0)

    @hookimpl
    def prepare_network(self, network: Any) -> None:
        has_class_token = getattr(network, "cls_token", None) is not None
        if not isinstance(getattr(network, "blocks", None), nn.Sequential) or not has_class_token:
            raise FscilError("Prompts need a plain vision transformer as their backbone, such as vit-b16 or dino.")
        network.requires_grad_(False)
        dimensions = network.cls_token.shape[-1]
        network.blocks = PromptedBlocks(network.blocks, network.norm, dimensions, self.prompts, self.average_share)

    @hookimpl
    def train_base(self, training: Training) -> None:
        network = training.network
        prompts = prompts_of(network)
        weights = nn.Parameter(self._first_head(training))
        scale = nn.Parameter(torch.tensor(self.scale, device=training.device))
        anchors = torch.empty(0, device=training.device)

        def refresh_average() -> Tensor:
            features, mean_prompts = features_and_mean_prompts(network, training.images, training.bf16)
            prompts.average.copy_(mean_prompts)
            return features

        def before_epoch() -> None:
            nonlocal anchors
            rows = anchor_rows(refresh_average(), training.labels, training.classes)
            anchors = torch.cat(list(training.images.select(rows.tolist()).batches()))
            network.train()

        def loss(batch: Batch) -> Tensor:
            with prompts.recording() as distributions:
                features = network(batch.view())
            with torch.no_grad():
                anchor_features = network(anchors[batch.labels])  # Finding the distinct ones would wait for the device.
            logits = scale * cosines(features, weights)
            batch.record_accuracy(logits)
            return (
                F.cross_entropy(logits, batch.labels)
                + self.kl_weight * divergence(*distributions[0])
                + self.anchor_weight * anchor_loss(features, anchor_features)
            )

        self.fit(training, nn.ParameterList([weights, scale]), loss, before_epoch=before_epoch)
        refresh_average()

    def _first_head(self, training: Training) -> Tensor:
        if self.head_start == "prototypes":
            return _class_directions(_features_without_prompts(training), training.labels, training.classes)
        return linear_weights(training.generator, training.classes, training.dimensions)
