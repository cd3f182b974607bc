import math
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fscil_plugins import Method, Queries, Training, hookimpl, learned, option

from .._maths import cosines, unit
from .._random import permutation, uniform
from ..classifiers._means import MeanClassifier
from . import _augment
from ._loop import Batch, LoopTrainer
from ._resnet import split_at, stage_names

_SCALE = 16
_STRONGEST = 40


def _masked_loss(logits: Tensor, masked: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(logits.scatter(1, masked[:, None], -math.inf), targets)


def virtual_loss(logits: Tensor, labels: Tensor, assigned: Tensor) -> Tensor:
    """L2: with its own class masked, an image belongs to the best of its class's virtual ones.

    `assigned` is `[base, virtual]`, and is 1 where a virtual class is assigned to a base class.
    """
    base = len(assigned)
    return _masked_loss(logits, labels, base + (logits[:, base:] * assigned[labels]).argmax(1))


def mixture_loss(logits: Tensor, base: int) -> Tensor:
    """L3 + L4: a mixture belongs to the best virtual class and, with that masked, to the best base class."""
    virtual = base + logits[:, base:].argmax(1)
    return F.cross_entropy(logits, virtual) + _masked_loss(logits, virtual, logits[:, :base].argmax(1))


def log_probabilities(features: Tensor, prototypes: Tensor, virtual: Tensor, eta: Tensor) -> Tensor:
    """The prototypes' own softmax, mixed with one that goes through the most similar virtual prototypes."""
    similar = cosines(features, virtual)
    strongest = similar.topk(min(_STRONGEST, len(virtual)), dim=1)
    through = torch.zeros_like(similar).scatter(1, strongest.indices, strongest.values) @ cosines(virtual, prototypes)
    return (eta * through.softmax(1) + (1 - eta) * (_SCALE * cosines(features, prototypes)).softmax(1)).log()


class Fact(LoopTrainer, Method, MeanClassifier):
    """Reserves room for future classes with virtual prototypes, and infers through them.

    Departures from the released code: the last epoch is kept, not the best on test data; all four losses use the
    trainable virtual prototypes, where its L2 has a frozen copy; and inference normalises prototypes along their
    features, where it normalises across classes.
    """

    paper = "Zhou et al., 2022 (FACT)"

    epochs: int = 600
    batch_size: int = 256
    schedule: Literal["steps", "cosine"] = "cosine"
    auto_augment: bool = True
    virtual: int = option(40, "Virtual classes. The paper takes the number of novel classes to come.", least=1)
    gamma: float = option(0.001, "The weight of the virtual losses.", least=0)
    alpha: float = option(0.5, "Mixtures draw their share from Beta(alpha, alpha).", above=0)
    start: float = option(0.0, "The share of the epochs before the virtual losses begin.", least=0, most=1)
    eta: float = option(0.1, "The virtual prototypes' share in inference.", least=0, most=1, recipe=False)

    virtual_prototypes: Tensor = learned()

    @hookimpl
    def prepare_network(self, network: nn.Module) -> None:
        stage_names(network)

    @hookimpl
    def train_base(self, training: Training) -> None:
        base, generator = training.classes, training.generator
        head = nn.Linear(training.dimensions, base + self.virtual, bias=False, device=training.device)
        nn.init.orthogonal_(head.weight)
        draws = uniform(generator, base, self.virtual)
        assigned = torch.zeros_like(draws).scatter(0, draws.argsort(0)[:3], 1.0)
        front, back = split_at(training.network, 2)

        def loss(batch: Batch) -> Tensor:
            maps = front(self.view(training, batch.canvases))
            logits = _SCALE * cosines(back(maps), head.weight).float()
            total = F.cross_entropy(logits[:, :base], batch.labels)
            if batch.done < self.start:
                return total
            total = total + self.gamma * virtual_loss(logits, batch.labels, assigned)
            partners, share = permutation(generator, len(maps)), _augment.beta(generator, self.alpha, 1)
            mixed = (share * maps + (1 - share) * maps[partners])[batch.labels != batch.labels[partners]]
            if len(mixed) < 2:  # Too few for batch norm.
                return total
            return total + self.gamma * mixture_loss(_SCALE * cosines(back(mixed), head.weight).float(), base)

        self.fit(training, head, loss)
        self.virtual_prototypes = unit(head.weight[base:].detach())

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        eta = self.eta * (self.base_classes < len(self.means))  # The base session is tested by the prototypes alone.
        return log_probabilities(queries.features, self.means, self.virtual_prototypes, eta)
