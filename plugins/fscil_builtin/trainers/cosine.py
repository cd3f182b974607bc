from collections.abc import Collection
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fscil_plugins import Training, hookimpl, learned, option
from fscil_plugins.training import Batch, LoopTrainer

from .._maths import cosines, unit
from .._random import linear_weights


class Cosine(LoopTrainer):
    """Cross-entropy on scaled cosines: the field's "decoupled cosine" baseline, and CEC's first stage.

    After a trainer that exports a head, such as `checkpoint`, it starts from that head.
    """

    paper = "Zhang et al., 2021 (CEC)"
    reads: ClassVar[Collection[str]] = ()
    exports: ClassVar[Collection[str]] = ("head",)

    scale: float = option(16.0, "The factor that turns cosines into logits.", above=0)
    learn_scale: bool = option(False, "Train the scale together with the network.")

    head: Tensor = learned()
    final_scale: Tensor = learned()

    @hookimpl
    def train_base(self, training: Training) -> None:
        random_weights = linear_weights(training.generator, training.classes, training.dimensions)
        weights = nn.Parameter(training.exports.get("head", random_weights).clone())
        scale = nn.Parameter(torch.tensor(self.scale, device=training.device), requires_grad=self.learn_scale)
        network = self.fixed_shape_network(training)

        def loss(batch: Batch) -> Tensor:
            logits = scale * cosines(network(batch.view()), weights)
            batch.record_accuracy(logits)
            return F.cross_entropy(logits, batch.labels)

        self.fit(training, nn.ParameterList([weights, scale]), loss)
        self.head = unit(weights.detach())
        self.final_scale = scale.detach()
