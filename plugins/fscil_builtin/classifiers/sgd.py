from collections.abc import Callable
from typing import Any, ClassVar, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fscil_plugins import Classifier, Queries, Session, hookimpl, learned, option

from .._maths import append, without
from .._random import integers, linear_weights

_BATCH = 256


class LinearHead(Classifier):
    """A linear head, of which later sessions train a chosen part: M1 to M5 of the NoNPC paper.

    It starts from the trainer's head where there is one, and otherwise trains its own on the base features. New rows
    start at random. The paper gives no settings for later sessions. Here SGD with momentum 0.9 sees the session's
    images without augmentation, and the head's learning rates are divided by the base features' mean squared norm, so
    that they suit any backbone. Batch-norm statistics change only with `update=backbone`.
    """

    paper = "Oh and Yun, Table 1 and section 4"
    quick_options: ClassVar = {"base_steps": 30, "steps": 5}

    update: Literal["none", "current", "novel", "all", "backbone"] = option(
        "current",
        "What a session trains: nothing (M1), its own rows (M2), novel rows (M3), all rows (M4), or all (M5).",
    )
    steps: int = option(100, "Steps in each later session.", least=1)
    lr: float = option(0.1, "The head's learning rate in later sessions.", above=0)
    backbone_lr: float = option(1e-3, "The backbone's learning rate, for update=backbone.", above=0)
    base_steps: int = option(1000, "Steps in the base session, without a trained head.", least=1)
    base_lr: float = option(10.0, "The learning rate of those steps.", above=0)

    weights: Tensor = learned()
    base_classes: Tensor = learned()
    squared_norm: Tensor = learned()
    network: dict[str, Tensor] = learned()

    @property
    def needs(self) -> tuple[str, ...]:
        return ("images",) if self.update == "backbone" else ()

    def _train(
        self, session: Session, first_row: int, steps: int, lr: float, inputs: Tensor, network: nn.Module | None = None
    ) -> None:
        fixed, free = self.weights[:first_row], self.weights[first_row:].clone().requires_grad_()
        groups: list[dict[str, Any]] = [{"params": [free], "lr": lr / float(self.squared_norm)}]
        groups += [{"params": network.parameters(), "lr": self.backbone_lr}] if network else []
        optimiser = torch.optim.SGD(groups, momentum=0.9)
        encode: Callable[[Tensor], Tensor] = network or nn.Identity()
        for _ in range(steps):
            rows = integers(session.generator, len(inputs), _BATCH) if len(inputs) > _BATCH else slice(None)
            optimiser.zero_grad()
            F.cross_entropy(encode(inputs[rows]) @ torch.cat([fixed, free]).T, session.labels[rows]).backward()
            optimiser.step()
        self.weights = torch.cat([fixed, free.detach()])

    @hookimpl
    def after_base(self, session: Session) -> None:
        self.base_classes = session.labels.new_tensor(session.classes)
        self.squared_norm = session.features.square().sum(1).mean().clamp(min=1e-12)
        shape = (session.classes, session.features.shape[1])
        if "head" in session.exports and session.exports["head"].shape == shape:
            self.weights = session.exports["head"]
        else:
            self.weights = session.features.new_zeros(shape)
            self._train(session, 0, self.base_steps, self.base_lr, session.features)

    @hookimpl
    def on_session(self, session: Session) -> None:
        new = linear_weights(session.generator, session.classes - session.known, self.weights.shape[1])
        self.weights = append(self.weights, new)
        if session.images:
            network = session.images.network(self.network).requires_grad_().train()
            self._train(session, 0, self.steps, self.lr, torch.cat(list(session.images.batches())), network)
            self.network = network.state_dict()
        elif self.update != "none":
            first_row = {"current": session.known, "novel": int(self.base_classes), "all": 0}[self.update]
            self._train(session, first_row, self.steps, self.lr, session.features)

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        if queries.images and self.network:
            network = queries.images.network(self.network)
            return torch.cat([network(batch) for batch in queries.images.batches()]) @ self.weights.T
        return queries.features @ self.weights.T

    @hookimpl
    def class_weights(self) -> Tensor:
        return self.weights

    @hookimpl
    def remove_class(self, label: int) -> str | None:
        self.weights = without(self.weights, label)
        self.base_classes = self.base_classes - int(label < self.base_classes)
        return "The other classes' weights stay as they were trained beside it."
