from collections.abc import Iterable
from typing import ClassVar

import torch
from torch import Tensor

from fscil_plugins import Session, hookimpl, option

from ._replay_network import BATCH_SIZE, ReplayNetwork

_MIN_BASE_EPOCHS = 10


class LightweightNetwork(ReplayNetwork):
    """Two linear layers on unit features, which replay old classes from Gaussians.

    This is FeSSSS's network, with no activation between the layers and with a variance per class and dimension.

    It departs from FeSSSS in five ways. Features aren't augmented. Adam takes a few hundred steps, instead of SGD
    taking 500 epochs. Batches draw all classes equally often, instead of the loss being weighted. Replayed features are
    drawn afresh for each batch. New output rows start at zero.
    """

    paper = "Ahmad et al., 2022 (FeSSSS); section 3.3 of the base-bias paper"
    quick_options: ClassVar = {"steps": 30, "session_steps": 20}

    temperature: float = 2.0
    steps: int = option(500, "The number of steps in the base session, which lasts at least ten epochs.", least=1)
    lr: float = option(0.03, "Adam's learning rate in the base session.", above=0)
    session_steps: int = option(200, "The number of steps in each later session.", least=1)
    session_lr: float = option(3e-3, "Adam's learning rate in later sessions.", above=0)

    def new_optimiser(self, parameters: Iterable[Tensor], lr: float) -> torch.optim.Adam:
        return torch.optim.Adam(parameters, lr, fused=True)

    @hookimpl
    def after_base(self, session: Session) -> None:
        self.learn_base(session, max(self.steps, _MIN_BASE_EPOCHS * len(session.labels) // BATCH_SIZE), self.lr)

    @hookimpl
    def on_session(self, session: Session) -> None:
        self.learn_session(session, self.session_steps, self.session_lr)
