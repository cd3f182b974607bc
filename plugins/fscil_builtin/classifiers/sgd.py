from typing import ClassVar, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fscil_plugins import Classifier, Images, Queries, Session, hookimpl, learned, option

from .._maths import SMALLEST_DIVISOR, append, without
from .._random import integers, linear_weights

_BATCH_SIZE = 256
_MOMENTUM = 0.9


def _draw_batch(inputs: Tensor, labels: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Return a random batch of the inputs with their labels, or all of them if they fit into one batch."""
    if len(inputs) <= _BATCH_SIZE:
        return inputs, labels
    rows = integers(generator, len(inputs), _BATCH_SIZE)
    return inputs[rows], labels[rows]


class LinearHead(Classifier):
    """A linear head, of which later sessions train a chosen part: M1 to M5 of the NoNPC paper.

    It starts from the trainer's head if that exports one, and otherwise trains its own on the base features. New rows
    start at random. The paper gives no settings for later sessions. Here, SGD with momentum 0.9 sees the session's
    images without augmentation. The head's learning rates are divided by the base features' mean squared norm, so that
    they suit any backbone. Batch-norm statistics change only with `update=backbone`.
    """

    paper = "Oh and Yun, 2022 (NoNPC, arXiv:2206.10596), Table 1 and section 4"
    quick_options: ClassVar = {"base_steps": 30, "steps": 5}

    update: Literal["none", "current", "novel", "all", "backbone"] = option(
        "current",
        "What a later session trains: nothing (M1), its own classes' rows (M2), all novel rows (M3), all rows (M4), "
        "or all rows and the backbone (M5).",
    )
    steps: int = option(100, "The number of steps in each later session.", least=1)
    lr: float = option(0.2, "The head's learning rate in later sessions.", above=0)
    backbone_lr: float = option(1e-3, "The backbone's learning rate when update=backbone.", above=0)
    base_steps: int = option(1000, "The number of steps in the base session, if there is no trained head.", least=1)
    base_lr: float = option(10.0, "The learning rate in the base session, if there is no trained head.", above=0)

    weights: Tensor = learned()
    base_classes: Tensor = learned()
    squared_norm: Tensor = learned()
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

    def _train(
        self,
        session: Session,
        inputs: Tensor,
        *,
        first_row: int,
        steps: int,
        lr: float,
        network: nn.Module | None = None,
    ) -> None:
        """Train the rows from `first_row` on. The inputs are features, or images if there is a network to train too."""
        fixed_rows = self.weights[:first_row]
        trained_rows = self.weights[first_row:].clone().requires_grad_()
        optimiser = torch.optim.SGD([trained_rows], lr / float(self.squared_norm), momentum=_MOMENTUM)
        if network is not None:
            optimiser.add_param_group({"params": network.parameters(), "lr": self.backbone_lr})

        for _ in range(steps):
            batch, labels = _draw_batch(inputs, session.labels, session.generator)
            features = batch if network is None else network(batch)
            logits = features @ torch.cat([fixed_rows, trained_rows]).T
            optimiser.zero_grad()
            F.cross_entropy(logits, labels).backward()
            optimiser.step()
        self.weights = torch.cat([fixed_rows, trained_rows.detach()])

    def _train_with_backbone(self, session: Session, images: Images) -> None:
        network = images.network(self.network).requires_grad_().train()
        pixels = torch.cat(list(images.batches()))
        self._train(session, pixels, first_row=0, steps=self.steps, lr=self.lr, network=network)
        self.network = network.state_dict()

    @hookimpl
    def after_base(self, session: Session) -> None:
        self.base_classes = session.labels.new_tensor(session.classes)
        self.squared_norm = session.features.square().sum(1).mean().clamp(min=SMALLEST_DIVISOR)
        shape = (session.classes, session.features.shape[1])
        trained_head = session.exports.get("head") if "head" in session.declared_exports else None
        if trained_head is not None and trained_head.shape == shape:
            self.weights = trained_head
        else:
            self.weights = session.features.new_zeros(shape)
            self._train(session, session.features, first_row=0, steps=self.base_steps, lr=self.base_lr)

    @hookimpl
    def on_session(self, session: Session) -> None:
        new_rows = linear_weights(session.generator, session.classes - session.known, self.weights.shape[1])
        self.weights = append(self.weights, new_rows)
        if self.update == "backbone":
            assert session.images
            self._train_with_backbone(session, session.images)
        elif self.update != "none":
            first_row = self._first_trained_row(session)
            self._train(session, session.features, first_row=first_row, steps=self.steps, lr=self.lr)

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
