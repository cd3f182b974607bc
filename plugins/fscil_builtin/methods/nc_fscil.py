import math
from typing import ClassVar, Literal

import torch
from torch import Generator, Tensor

from fscil_plugins import Canvases, FscilError, Method, Queries, Session, Training, hookimpl, learned, option
from fscil_plugins.training import Batch, LoopTrainer, auto_augment, jitter_colours, resized_crop

from .._maths import append, cosines
from .._random import permutation, uniform
from ._mixing import cutmix, mixup
from ._nc_geometry import Neck, balancing_weights, regression_losses, simplex_targets
from ._resnet import freeze_first_stages

_MIXUP_PROBABILITY = 0.4
_MIXUP_CONCENTRATION = 0.8
_CUTMIX_PROBABILITY = 0.4
_CUTMIX_CONCENTRATION = 1.0

_SESSION_BATCH_SIZE = 64
_SESSION_MOMENTUM = 0.9
_SESSION_WEIGHT_DECAY = 5e-4
_SESSION_WARMUP_STEPS = 5
_FIRST_WARMUP_FACTOR = 0.1
_LAST_RATE_FACTOR = 0.01


def session_rate_factor(step: int, steps: int) -> float:
    """Return the factor on a later session's learning rate: a warm-up, on a cosine that ends at 1%."""
    factor = _LAST_RATE_FACTOR + (1 - _LAST_RATE_FACTOR) * (1 + math.cos(math.pi * step / steps)) / 2
    warmed = min(1, step / _SESSION_WARMUP_STEPS)
    return factor * (_FIRST_WARMUP_FACTOR + (1 - _FIRST_WARMUP_FACTOR) * warmed)


class NcFscil(LoopTrainer, Method):
    """Regresses features onto fixed, evenly spread targets. Later sessions train only a neck, on shots and class means.

    It departs from the released code in three ways. The base session has the schedule of every trainer here: its cosine
    moves once per epoch and has no floor, and its warm-up always starts at a tenth. Images are normalised and tested as
    the benchmark prescribes. Colour jitter has a fixed order.
    """

    paper = "Yang et al., 2023 (NC-FSCIL)"
    quick_options: ClassVar = {"epochs": 1, "width": 16, "session_steps": (2,)}

    epochs: int = 200
    batch_size: int = 512
    lr: float = 0.25
    nesterov: bool = False
    schedule: Literal["steps", "cosine"] = "cosine"
    warmup_steps: int = 100
    width: int = option(512, "The number of dimensions of the targets, which limits the number of classes.", least=2)
    least_area: float = option(0.6, "The smallest area of a crop, as a fraction of the image.", above=0, most=1)
    mix: bool = option(True, "In the base session, apply mixup to 40% of the batches and CutMix to another 40%.")
    frozen_stages: int = option(0, "The number of a ResNet's stages that are frozen, together with its stem.", least=0)
    session_steps: tuple[int, ...] = option(
        (50, 75, 100, 120, 140, 160, 200), "The steps of each later session. The last repeats.", least=1, recipe=False
    )
    session_lr: float = option(0.25, "The neck's learning rate in later sessions.", above=0, recipe=False)
    session_mix: float = option(
        0.75, "The share of later batches that are averaged with a shuffled copy.", least=0, most=1, recipe=False
    )
    balance: bool = option(True, "In later sessions, weight the classes of each batch equally.", recipe=False)
    repeat_novel: bool = option(False, "In session N, repeat each earlier novel class's mean N times.", recipe=False)
    temperature: float = 0.1

    neck: Neck = learned(build=lambda self, state: Neck.shaped_like(state))
    targets: Tensor = learned()
    means: Tensor = learned()
    session_sizes: Tensor = learned()

    def check_options(self) -> None:
        if not self.session_steps:
            raise FscilError("session_steps needs at least one number.")

    def augment(self, canvases: Canvases, side: int, generator: Generator) -> Tensor:
        crops = jitter_colours(resized_crop(canvases, side, generator, (self.least_area, 1.0)), generator, hue=0)
        return auto_augment(crops, generator) if self.auto_augment else crops

    @hookimpl
    def train_base(self, training: Training) -> None:
        # A saved model may get any number of classes, so it has as many targets as fit.
        classes = training.total_classes or max(self.width, training.classes)
        if classes > self.width:
            raise FscilError(f"{classes} classes need targets of as many dimensions. Set width={classes}.")
        self.targets = simplex_targets(classes, self.width, training.generator)
        with training.device:
            self.neck = Neck(training.dimensions, self.width)
        frozen_layers = freeze_first_stages(training.network, self.frozen_stages)
        network = self.fixed_shape_network(training)

        def loss(batch: Batch) -> Tensor:
            partners = permutation(training.generator, len(batch.labels))
            images, share = self._mix(batch.view(), partners, training.generator)
            similarities = cosines(self.neck(network(images)), self.targets[: training.classes])
            batch.record_accuracy(similarities)
            own_loss = regression_losses(similarities, batch.labels).mean()
            partner_loss = regression_losses(similarities, batch.labels[partners]).mean()
            return share * own_loss + (1 - share) * partner_loss

        self.fit(training, self.neck, loss, before_epoch=frozen_layers.eval)

    def _mix(self, images: Tensor, partners: Tensor, generator: Generator) -> tuple[Tensor, Tensor | float]:
        choice = float(
            torch.rand((), device="cpu")
        )  # The loop seeds the CPU's generator, and reading it costs no wait.
        if not self.mix or choice >= _MIXUP_PROBABILITY + _CUTMIX_PROBABILITY:
            return images, 1.0
        if choice < _MIXUP_PROBABILITY:
            return mixup(images, partners, _MIXUP_CONCENTRATION, generator)
        return cutmix(images, partners, _CUTMIX_CONCENTRATION, generator)

    @hookimpl
    def after_base(self, session: Session) -> None:
        self.means = session.class_means()
        self.session_sizes = session.labels.new_tensor([session.classes])

    @hookimpl
    def on_session(self, session: Session) -> None:
        if session.classes > len(self.targets):
            raise FscilError(f"It has targets for {len(self.targets)} classes. Fit it again with a larger width.")
        number = len(self.session_sizes)
        remembered = self._remembered_classes(session, number)
        features = torch.cat([session.features, self.means[remembered]])
        labels = torch.cat([session.labels, remembered])
        steps = self.session_steps[min(number, len(self.session_steps)) - 1]
        self._train_neck(features, labels, steps, session.generator)

        self.means = append(self.means, session.class_means())
        self.session_sizes = append(self.session_sizes, session.labels.new_tensor([session.classes - session.known]))

    def _remembered_classes(self, session: Session, number: int) -> Tensor:
        """Return the known classes, each as often as its mean is among the session's training data."""
        base_classes = int(self.session_sizes[0])
        known = torch.arange(session.known, device=session.device)
        return torch.cat([known[:base_classes], known[base_classes:].repeat(number if self.repeat_novel else 1)])

    def _train_neck(self, features: Tensor, labels: Tensor, steps: int, generator: Generator) -> None:
        optimiser = torch.optim.SGD(
            self.neck.parameters(), self.session_lr, _SESSION_MOMENTUM, weight_decay=_SESSION_WEIGHT_DECAY
        )
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: session_rate_factor(step, steps))
        for _ in range(steps):
            rows = permutation(generator, len(labels))[:_SESSION_BATCH_SIZE]
            loss = self._session_loss(features[rows], labels[rows], generator)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()

    def _session_loss(self, features: Tensor, labels: Tensor, generator: Generator) -> Tensor:
        """A batch that isn't mixed has each image as its own partner."""
        is_mixed = uniform(generator) < self.session_mix
        in_order = torch.arange(len(labels), device=labels.device)
        partners = torch.where(is_mixed, permutation(generator, len(labels)), in_order)
        similarities = cosines(self.neck((features + features[partners]) / 2), self.targets)
        weights = balancing_weights(labels) if self.balance else features.new_ones(len(labels))
        own_losses = weights * regression_losses(similarities, labels)
        partner_losses = weights[partners] * regression_losses(similarities, labels[partners])
        return (own_losses + partner_losses).mean() / 2

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        return cosines(self.neck(queries.features), self.targets[: len(self.means)])
