from typing import ClassVar

import torch
from torch import Tensor

from fscil_plugins import Method, NormalisedImages, Queries, Session, Training, hookimpl
from fscil_plugins.training import standard_view

from .._random import permutation
from ._metafscil_training import Adapted, MetaFscilTraining
from ._modulation import divide_parameters


class MetaFscil(MetaFscilTraining, Method):
    """Meta-trains a ResNet to adapt to a session in a few steps, while a second network gates its activations.

    It stores no image.
    """

    paper = "Chi et al., 2022 (MetaFSCIL)"
    reads = ()
    quick_options: ClassVar = {"epochs": 1, "sequences": 1, "shots": 1, "queries": 1, "warm_steps": 2, "adapt_steps": 1}

    @hookimpl
    def train_session(self, training: Training) -> None:
        network, images = training.network.eval(), training.images
        canvases = images.canvases()

        def draw() -> tuple[NormalisedImages, Tensor]:
            rows = permutation(training.generator, len(images))[: self.batch_size]
            crops = standard_view(canvases.take(rows), images.preprocessing.size, training.generator)
            return images.normalise(crops), training.labels[rows]

        with torch.no_grad():
            features = torch.cat([network(batch) for batch in images.batches()])
        start = Adapted(divide_parameters(network)[0], self.weights, [])
        adapted = self.adapt(network, start, features, training.labels, training.classes, draw)
        network.load_state_dict(adapted.parameters, strict=False)
        self.weights = adapted.weights
        for step, loss in enumerate(adapted.losses, start=1):
            training.record_epoch(step, float(loss), learning_rate=self.adapt_lr)

    @hookimpl
    def after_base(self, session: Session) -> None:
        """Training has left the weights."""

    @hookimpl
    def on_session(self, session: Session) -> None:
        """Training has left the weights."""

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        return self.logits(queries.features, self.weights)

    @hookimpl
    def class_weights(self) -> Tensor:
        return self.weights
