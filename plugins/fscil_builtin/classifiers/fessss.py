from typing import ClassVar, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from fscil_plugins import Classifier, Queries, Session, hookimpl, learned, option
from fscil_plugins.training import ClassSampler

from .._maths import append, unit
from .._random import integers, linear_weights, normal

_BATCH_SIZE = 256
_MOMENTUM = 0.9


def _logits(layers: dict[str, Tensor], features: Tensor) -> Tensor:
    hidden = F.linear(features, layers["hidden"], layers["hidden_bias"])
    return F.linear(hidden, layers["output"], layers["output_bias"])


class Fessss(Classifier):
    """Two linear layers on joined features. Later sessions train them beside vectors that stand for the old classes.

    It stores each class's mean and variances, and no image's features.

    It departs from the released code in four ways. It has one view of each image, and not 60 crops, so noise with the
    base classes' variances spreads the shots. It draws classes evenly, instead of weighting their losses, and so has
    steps and rates of its own, which were chosen on validation. The joined features have unit length. The scalar
    variance is the mean of the diagonal, and not that of all entries together.
    """

    paper = "Ahmad et al., 2022 (FeSSSS)"
    quick_options: ClassVar = {"base_steps": 30, "steps": 5}

    replay: Literal["means", "scalar", "diagonal"] = option(
        "diagonal",
        "What stands for an old class: its mean, or draws from a Gaussian with one variance, or one for each feature.",
    )
    spread: float = option(
        4.0, "The variance of the noise that stands for a shot's crops, as a multiple of a base class's.", least=0
    )
    base_steps: int = option(3000, "The number of steps in the base session.", least=1)
    base_lr: float = option(0.1, "The learning rate in the base session.", above=0)
    steps: int = option(500, "The number of steps in each later session.", least=1)
    lr: float = option(0.3, "The learning rate in later sessions.", above=0)

    layers: dict[str, Tensor] = learned()
    means: Tensor = learned()
    variances: Tensor = learned()
    noise_variances: Tensor = learned()

    def memory(self, classes: int, dimensions: int) -> int:
        # Training holds each weight with its gradient and its momentum.
        return super().memory(classes, dimensions) + 3 * torch.float32.itemsize * dimensions**2 // 2

    def _add_classes(self, session: Session) -> None:
        features, new_classes = unit(session.features), session.classes - session.known
        weights = linear_weights(session.generator, new_classes, len(self.layers["hidden"]))
        self.layers["output"] = append(self.layers.get("output"), weights)
        self.layers["output_bias"] = append(self.layers.get("output_bias"), weights.new_zeros(new_classes))
        variances = torch.stack([rows.var(0, correction=0) for rows in session.by_class(features)])
        if session.known:
            variances += self.noise_variances
        else:
            self.noise_variances = self.spread * variances.mean(0)
        self.means = append(self.means, session.class_means(features))
        self.variances = append(self.variances, variances)

    def _replayed(self, labels: Tensor, generator: torch.Generator) -> Tensor:
        if self.replay == "means":
            return self.means[labels]
        variances = self.variances.mean(1, keepdim=True) if self.replay == "scalar" else self.variances
        return self.means[labels] + variances[labels].sqrt() * normal(generator, len(labels), self.means.shape[1])

    def _train(self, session: Session, steps: int, lr: float) -> None:
        """Each step draws its classes evenly. A new class gives one of its images, and an old one a replayed vector."""
        features, sampler, generator = unit(session.features), ClassSampler(session.labels), session.generator
        layers = {name: tensor.clone().requires_grad_() for name, tensor in self.layers.items()}
        optimiser = torch.optim.SGD(layers.values(), lr, _MOMENTUM)
        for _ in range(steps):
            labels = integers(generator, session.classes, _BATCH_SIZE)
            inputs = features[sampler.rows(labels.clamp(min=session.known), generator)]
            if session.known:
                inputs += self.noise_variances.sqrt() * normal(generator, *inputs.shape)
                inputs = torch.where(labels[:, None] < session.known, self._replayed(labels, generator), inputs)
            optimiser.zero_grad()
            F.cross_entropy(_logits(layers, inputs), labels).backward()
            optimiser.step()
        self.layers = {name: tensor.detach() for name, tensor in layers.items()}

    @hookimpl
    def after_base(self, session: Session) -> None:
        dimensions = session.features.shape[1]
        hidden = linear_weights(session.generator, max(1, dimensions // 2), dimensions)
        self.layers = {"hidden": hidden, "hidden_bias": hidden.new_zeros(len(hidden))}
        self._add_classes(session)
        self._train(session, self.base_steps, self.base_lr)

    @hookimpl
    def on_session(self, session: Session) -> None:
        self._add_classes(session)
        self._train(session, self.steps, self.lr)

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        return _logits(self.layers, unit(queries.features))

    @hookimpl
    def class_weights(self) -> Tensor:
        return self.layers["output"] @ self.layers["hidden"]
