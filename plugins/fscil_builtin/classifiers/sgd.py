from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from fscil_plugins import Classifier, Images, Queries, Session, hookimpl, learned, option

from .._maths import SMALLEST_DIVISOR, append, without
from .._random import linear_weights
from ._linear_descent import REHEARSED_WAYS, descend, rehearsed_rate

# A trainer's network has learned all the base classes, so none of them can play a novel one.
_RATE_WITHOUT_REHEARSAL = 0.2


class LinearHead(Classifier):
    """A linear head, of which later sessions train a chosen part: M1 to M5 of the NoNPC paper.

    It starts from the trainer's head if that exports one, and otherwise trains its own on the base features. New rows
    start at random. The paper gives no settings for later sessions. Here, SGD with momentum 0.9 sees the session's
    images without augmentation. The head's learning rates are divided by the base features' mean squared norm, so that
    they suit any backbone. Batch-norm statistics change only with `update=backbone`.

    A rate that is too high loses the base classes, and one that is too low doesn't learn the novel ones. The right
    one depends on the features, so a head of its own finds it by rehearsing sessions on base images.
    """

    paper = "Oh and Yun, 2022 (NoNPC, arXiv:2206.10596), Table 1 and section 4"
    quick_options: ClassVar = {"base_steps": 30, "steps": 5}

    update: Literal["none", "current", "novel", "all", "backbone"] = option(
        "current",
        "What a later session trains: nothing (M1), its own classes' rows (M2), all novel rows (M3), all rows (M4), "
        "or all rows and the backbone (M5).",
    )
    steps: int = option(100, "The number of steps in each later session.", least=1)
    lr: float | None = option(
        None,
        "The head's learning rate in later sessions. By default it is rehearsed, or 0.2 on a trained head.",
        above=0,
    )
    backbone_lr: float = option(1e-3, "The backbone's learning rate when update=backbone.", above=0)
    base_steps: int = option(1000, "The number of steps in the base session, if there is no trained head.", least=1)
    base_lr: float = option(10.0, "The learning rate in the base session, if there is no trained head.", above=0)

    weights: Tensor = learned()
    base_classes: Tensor = learned()
    squared_norm: Tensor = learned()
    rehearsed_lr: Tensor = learned()
    network: dict[str, Tensor] = learned()

    @property
    def needs(self) -> tuple[str, ...]:
        return ("images",) if self.update == "backbone" else ()

    def _first_trained_row(self, session: Session) -> int:
        if self.update == "current":
            return session.known
        if self.update == "novel":
            return int(self.base_classes)
        return 0

    def _session_lr(self, session: Session) -> float:
        if self.rehearsed_lr is None:
            return self.lr or _RATE_WITHOUT_REHEARSAL
        # The loss is a mean, so each class's share of the gradient falls with the number of classes.
        return float(self.rehearsed_lr) * (session.classes - session.known) / REHEARSED_WAYS

    def _train(self, session: Session, inputs: Tensor, first_row: int, network: nn.Module | None = None) -> None:
        self.weights = descend(
            self.weights,
            inputs,
            session.labels,
            session.generator,
            first_row=first_row,
            steps=self.steps,
            lr=self._session_lr(session) / float(self.squared_norm),
            network=(network, self.backbone_lr) if network is not None else None,
        )

    def _train_with_backbone(self, session: Session, images: Images) -> None:
        network = images.network(self.network).requires_grad_().train()
        self._train(session, torch.cat(list(images.batches())), first_row=0, network=network)
        self.network = network.state_dict()

    def _train_own_head(self, session: Session) -> None:
        squared_norm = float(self.squared_norm)
        zeros = session.features.new_zeros(session.classes, session.features.shape[1])
        data = session.features, session.labels, session.generator
        self.weights = descend(zeros, *data, first_row=0, steps=self.base_steps, lr=self.base_lr / squared_norm)
        if self.lr is None and self.update != "none":
            schedule = {"base_steps": self.base_steps, "steps": self.steps}
            if rate := rehearsed_rate(session, squared_norm, base_lr=self.base_lr, **schedule):
                self.rehearsed_lr = self.squared_norm.new_tensor(rate)

    @hookimpl
    def after_base(self, session: Session) -> None:
        self.base_classes = session.labels.new_tensor(session.classes)
        self.squared_norm = session.features.square().sum(1).mean().clamp(min=SMALLEST_DIVISOR)
        shape = (session.classes, session.features.shape[1])
        trained_head = session.exports.get("head") if "head" in session.declared_exports else None
        if trained_head is not None and trained_head.shape == shape:
            self.weights = trained_head
        else:
            self._train_own_head(session)

    @hookimpl
    def on_session(self, session: Session) -> None:
        new_rows = linear_weights(session.generator, session.classes - session.known, self.weights.shape[1])
        self.weights = append(self.weights, new_rows)
        if self.update == "backbone":
            assert session.images
            self._train_with_backbone(session, session.images)
        elif self.update != "none":
            self._train(session, session.features, self._first_trained_row(session))

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        features = queries.features
        if queries.images and self.network:  # The backbone has changed, so the cached features are stale.
            network = queries.images.network(self.network)
            features = torch.cat([network(batch) for batch in queries.images.batches()])
        return features @ self.weights.T

    @hookimpl
    def class_weights(self) -> Tensor:
        return self.weights

    @hookimpl
    def remove_class(self, label: int) -> str | None:
        self.weights = without(self.weights, label)
        if label < self.base_classes:
            self.base_classes = self.base_classes - 1
        return "The other classes keep the weights that were trained together with the removed class."
