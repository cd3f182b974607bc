from typing import ClassVar

import torch
from torch import Tensor

from fscil_plugins import Method, NormalisedImages, Queries, Session, Training, hookimpl
from fscil_plugins.training import standard_view

from .._random import permutation
from ._adaptation import Adapted
from ._metafscil_training import MetaFscilTraining
from ._modulation import divide_parameters


class MetaFscil(MetaFscilTraining, Method):
    """Meta-trains a ResNet to adapt to a session in a few steps, while a second network gates its activations.

    It stores no image. Its authors have released no code. The steps and rates of the adaptation, and the meta step of
    the first order, are those of a third party's (`kyoyachuan/metafscil`).

    It departs from that in five ways. Logits are scaled cosines, and all weights start as class means. The base
    classes' weights are meta-trained and kept. 60% of the classes play base classes, and the others are rotated, so
    that they are new to the network. Meta-training uses Adam, and counts a new class's queries half. The second network
    has one layer for each stage, and each adaptation of a sequence starts from the one before.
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
        start = Adapted(divide_parameters(network)[0], self.weights)
        adapted = self.adaptation.adapt(network, start, features, training.labels, training.classes, draw)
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
        return self.adaptation.logits(queries.features, self.weights)

    @hookimpl
    def class_weights(self) -> Tensor:
        return self.weights
