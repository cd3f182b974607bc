from collections.abc import Collection
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fscil_plugins import Canvases, Training, hookimpl, learned, option

from .._maths import cosines, unit
from .._random import linear_weights
from ._loop import TrainingBatch
from ._loop_trainer import LoopTrainer


class Cosine(LoopTrainer):
    """Cross-entropy on scaled cosines: the field's "decoupled cosine" baseline, and CEC's first stage."""

    paper = "Zhang et al., 2021 (CEC)"
    exports: ClassVar[Collection[str]] = ("head",)

    scale: float = option(16.0, "The factor that turns cosines into logits.", above=0)
    learn_scale: bool = option(False, "Train the scale together with the network.")

    head: Tensor = learned()
    final_scale: Tensor = learned()

    def train_cosine(self, training: Training) -> Canvases:
        """Train the network and a cosine head. Return the decoded images for a further stage."""
        weights = nn.Parameter(linear_weights(training.generator, training.classes, training.dimensions))
        scale = nn.Parameter(torch.tensor(self.scale, device=training.device), requires_grad=self.learn_scale)
        network = self.fixed_shape_network(training)

        def loss(batch: TrainingBatch) -> Tensor:
            features = network(self.augment(training, batch.canvases))
            return F.cross_entropy(scale * cosines(features, weights), batch.labels)

        canvases = self.fit(training, nn.ParameterList([weights, scale]), loss)
        self.head = unit(weights.detach())
        self.final_scale = scale.detach()
        return canvases

    @hookimpl
    def train_base(self, training: Training) -> None:
        self.train_cosine(training)
