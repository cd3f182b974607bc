"""FACT's base session, which trains virtual prototypes beside the real ones."""

import math
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fscil_plugins import Training, hookimpl, learned, option
from fscil_plugins.training import Batch, LoopTrainer

from .._maths import cosines, unit
from .._random import permutation, symmetric_beta, uniform
from ._resnet import require_resnet, split_before_stage

LOGIT_SCALE = 16
_BASE_CLASSES_PER_VIRTUAL_CLASS = 3
_STAGES_BEFORE_MIXING = 2

# Batch norm fails on a single image.
_MIN_MIXTURES = 2


def _cross_entropy_without(logits: Tensor, masked_classes: Tensor, targets: Tensor) -> Tensor:
    """Return the cross-entropy when one class per image is left out of the softmax."""
    return F.cross_entropy(logits.scatter(1, masked_classes[:, None], -math.inf), targets)


def virtual_loss(logits: Tensor, labels: Tensor, is_assigned: Tensor) -> Tensor:
    """Return the loss that masks an image's true class, and takes the best of its virtual classes as the target.

    `is_assigned` is `[base, virtual]`. A virtual class that is not assigned to the image's class scores zero in the
    choice of the target.
    """
    base_classes = len(is_assigned)
    virtual_scores = torch.where(is_assigned[labels], logits[:, base_classes:], 0.0)
    best_virtual = base_classes + virtual_scores.argmax(1)
    return _cross_entropy_without(logits, labels, best_virtual)


def mixture_loss(logits: Tensor, base_classes: int) -> Tensor:
    """Return the loss that sends a mixture to the best virtual class and, with that masked, to the best base class."""
    best_virtual = base_classes + logits[:, base_classes:].argmax(1)
    best_base = logits[:, :base_classes].argmax(1)
    return F.cross_entropy(logits, best_virtual) + _cross_entropy_without(logits, best_virtual, best_base)


class FactTraining(LoopTrainer):
    """The part of `fact` that decides the network. Editing the head in fact.py trains nothing again."""

    epochs: int = 600
    batch_size: int = 256
    schedule: Literal["steps", "cosine"] = "cosine"
    auto_augment: bool = True
    virtual: int = option(40, "The number of virtual classes. The paper has one per novel class to come.", least=1)
    gamma: float = option(0.001, "The weight of the virtual losses.", least=0)
    alpha: float = option(0.5, "The parameter of Beta(alpha, alpha), from which mixing ratios are drawn.", above=0)
    start: float = option(0.0, "The fraction of the epochs after which the virtual losses begin.", least=0, most=1)

    virtual_prototypes: Tensor = learned()

    def _assign_virtual_classes(self, training: Training) -> Tensor:
        """Assign each virtual class to a few random base classes, and return booleans `[base, virtual]`."""
        keys = uniform(training.generator, training.classes, self.virtual)
        chosen_base_classes = keys.argsort(0)[:_BASE_CLASSES_PER_VIRTUAL_CLASS]
        return torch.zeros_like(keys, dtype=torch.bool).scatter(0, chosen_base_classes, True)

    def _mix_classes(self, feature_maps: Tensor, labels: Tensor, generator: torch.Generator) -> Tensor:
        """Mix each image's feature maps with a random partner's, and return the mixtures of different classes."""
        partners = permutation(generator, len(feature_maps))
        share = symmetric_beta(generator, self.alpha, 1)
        mixtures = share * feature_maps + (1 - share) * feature_maps[partners]
        return mixtures[labels != labels[partners]]

    @hookimpl
    def prepare_network(self, network: nn.Module) -> None:
        require_resnet(network)

    @hookimpl
    def train_base(self, training: Training) -> None:
        base_classes = training.classes
        head = nn.Linear(training.dimensions, base_classes + self.virtual, bias=False, device=training.device)
        nn.init.orthogonal_(head.weight)
        is_assigned = self._assign_virtual_classes(training)
        early_layers, late_layers = split_before_stage(training.network, _STAGES_BEFORE_MIXING)

        def logits_of(feature_maps: Tensor) -> Tensor:
            return LOGIT_SCALE * cosines(late_layers(feature_maps), head.weight).float()

        def loss(batch: Batch) -> Tensor:
            feature_maps = early_layers(batch.view())
            logits = logits_of(feature_maps)
            batch.record_accuracy(logits[:, :base_classes])
            total = F.cross_entropy(logits[:, :base_classes], batch.labels)
            if batch.fraction_done < self.start:
                return total

            total = total + self.gamma * virtual_loss(logits, batch.labels, is_assigned)
            mixtures = self._mix_classes(feature_maps, batch.labels, training.generator)
            if len(mixtures) >= _MIN_MIXTURES:
                total = total + self.gamma * mixture_loss(logits_of(mixtures), base_classes)
            return total

        self.fit(training, head, loss)
        self.virtual_prototypes = unit(head.weight[base_classes:].detach())
