from typing import ClassVar

import torch
from torch import Tensor

from fscil_plugins import Method, Queries, Session, hookimpl, learned, option

from .._maths import append
from ._cfscil_losses import alignment, nudging_loss, similarities
from ._cfscil_training import CFscilTraining

_REFIT_STEPS_BY_MODE = {1: 0, 2: 10, 3: 50}
_NUDGING_STEPS = 100
_NUDGING_LR = 0.1
_SESSION_MOMENTUM = 0.9
_REFIT_WEIGHT_DECAY = 5e-4


def nudged(prototypes: Tensor) -> Tensor:
    """Return the prototypes once they are nearly orthogonal."""
    moved = prototypes.clone().requires_grad_()
    optimiser = torch.optim.SGD([moved], _NUDGING_LR, _SESSION_MOMENTUM, nesterov=True)
    for _ in range(_NUDGING_STEPS):
        optimiser.zero_grad()
        nudging_loss(moved, prototypes).backward()
        optimiser.step()
    return moved.detach()


class CFscil(CFscilTraining, Method):
    """Meta-trains a linear layer towards orthogonal classes. Later sessions refit that layer on the class means.

    It departs from the released code in five ways. Both stages keep their last epoch, instead of the best one on test
    data. Images are augmented as the benchmark prescribes. An episode's prototype is the mean of its shots, as in the
    paper, and not their sum. A base class's mean is of all its images, and not of 100 or 200. Each session's refitting
    starts without momentum.
    """

    paper = "Hersche et al., 2022 (C-FSCIL)"
    reads = ()
    quick_options: ClassVar = {"epochs": 1, "meta_epochs": 1, "episodes": 2, "shots": 2, "width": 32}

    mode: int = option(
        3,
        "What a session refits the layer to: 1 is no refitting, 2 the prototypes' signs, and 3 nudged prototypes.",
        least=1,
        most=3,
        recipe=False,
    )
    refit_lr: float = option(0.01, "The layer's learning rate in refitting.", above=0, recipe=False)
    temperature: float = 0.1

    means: Tensor = learned()

    @hookimpl
    def after_base(self, session: Session) -> None:
        self.means = session.class_means()
        self._refit()

    @hookimpl
    def on_session(self, session: Session) -> None:
        self.means = append(self.means, session.class_means())
        self._refit()

    def _refit(self) -> None:
        prototypes = self.projection(self.means).detach()
        targets = nudged(prototypes) if self.mode == 3 else prototypes.sign()
        optimiser = torch.optim.SGD(
            self.projection.parameters(),
            self.refit_lr,
            _SESSION_MOMENTUM,
            weight_decay=_REFIT_WEIGHT_DECAY,
            nesterov=True,
        )
        for _ in range(_REFIT_STEPS_BY_MODE[self.mode]):
            optimiser.zero_grad()
            (-alignment(self.projection(self.means), targets)).backward()
            optimiser.step()

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        return similarities(self.projection(queries.features), self.projection(self.means)).abs()
