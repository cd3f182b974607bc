from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from fscil_plugins import Queries, Session, hookimpl, learned, option

from .._attention import attention_logits, initial_weights
from .._random import ClassSampler, permutation
from ._means import MeanClassifier

_QUERIES = 5
_STALE = "The attention stays as the base session trained it."


class GraphAttention(MeanClassifier):
    """CEC's attention over the prototypes, meta-trained on pseudo-incremental episodes of base features.

    Features can't be rotated as CEC's images are. In an episode, half of the classes keep their full prototypes and
    the others play novel classes, with prototypes of a few shots. Further departures: Adam; features are divided by
    their overall root mean square; and the output projection starts at zero, so that training starts from plain
    prototypes.
    """

    paper = "Zhang et al., 2021 (CEC); section 3.3 of the base-bias paper"
    quick_options: ClassVar = {"episodes": 10}

    temperature: float = 0.5
    episodes: int = option(300, "Meta-training steps.", least=0)
    ways: int = option(30, "Classes in an episode.", least=2)
    shots: int = option(5, "Images in a pseudo-novel prototype.", least=1)
    lr: float = option(1e-5, "Adam's learning rate.", above=0)

    attention: dict[str, Tensor] = learned()
    scale: Tensor = learned()

    @hookimpl
    def after_base(self, session: Session) -> None:
        super().after_base(session)
        generator, sampler = session.generator, ClassSampler(session.labels)
        self.scale = session.features.square().mean().sqrt().clamp(min=1e-12)
        features, means = session.features / self.scale, self.means / self.scale
        weights = initial_weights(features.shape[1], generator)
        weights["output"].zero_()
        optimiser = torch.optim.Adam([weight.requires_grad_() for weight in weights.values()], self.lr, fused=True)
        ways = min(self.ways, session.classes)
        targets = torch.arange(ways, device=session.device).repeat_interleave(_QUERIES)
        for _ in range(self.episodes):
            classes = permutation(generator, session.classes)[:ways]
            drawn = features[sampler.distinct_rows(classes, self.shots + _QUERIES, generator)]
            prototypes = torch.cat([means[classes[: ways // 2]], drawn[ways // 2 :, : self.shots].mean(1)])
            optimiser.zero_grad()
            F.cross_entropy(
                attention_logits(weights, prototypes, drawn[:, self.shots :].flatten(0, 1)), targets
            ).backward()
            optimiser.step()
        self.attention = {name: weight.detach() for name, weight in weights.items()}

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        return attention_logits(self.attention, self.means / self.scale, queries.features / self.scale)

    @hookimpl
    def add_shots(self, label: int, features: Tensor) -> str | None:
        super().add_shots(label, features)
        return _STALE if label < self.base_classes else None

    @hookimpl
    def remove_class(self, label: int) -> str | None:
        caveat = _STALE if label < self.base_classes else None
        super().remove_class(label)
        return caveat
