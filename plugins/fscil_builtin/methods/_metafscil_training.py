"""MetaFSCIL's adaptation to a session, and the training that prepares a network for it."""

from collections.abc import Callable

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call
from torch.optim.lr_scheduler import CosineAnnealingLR

from fscil_plugins import NormalisedImages, Training, hookimpl, learned, option
from fscil_plugins.training import Batch, ClassSampler, Stage, run_stage

from .._maths import append, cosines, unit
from .._random import integers, permutation
from ..trainers.cosine import Cosine
from ._modulation import add_modulation, divide_parameters

_PSEUDO_BASE_SHARE = 0.6


@attrs.frozen(eq=False)
class Adapted:
    """What an adaptation leaves: the predicting network's parameters, all classes' weights, and each step's loss."""

    parameters: dict[str, Tensor]
    weights: Tensor
    losses: list[Tensor]


def _directions_of_classes(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Return the unit mean of each class's unit features. It is zero for a class that has none."""
    return unit(F.one_hot(labels, classes).float().T @ unit(features.float())).float()


@torch.no_grad()
def _means_of_base_classes(training: Training) -> Tensor:
    features = torch.cat([training.network(batch) for batch in training.images.batches()])
    return _directions_of_classes(features, training.labels, training.classes)


class MetaFscilTraining(Cosine):
    """The part of `metafscil` that decides the base network, which is trained for these very settings."""

    sequences: int = option(200, "The number of sequences of pseudo-sessions. 0 leaves out meta-training.", least=0)
    ways: int = option(5, "The number of new classes in a pseudo-session.", least=1)
    shots: int = option(5, "The number of images of each new class in a pseudo-session.", least=1)
    queries: int = option(2, "The number of images of each class so far on which a pseudo-session is scored.", least=1)
    rotate: bool = option(True, "Rotate a pseudo-session's new classes, which the network has learned upright.")
    novel_weight: float = option(1.0, "How much a query of a new class counts, beside one of a base class.", above=0)
    meta_lr: float = option(1e-4, "The learning rate of the network in meta-training.", above=0)
    head_lr: float = option(1e-3, "That of the base classes' weights.", least=0)
    modulation_lr: float = option(1e-3, "That of the second network. With 0, all its gates stay at 1.", least=0)
    warm_steps: int = option(20, "The number of steps that train a session's new weights alone.", least=0)
    warm_lr: float = option(0.1, "Their learning rate.", above=0)
    adapt_steps: int = option(5, "The number of steps that then train the network and all weights.", least=0)
    adapt_lr: float = option(3e-4, "Their learning rate.", above=0)

    weights: Tensor = learned()

    @hookimpl
    def prepare_network(self, network: nn.Module) -> None:
        add_modulation(network)

    def logits(self, features: Tensor, weights: Tensor) -> Tensor:
        return self.final_scale * cosines(features.float(), weights)

    def adapt(
        self,
        network: nn.Module,
        start: Adapted,
        features: Tensor,
        labels: Tensor,
        classes: int,
        draw: Callable[[], tuple[NormalisedImages, Tensor]],
    ) -> Adapted:
        """Adapt to a session whose shots have these features and labels. `draw` gives some shots, newly augmented.

        Neither the network nor `start` changes, and no gradient leads back to them.
        """
        new = _directions_of_classes(features, labels, classes)[len(start.weights) :]
        old = start.weights.detach()
        for _ in range(self.warm_steps):
            loss = F.cross_entropy(self.logits(features, append(old, new.requires_grad_())), labels)
            new = (new - self.warm_lr * torch.autograd.grad(loss, new)[0]).detach()

        values, losses = [one.detach() for one in (append(old, new), *start.parameters.values())], []
        for _ in range(self.adapt_steps):
            images, targets = draw()
            weights, *parameters = (one.requires_grad_() for one in values)
            named = dict(zip(start.parameters, parameters, strict=True))
            loss = F.cross_entropy(self.logits(functional_call(network, named, images), weights), targets)
            gradients = torch.autograd.grad(loss, values)
            values = [(one - self.adapt_lr * step).detach() for one, step in zip(values, gradients, strict=True)]
            losses.append(loss.detach())
        return Adapted(dict(zip(start.parameters, values[1:], strict=True)), values[0], losses)

    def _meta_train(self, training: Training) -> None:
        head = nn.Parameter(self.head.clone())
        sequence = _Sequence(self, training, head)
        predicting, second = divide_parameters(training.network)
        optimiser = torch.optim.Adam(
            [
                {"params": predicting.values(), "lr": self.meta_lr},
                {"params": [head], "lr": self.head_lr},
                {"params": second, "lr": self.modulation_lr},
            ]
        )
        stage = Stage(
            name="meta",
            modules=nn.ModuleList([training.network, nn.ParameterList([head])]),
            optimiser=optimiser,
            epochs=self.sequences,
            batches=sequence.begin,
            loss=sequence.loss,
            schedule=CosineAnnealingLR(optimiser, self.sequences),
            train_mode=False,
        )
        run_stage(training, stage)
        self.head = _means_of_base_classes(training)

    @hookimpl
    def train_base(self, training: Training) -> None:
        _, second = divide_parameters(training.network)
        for parameter in second:
            parameter.requires_grad_(False)
        super().train_base(training)
        for parameter in second:
            parameter.requires_grad_()
        # New weights start as class means. Trained weights lie further from the features, and would lose to them.
        self.head = _means_of_base_classes(training)
        if self.sequences:
            self._meta_train(training)
        self.weights = self.head


class _Sequence:
    """One sequence of pseudo-sessions, which is one epoch. Each pseudo-session is one step of the first order.

    As in real sessions, each adaptation starts from the one before. Its result is kept as a change of the trained
    parameters, so that the gradient at the adapted ones reaches these.
    """

    def __init__(self, method: MetaFscilTraining, training: Training, head: Tensor) -> None:
        self._method = method
        self._training = training
        self._head = head
        self._sampler = ClassSampler(training.labels)
        self._parameters, _ = divide_parameters(training.network)
        self._base = max(1, round(_PSEUDO_BASE_SHARE * training.classes))

    def begin(self) -> list[Tensor]:
        """Shuffle the classes, and return each pseudo-session's rows: its shots, and then its queries."""
        method, training = self._method, self._training
        self._order = permutation(training.generator, training.classes)
        self._quarter_turns = 1 + integers(training.generator, 3, training.classes) if method.rotate else None
        self._changes = {name: torch.zeros_like(one) for name, one in self._parameters.items()}
        self._change_of_head = torch.zeros_like(self._head[: self._base])
        self._novel_weights = self._head[:0].detach()
        batches = []
        for known in range(self._base, training.classes, method.ways):
            seen = self._order[: known + method.ways]
            rows = self._sampler.distinct_rows(seen, method.shots + method.queries, training.generator)
            batches.append(torch.cat([rows[known:, : method.shots].flatten(), rows[:, method.shots :].flatten()]))
        return batches

    def _current(self) -> Adapted:
        parameters = {name: one + self._changes[name] for name, one in self._parameters.items()}
        base_weights = unit(self._head[self._order[: self._base]]) + self._change_of_head
        return Adapted(parameters, append(base_weights, self._novel_weights), [])

    def _view(self, batch: Batch, labels: Tensor) -> NormalisedImages:
        images = batch.view()
        if self._quarter_turns is None:
            return images
        turns = torch.where(labels < self._base, 0, self._quarter_turns[labels])
        rotations = torch.stack([images.rot90(count, (2, 3)) for count in range(4)])
        rotated = rotations[turns, torch.arange(len(images), device=images.device)]
        return rotated.contiguous(memory_format=torch.channels_last)

    def loss(self, batch: Batch) -> Tensor:
        method, network = self._method, self._training.network
        start = self._current()
        classes = min(len(start.weights) + method.ways, self._training.classes)
        shots = (classes - len(start.weights)) * method.shots
        labels = self._order.argsort()[batch.labels]
        images = self._view(batch, labels)
        with torch.no_grad():
            features = functional_call(network, start.parameters, images[:shots])
        adapted = method.adapt(
            network, start, features, labels[:shots], classes, lambda: (self._view(batch, labels)[:shots], labels[:shots])
        )
        with torch.no_grad():
            self._changes = {name: adapted.parameters[name] - one for name, one in self._parameters.items()}
            self._change_of_head += (adapted.weights[: self._base] - start.weights[: self._base]).detach()
            self._novel_weights = adapted.weights[self._base :]

        end = self._current()
        logits = method.logits(functional_call(network, end.parameters, images[shots:]), end.weights)
        batch.record_accuracy(logits, labels[shots:])
        counts = torch.where(torch.arange(classes, device=logits.device) < self._base, 1.0, method.novel_weight)
        return F.cross_entropy(logits.float(), labels[shots:], counts)
