"""How familiar an image looks to a model. Rejection is a threshold on that.

No one signal is best on all features, so familiarity is a weighted sum of three, each about the chosen class:

- the cosine between the image and the centroid of the class's nearest look;
- the level of the class's logit, as a mean over the classifiers;
- the lead of that logit over those of its rivals.

Probabilities aren't among them, since these fall as classes are added.
"""

import itertools
from collections.abc import Sequence

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor

from ..._data.looks import find_looks
from ..._engine.engine import Engine, aggregate
from ..._engine.features import Features
from ..table import Table

COSINE_ALONE = (1.0, 0.0, 0.0)

_FEW_SHOTS = 10
_LEAST_SIGNAL = 0.1  # The mean cosine within a look counts as at least this.

# The rivals are the best tenth of the classes. A fixed number of them would come ever closer as a model grows.
_CLASSES_PER_RIVAL = 10

# The candidates give each signal so many quarters of the weight. The first is the cosine alone, which wins ties.
_QUARTERS = [shares for shares in itertools.product(range(4, -1, -1), repeat=3) if sum(shares) == 4]
_RATES_COMPARED = (0.02, 0.04, 0.06, 0.08, 0.1)
_LEAST_SPREAD = 1e-6


@attrs.frozen(eq=False)
class Centroids:
    """Where a model's classes lie. The names of the fields are part of the model format.

    Attributes:
        vectors: `[looks, D]`, the mean of each look's unit features.
        labels: `[looks]`, the class of each.
        gains: `[looks]`, what a cosine with each is multiplied by. The noise in a mean of few photos lowers it.
        is_few_shot: `[C]`, 1 for a class that has a look of few photos.
    """

    vectors: Tensor
    labels: Tensor
    gains: Tensor
    is_few_shot: Tensor

    @classmethod
    def of(cls, unit_vectors: Tensor, labels: Sequence[int]) -> "Centroids":
        looks = find_looks(unit_vectors, torch.tensor(labels, device="cpu"))
        vectors, sizes = looks.look_means(unit_vectors), looks.look_of_scene.bincount()
        is_few_shot = torch.zeros(max(labels) + 1, dtype=torch.long, device=unit_vectors.device)
        is_few_shot[looks.class_of_look[sizes <= _FEW_SHOTS]] = 1
        scenes = looks.scene_means(unit_vectors)
        noise = (scenes - vectors[looks.look_of_scene]).square().sum() / max(1, len(scenes) - len(vectors))
        signal = (scenes.square().sum(1).mean() - noise).clamp(min=_LEAST_SIGNAL)
        return cls(vectors, looks.class_of_look, (1 + noise / signal / sizes).sqrt(), is_few_shot)

    @classmethod
    def of_classes(cls, means: Tensor, table: Table) -> "Centroids":
        """Model formats 1 and 2 have one centroid for each class, and only an added class counts as few-shot."""
        classes = zip(table.class_steps, table.counts, strict=True)
        is_few_shot = [int(step > 0 and count <= _FEW_SHOTS) for step, count in classes]
        labels = torch.arange(len(means), device=means.device)
        return cls(means, labels, torch.ones_like(means[:, 0]), torch.tensor(is_few_shot, device=means.device))

    def to(self, device: torch.device | str) -> "Centroids":
        return Centroids(*(tensor.to(device) for tensor in attrs.astuple(self, recurse=False)))


@attrs.frozen(eq=False)
class Scored:
    """What a model makes of some images.

    Attributes:
        scores: the aggregator's scores `[N, C]`. The chosen class is the first with the highest score.
        signals: the cosine, the level and the lead `[N, 3]`.
    """

    scores: Tensor
    signals: Tensor

    def familiarity(self, weights: Tensor) -> Tensor:
        return (self.signals * weights.to(self.signals.device)).sum(1)


def unit_features(engine: Engine, features: Features) -> Tensor:
    """Return the joined features `[N, D]`, scaled to length 1."""
    return F.normalize(engine.joined(features), dim=1)


def score(engine: Engine, features: Features, centroids: Centroids) -> Scored:
    logits = engine.logits(features)
    scores = aggregate(engine.composition, logits)
    # Each signal is a column `[N, 1]`, since OpenCV mixes up the rows of a graph's tensors of one dimension.
    chosen = scores.argmax(1, keepdim=True)
    cosines = unit_features(engine, features) @ F.normalize(centroids.vectors, dim=1).T * centroids.gains
    cosine = cosines.masked_fill(centroids.labels[None] != chosen, -1).amax(1, keepdim=True)

    tempered = [values / member.plugin.temperature for member, values in zip(engine.classifiers, logits, strict=True)]
    mean_logits = torch.stack(tempered, 1).mean(1)
    level = mean_logits.gather(1, chosen)
    rivals = max(1, round(engine.classes / _CLASSES_PER_RIVAL))
    rival_level = mean_logits.topk(rivals + 1).values[:, 1:].mean(1, keepdim=True)
    return Scored(scores, torch.cat([cosine, level, level - rival_level], dim=1))


def choose_weights(known: Tensor, unseen: Tensor) -> Tensor:
    """Return the weights `[3]` that reject the most unseen images at low rates of false rejections.

    The arguments are the signals of held-out images, of known classes and of classes that weren't learned.
    """
    spreads = known.std(0).clamp(min=_LEAST_SPREAD)
    candidates = known.new_tensor(_QUARTERS) / 4 * spreads[0] / spreads

    def share_caught(weights: Tensor) -> float:
        thresholds = (known @ weights).quantile(known.new_tensor(_RATES_COMPARED))
        return float(((unseen @ weights)[:, None] < thresholds).float().mean())

    return max(candidates, key=share_caught).clone()
