"""MetaFSCIL's two stages of training."""

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import CosineAnnealingLR

from fscil_plugins import Training, hookimpl, learned, option
from fscil_plugins.training import Stage, run_stage

from .._maths import unit
from ..trainers.cosine import Cosine
from ._adaptation import Adaptation, directions_of_classes
from ._meta_sequences import Episodes, Sequences
from ._modulation import add_modulation, divide_parameters


class MetaFscilTraining(Cosine):
    """The part of `metafscil` that decides the base network, which is trained for these very settings of adaptation."""

    sequences: int = option(200, "The number of sequences of pseudo-sessions. 0 leaves out meta-training.", least=0)
    ways: int = option(5, "The number of new classes in a pseudo-session.", least=1)
    shots: int = option(5, "The number of images of each new class in a pseudo-session.", least=1)
    queries: int = option(2, "The number of images of each class so far on which a pseudo-session is scored.", least=1)
    rotate: bool = option(True, "Rotate a pseudo-session's new classes, which the network has learned upright.")
    novel_weight: float = option(0.5, "How much a query of a new class counts, beside one of a base class.", above=0)
    meta_lr: float = option(1e-4, "Adam's learning rate for the network in meta-training.", above=0)
    head_lr: float = option(3e-3, "Its rate for the base classes' weights.", least=0)
    modulation_lr: float = option(3e-3, "Its rate for the second network. With 0, all gates stay at 1.", least=0)
    warm_steps: int = option(20, "The number of steps that train a session's new weights alone.", least=0)
    warm_lr: float = option(0.1, "The learning rate of those steps.", above=0)
    adapt_steps: int = option(5, "The number of steps that then train the network and all weights.", least=0)
    adapt_lr: float = option(1e-3, "The learning rate of these steps.", above=0)

    # These are the weights of all classes so far.
    weights: Tensor = learned()

    @property
    def adaptation(self) -> Adaptation:
        return Adaptation(
            scale=self.final_scale,
            warm_steps=self.warm_steps,
            warm_lr=self.warm_lr,
            steps=self.adapt_steps,
            lr=self.adapt_lr,
        )

    @hookimpl
    def prepare_network(self, network: nn.Module) -> None:
        add_modulation(network)

    @hookimpl
    def train_base(self, training: Training) -> None:
        _, second = divide_parameters(training.network)
        frozen_meanwhile = nn.ParameterList(second).requires_grad_(False)
        super().train_base(training)
        frozen_meanwhile.requires_grad_()

        # New weights start as class means. Trained weights lie further from the features, and would lose to them.
        with torch.no_grad():
            features = torch.cat([training.network(batch) for batch in training.images.batches()])
        self.head = directions_of_classes(features, training.labels, training.classes)
        if self.sequences and training.classes > 1:
            self._meta_train(training)
        self.weights = self.head

    def _meta_train(self, training: Training) -> None:
        head = nn.Parameter(self.head.clone())
        episodes = Episodes(
            ways=self.ways, shots=self.shots, queries=self.queries, rotate=self.rotate, novel_weight=self.novel_weight
        )
        sequences = Sequences(training, head, self.adaptation, episodes)
        predicting, second = divide_parameters(training.network)
        optimiser = torch.optim.Adam(
            [
                {"params": predicting.values(), "lr": self.meta_lr},
                {"params": [head], "lr": self.head_lr},
                {"params": second, "lr": self.modulation_lr},
            ],
        )
        stage = Stage(
            name="meta",
            modules=nn.ModuleList([training.network, nn.ParameterList([head])]),
            optimiser=optimiser,
            epochs=self.sequences,
            batches=sequences.begin,
            loss=sequences.loss,
            schedule=CosineAnnealingLR(optimiser, self.sequences),
            train_mode=False,
        )
        run_stage(training, stage)
        self.head = unit(head.detach())
