from collections.abc import Collection
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fscil_plugins import Canvases, Training, hookimpl, learned, option

from .._maths import cosines, unit
from .._random import linear_weights
from ._loop import Batch, LoopTrainer


class Cosine(LoopTrainer):
    """Cross-entropy on scaled cosines: the field's "decoupled cosine" baseline, and CEC's first stage."""

    paper = "Zhang et al., 2021 (CEC)"
    exports: ClassVar[Collection[str]] = ("head",)

    scale: float = option(16.0, "Multiplies the cosines.", above=0)
    learn_scale: bool = option(False, "Train the scale too.")

    head: Tensor = learned()
    final_scale: Tensor = learned()

    def train_cosine(self, training: Training) -> Canvases:
        weights = nn.Parameter(linear_weights(training.generator, training.classes, training.dimensions))
        scale = nn.Parameter(torch.tensor(self.scale, device=training.device), requires_grad=self.learn_scale)
        network = self.fixed_shape(training)

        def loss(batch: Batch) -> Tensor:
            return F.cross_entropy(scale * cosines(network(self.view(training, batch.canvases)), weights), batch.labels)

        canvases = self.fit(training, nn.ParameterList([weights, scale]), loss)
        self.head, self.final_scale = unit(weights.detach()), scale.detach()
        return canvases

    @hookimpl
    def train_base(self, training: Training) -> None:
        self.train_cosine(training)
