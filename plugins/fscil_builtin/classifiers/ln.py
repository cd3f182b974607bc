from collections.abc import Callable
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from fscil_plugins import Classifier, Queries, Session, hookimpl, learned, option
from fscil_plugins.training import ClassSampler

from .._maths import append, unit, without
from .._random import integers, linear_weights, normal

_BATCH_SIZE = 256
_MIN_BASE_EPOCHS = 10
_MIN_HIDDEN_WIDTH = 32


class LightweightNetwork(Classifier):
    """Two linear layers on unit features, which replay old classes from Gaussians.

    This is FeSSSS's network, with no activation between the layers and with a variance per class and dimension.

    It departs from FeSSSS in five ways. Features aren't augmented. Adam takes a few hundred steps, instead of SGD
    taking 500 epochs. Batches draw all classes equally often, instead of the loss being weighted. Replayed features are
    drawn afresh for each batch. New output rows start at zero.
    """

    paper = "Ahmad et al., 2022 (FeSSSS); section 3.3 of the base-bias paper"
    quick_options: ClassVar = {"steps": 30, "session_steps": 20}

    temperature: float = 2.0
    hidden: int | None = option(
        None, "The hidden layer's width. The default is half the features' width, but at least 32.", least=1
    )
    steps: int = option(500, "The number of steps in the base session, which lasts at least ten epochs.", least=1)
    lr: float = option(0.03, "Adam's learning rate in the base session.", above=0)
    session_steps: int = option(200, "The number of steps in each later session.", least=1)
    session_lr: float = option(3e-3, "Adam's learning rate in later sessions.", above=0)

    layers: dict[str, Tensor] = learned()
    means: Tensor = learned()
    deviations: Tensor = learned()

    def memory(self, classes: int, dimensions: int) -> int:
        weights = (dimensions + classes) * self._width(dimensions)
        # Each weight has a gradient and Adam's two moments, and each class a mean and deviations.
        return torch.float32.itemsize * (4 * weights + 2 * classes * dimensions)

    def _width(self, dimensions: int) -> int:
        return self.hidden or max(_MIN_HIDDEN_WIDTH, dimensions // 2)

    def _logits(self, inputs: Tensor) -> Tensor:
        hidden = F.linear(inputs, self.layers["hidden"], self.layers["hidden_bias"])
        return F.linear(hidden, self.layers["output"], self.layers["output_bias"])

    def _initial_layers(self, session: Session) -> dict[str, Tensor]:
        dimensions = session.features.shape[1]
        width = self._width(dimensions)
        return {
            "hidden": linear_weights(session.generator, width, dimensions),
            "hidden_bias": session.features.new_zeros(width),
            "output": linear_weights(session.generator, session.classes, width),
            "output_bias": session.features.new_zeros(session.classes),
        }

    def _add_outputs(self, count: int) -> None:
        weights = self.layers["output"]
        biases = self.layers["output_bias"]
        self.layers["output"] = append(weights, weights.new_zeros(count, weights.shape[1]))
        self.layers["output_bias"] = append(biases, biases.new_zeros(count))

    def _fit_gaussians(self, session: Session, inputs: Tensor) -> None:
        """Keep each new class's mean and standard deviations, from which later sessions replay it."""
        deviations = torch.stack([rows.std(0, correction=0) for rows in session.by_class(inputs)])
        self.means = append(self.means, session.class_means(inputs))
        self.deviations = append(self.deviations, deviations)

    def _train(self, session: Session, steps: int, lr: float, draw_inputs: Callable[[Tensor], Tensor]) -> None:
        """Train both layers on labels that are drawn uniformly. `draw_inputs` returns one input per label."""
        for layer in self.layers.values():
            layer.requires_grad_()
        optimiser = torch.optim.Adam(self.layers.values(), lr, fused=True)
        for _ in range(steps):
            labels = integers(session.generator, session.classes, _BATCH_SIZE)
            optimiser.zero_grad()
            F.cross_entropy(self._logits(draw_inputs(labels)), labels).backward()
            optimiser.step()
        self.layers = {name: layer.detach() for name, layer in self.layers.items()}

    @hookimpl
    def after_base(self, session: Session) -> None:
        inputs = unit(session.features)
        sampler = ClassSampler(session.labels)

        def draw_real_inputs(labels: Tensor) -> Tensor:
            return inputs[sampler.rows(labels, session.generator)]

        self.layers = self._initial_layers(session)
        self._fit_gaussians(session, inputs)
        steps = max(self.steps, _MIN_BASE_EPOCHS * len(inputs) // _BATCH_SIZE)
        self._train(session, steps, self.lr, draw_real_inputs)

    @hookimpl
    def on_session(self, session: Session) -> None:
        inputs = unit(session.features)
        sampler = ClassSampler(session.labels)

        def draw_shots_or_replay(labels: Tensor) -> Tensor:
            # Both kinds are drawn for every label, because selecting rows by a mask would wait for the device.
            shots = inputs[sampler.rows(labels.clamp(min=session.known), session.generator)]
            replayed = self.means[labels] + self.deviations[labels] * normal(session.generator, *shots.shape)
            is_old_class = labels[:, None] < session.known
            return torch.where(is_old_class, replayed, shots)

        self._add_outputs(session.classes - session.known)
        self._fit_gaussians(session, inputs)
        self._train(session, self.session_steps, self.session_lr, draw_shots_or_replay)

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        return self._logits(unit(queries.features))

    @hookimpl
    def class_weights(self) -> Tensor:
        return self.layers["output"]

    @hookimpl
    def remove_class(self, label: int) -> str | None:
        self.means = without(self.means, label)
        self.deviations = without(self.deviations, label)
        self.layers["output"] = without(self.layers["output"], label)
        self.layers["output_bias"] = without(self.layers["output_bias"], label)
        return "The other classes keep the weights that were trained together with the removed class."
