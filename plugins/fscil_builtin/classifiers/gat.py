from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from fscil_plugins import Queries, Session, hookimpl, learned, option
from fscil_plugins.training import ClassSampler

from .._attention import attention_logits, initial_weights
from .._maths import SMALLEST_DIVISOR
from .._mean_classifier import MeanClassifier
from .._random import permutation

_QUERIES_PER_CLASS = 5


class GraphAttention(MeanClassifier):
    """CEC's attention over the prototypes, meta-trained on pseudo-incremental episodes of base features.

    CEC makes pseudo-novel classes by rotating images, which can't be done to features. Instead, half of an episode's
    classes keep their full prototypes, and the others act as novel classes with prototypes of a few shots.

    There are three more departures from CEC. The optimiser is Adam. Features are divided by their overall root mean
    square. The output projection starts at zero, so that training starts from plain prototypes.
    """

    paper = "Zhang et al., 2021 (CEC); section 3.3 of the base-bias paper"
    caveat_for_base_classes = "The attention stays as the base session trained it."
    quick_options: ClassVar = {"episodes": 10}

    temperature: float = 0.5
    episodes: int = option(300, "The number of meta-training episodes, each of which is one step.", least=0)
    ways: int = option(30, "The number of classes per episode.", least=2)
    shots: int = option(5, "The number of images in a pseudo-novel prototype.", least=1)
    lr: float = option(3e-5, "Adam's learning rate.", above=0)

    attention: dict[str, Tensor] = learned()
    scale: Tensor = learned()

    def memory(self, classes: int, dimensions: int) -> int:
        entries = 4 * 4 * dimensions**2  # Four projections, each with its gradient and Adam's two moments.
        entries += 2 * classes**2 + 8 * classes * dimensions  # The prototypes attend to each other.
        return torch.float32.itemsize * entries

    def _meta_train(self, session: Session) -> dict[str, Tensor]:
        """Return the attention's trained weights."""
        generator = session.generator
        sampler = ClassSampler(session.labels)
        features = session.features / self.scale
        means = self.means / self.scale

        weights = initial_weights(features.shape[1], generator)
        weights["output"].zero_()
        for weight in weights.values():
            weight.requires_grad_()
        optimiser = torch.optim.Adam(weights.values(), self.lr, fused=True)

        for _ in range(self.episodes):
            classes = permutation(generator, session.classes)[: self.ways]
            rows = sampler.distinct_rows(classes, self.shots + _QUERIES_PER_CLASS, generator)
            optimiser.zero_grad()
            self._episode_loss(weights, means[classes], features[rows]).backward()
            optimiser.step()
        return {name: weight.detach() for name, weight in weights.items()}

    def _episode_loss(self, weights: dict[str, Tensor], means: Tensor, features: Tensor) -> Tensor:
        """Return one episode's loss. `features` is `[ways, images, D]`, with each class's shots before its queries."""
        ways = len(means)
        first_novel = ways // 2
        few_shot_means = features[first_novel:, : self.shots].mean(1)
        prototypes = torch.cat([means[:first_novel], few_shot_means])

        queries = features[:, self.shots :].flatten(0, 1)
        targets = torch.arange(ways, device=features.device).repeat_interleave(_QUERIES_PER_CLASS)
        return F.cross_entropy(attention_logits(weights, prototypes, queries), targets)

    @hookimpl
    def after_base(self, session: Session) -> None:
        super().after_base(session)
        root_mean_square = session.features.square().mean().sqrt()
        self.scale = root_mean_square.clamp(min=SMALLEST_DIVISOR)
        self.attention = self._meta_train(session)

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        return attention_logits(self.attention, self.means / self.scale, queries.features / self.scale)
