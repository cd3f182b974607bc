import math
from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Generator, Tensor

from fscil_plugins import FscilError, Method, Preprocessing, Queries, Session, hookimpl, learned, option

from .._maths import append, cosines
from .._random import permutation, uniform
from ._nc_fscil_training import NcFscilTraining
from ._nc_geometry import balancing_weights, regression_losses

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


class NcFscil(NcFscilTraining, Method):
    """Regresses features onto fixed, evenly spread targets. Later sessions train only a neck, on shots and class means.

    It departs from the released code in three ways. The base session has the schedule of every trainer here: its cosine
    moves once per epoch and has no floor, and its warm-up always starts at a tenth. Images are normalised and tested as
    the benchmark prescribes. Colour jitter has a fixed order.
    """

    paper = "Yang et al., 2023 (NC-FSCIL)"
    reads = ("total_classes",)
    quick_options: ClassVar = {"epochs": 1, "width": 16, "session_steps": (2,)}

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

    means: Tensor = learned()
    session_sizes: Tensor = learned()

    def check_base_session(
        self, base_classes: Sequence[str], all_classes: Sequence[str], preprocessing: Preprocessing
    ) -> Sequence[str]:
        if not self.session_steps:
            raise FscilError("session_steps needs at least one number.")
        return ()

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
