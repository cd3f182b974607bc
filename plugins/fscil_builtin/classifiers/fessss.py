from collections.abc import Iterable
from typing import ClassVar, Literal

import torch
from torch import Generator, Tensor

from fscil_plugins import Session, hookimpl, learned, option

from .._random import normal
from ._replay_network import ReplayNetwork

_MOMENTUM = 0.9


class Fessss(ReplayNetwork):
    """FeSSSS's head for joined features: the layers of `ln`, with its authors' SGD and their three kinds of replay.

    It stores each class's mean and deviations, and no image's features.

    It departs from the released code in five ways. It has one view of each image, and not 60 crops, so noise spreads
    the shots. It draws classes evenly, instead of weighting their losses, and so has steps and rates of its own. The
    joined features have unit length. New output rows start at zero. The scalar variance is the mean of the diagonal,
    and not that of all entries together.
    """

    paper = "Ahmad et al., 2022 (FeSSSS)"
    quick_options: ClassVar = {"steps": 30, "session_steps": 20}

    replay: Literal["means", "scalar", "diagonal"] = option(
        "diagonal",
        "What stands for an old class: its mean, or draws from a Gaussian with one variance, or one for each feature.",
    )
    spread: float = option(
        4.0, "The variance of the noise that stands for a shot's crops, as a multiple of a base class's.", least=0
    )
    steps: int = option(3000, "The number of steps in the base session.", least=1)
    lr: float = option(0.1, "The learning rate in the base session.", above=0)
    session_steps: int = option(500, "The number of steps in each later session.", least=1)
    session_lr: float = option(0.3, "The learning rate in later sessions.", above=0)

    noise: Tensor = learned()

    def new_optimiser(self, parameters: Iterable[Tensor], lr: float) -> torch.optim.SGD:
        return torch.optim.SGD(parameters, lr, _MOMENTUM)

    def replayed(self, labels: Tensor, generator: Generator) -> Tensor:
        if self.replay == "means":
            return self.means[labels]
        if self.replay == "diagonal":
            return super().replayed(labels, generator)
        deviations = self.deviations[labels].square().mean(1, keepdim=True).sqrt()
        return self.means[labels] + deviations * normal(generator, len(labels), self.means.shape[1])

    @hookimpl
    def after_base(self, session: Session) -> None:
        self.learn_base(session, self.steps, self.lr)
        self.noise = (self.spread * self.deviations.square().mean(0)).sqrt()

    @hookimpl
    def on_session(self, session: Session) -> None:
        self.learn_session(session, self.session_steps, self.session_lr, self.noise)
