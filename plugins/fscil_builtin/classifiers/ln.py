from collections.abc import Callable
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from fscil_plugins import Classifier, Queries, Session, hookimpl, learned, option

from .._maths import append, unit, without
from .._random import ClassSampler, integers, linear_weights, normal

_BATCH = 256
_LEAST_EPOCHS = 10


class LightweightNetwork(Classifier):
    """Two linear layers on unit features, which replay old classes from Gaussians.

    This is FeSSSS's network, with no activation between the layers and a variance for each class and dimension.
    Departures: features aren't augmented; Adam takes a few hundred steps instead of SGD 500 epochs; batches draw
    classes evenly instead of weighting the loss; replay is drawn afresh for each batch; and new rows start at zero.
    """

    paper = "Ahmad et al., 2022 (FeSSSS); section 3.3 of the base-bias paper"
    quick_options: ClassVar = {"steps": 30, "session_steps": 20}

    temperature: float = 0.5
    hidden: int | None = option(None, "The hidden width. Default: half the features', and at least 32.", least=1)
    steps: int = option(500, "Steps in the base session, or ten epochs if that is more.", least=1)
    lr: float = option(3e-3, "Adam's learning rate in the base session.", above=0)
    session_steps: int = option(200, "Steps in each later session.", least=1)
    session_lr: float = option(1e-3, "Adam's learning rate in later sessions.", above=0)

    layers: dict[str, Tensor] = learned()
    means: Tensor = learned()
    deviations: Tensor = learned()

    def _logits(self, inputs: Tensor) -> Tensor:
        hidden = F.linear(inputs, self.layers["hidden"], self.layers["hidden_bias"])
        return F.linear(hidden, self.layers["output"], self.layers["output_bias"])

    def _train(self, session: Session, steps: int, lr: float, inputs_of: Callable[[Tensor], Tensor]) -> None:
        optimiser = torch.optim.Adam([layer.requires_grad_() for layer in self.layers.values()], lr, fused=True)
        for _ in range(steps):
            labels = integers(session.generator, session.classes, _BATCH)
            optimiser.zero_grad()
            F.cross_entropy(self._logits(inputs_of(labels)), labels).backward()
            optimiser.step()
        self.layers = {name: layer.detach() for name, layer in self.layers.items()}

    def _remember(self, session: Session, inputs: Tensor) -> None:
        self.means = append(self.means, session.class_means(inputs))
        deviations = torch.stack([rows.std(0, correction=0) for rows in session.by_class(inputs)])
        self.deviations = append(self.deviations, deviations)

    @hookimpl
    def after_base(self, session: Session) -> None:
        inputs, generator, sampler = unit(session.features), session.generator, ClassSampler(session.labels)
        hidden = self.hidden or max(32, inputs.shape[1] // 2)
        self.layers = {
            "hidden": linear_weights(generator, hidden, inputs.shape[1]),
            "hidden_bias": inputs.new_zeros(hidden),
            "output": linear_weights(generator, session.classes, hidden),
            "output_bias": inputs.new_zeros(session.classes),
        }
        steps = max(self.steps, _LEAST_EPOCHS * len(inputs) // _BATCH)
        self._train(session, steps, self.lr, lambda labels: inputs[sampler.rows(labels, generator)])
        self._remember(session, inputs)

    @hookimpl
    def on_session(self, session: Session) -> None:
        inputs, generator, sampler = unit(session.features), session.generator, ClassSampler(session.labels)
        self._remember(session, inputs)
        for name in ("output", "output_bias"):
            layer = self.layers[name]
            self.layers[name] = append(layer, layer.new_zeros(session.classes - session.known, *layer.shape[1:]))

        def shots_or_replay(labels: Tensor) -> Tensor:
            shots = inputs[sampler.rows(labels.clamp(min=session.known), generator)]
            replayed = self.means[labels] + self.deviations[labels] * normal(generator, *shots.shape)
            return torch.where(labels[:, None] < session.known, replayed, shots)

        self._train(session, self.session_steps, self.session_lr, shots_or_replay)

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        return self._logits(unit(queries.features))

    @hookimpl
    def class_weights(self) -> Tensor:
        return self.layers["output"]

    @hookimpl
    def remove_class(self, label: int) -> str | None:
        self.means, self.deviations = without(self.means, label), without(self.deviations, label)
        self.layers |= {name: without(self.layers[name], label) for name in ("output", "output_bias")}
        return "The other classes' weights stay as they were trained beside it."
