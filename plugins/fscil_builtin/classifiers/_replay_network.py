"""FeSSSS's network, on which `ln` and `fessss` stand."""

from collections.abc import Callable, Iterable

import torch
import torch.nn.functional as F
from torch import Generator, Tensor
from torch.optim import Optimizer

from fscil_plugins import Classifier, Queries, Session, hookimpl, learned, option
from fscil_plugins.training import ClassSampler

from .._maths import append, unit, without
from .._random import integers, linear_weights, normal

BATCH_SIZE = 256
_MIN_HIDDEN_WIDTH = 32


class ReplayNetwork(Classifier):
    """Two linear layers on unit features, with a Gaussian for each class. A subclass says how they are trained."""

    hidden: int | None = option(
        None, "The hidden layer's width. The default is half the features' width, but at least 32.", least=1
    )

    layers: dict[str, Tensor] = learned()
    means: Tensor = learned()
    deviations: Tensor = learned()

    def new_optimiser(self, parameters: Iterable[Tensor], lr: float) -> Optimizer:
        raise NotImplementedError

    def replayed(self, labels: Tensor, generator: Generator) -> Tensor:
        """Return a vector for each label, which stands for an image of that class."""
        return self.means[labels] + self.deviations[labels] * normal(generator, len(labels), self.means.shape[1])

    def learn_base(self, session: Session, steps: int, lr: float) -> None:
        inputs = unit(session.features)
        sampler = ClassSampler(session.labels)
        self.layers = self._initial_layers(session)
        self._fit_gaussians(session, inputs)
        self._train(session, steps, lr, lambda labels: inputs[sampler.rows(labels, session.generator)])

    def learn_session(self, session: Session, steps: int, lr: float, noise: Tensor | None = None) -> None:
        """Train on the shots and on replayed old classes. `noise` has the deviations `[D]` that spread the shots."""
        inputs = unit(session.features)
        sampler = ClassSampler(session.labels)

        def draw_shots_or_replay(labels: Tensor) -> Tensor:
            # Both kinds are drawn for every label, because selecting rows by a mask would wait for the device.
            shots = inputs[sampler.rows(labels.clamp(min=session.known), session.generator)]
            if noise is not None:
                shots += noise * normal(session.generator, *shots.shape)
            is_old_class = labels[:, None] < session.known
            return torch.where(is_old_class, self.replayed(labels, session.generator), shots)

        self._add_outputs(session.classes - session.known)
        self._fit_gaussians(session, inputs)
        if noise is not None:
            self.deviations[session.known :] = self.deviations[session.known :].hypot(noise)
        self._train(session, steps, lr, draw_shots_or_replay)

    def memory(self, classes: int, dimensions: int) -> int:
        weights = (dimensions + classes) * self._width(dimensions)
        # Each weight has a gradient and up to two moments, and each class a mean and deviations.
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
        optimiser = self.new_optimiser(self.layers.values(), lr)
        for _ in range(steps):
            labels = integers(session.generator, session.classes, BATCH_SIZE)
            optimiser.zero_grad()
            F.cross_entropy(self._logits(draw_inputs(labels)), labels).backward()
            optimiser.step()
        self.layers = {name: layer.detach() for name, layer in self.layers.items()}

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
