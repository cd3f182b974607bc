from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fscil_plugins import Method, Queries, Training, hookimpl, learned, option

from .._attention import attention_logits, initial_weights
from .._random import ClassSampler, integers, permutation
from ..classifiers._means import MeanClassifier
from ._loop import Batch, Stage
from .cosine import Cosine


def with_rotated_classes(images: Tensor, quarter_turns: Tensor) -> Tensor:
    """`[2 * ways, each, 3, H, W]`: the classes, then a copy of each with all its images turned by its own angle."""
    turned = torch.stack([images.rot90(turns, (3, 4)) for turns in (1, 2, 3)])
    return torch.cat([images, turned[quarter_turns - 1, torch.arange(len(images), device=images.device)]])


def episode_loss(attention: dict[str, Tensor], features: Tensor) -> Tensor:
    """Of features `[classes, each, D]`, a class's first is its prototype and the others are its queries."""
    classes, each, _ = features.shape
    targets = torch.arange(classes, device=features.device).repeat_interleave(each - 1)
    with torch.autocast(features.device.type, enabled=False):  # The attention's expanded norms cancel in bfloat16.
        features = features.float()
        return F.cross_entropy(attention_logits(attention, features[:, 0], features[:, 1:].flatten(0, 1)), targets)


class Cec(Cosine, Method, MeanClassifier):
    """Cosine training, then pseudo-incremental training of the encoder and of an attention over the prototypes.

    As in the released code, the second stage keeps batch norm frozen and has no dropout. Departures: both stages keep
    their last epoch, not the best on test data; and augmentation goes on after the second stage's first epoch.
    """

    paper = "Zhang et al., 2021 (CEC)"
    quick_options: ClassVar = {"epochs": 1, "episodes": 2, "queries": 2}
    exports = ()  # The second stage moves the features away from the first stage's head.

    meta_epochs: int | None = option(None, "Epochs of the second stage. Default: as many as of the first.", least=1)
    episodes: int = option(50, "Episodes in each of them.", least=1)
    ways: int = option(15, "Real classes in an episode, each with a rotated copy.", least=1)
    queries: int = option(15, "Queries of each class.", least=1)
    encoder_lr: float = option(2e-3, "The encoder's learning rate in the second stage.", above=0)
    attention_lr: float = option(2e-4, "The attention's learning rate. Both halve after each fifth.", above=0)

    attention: dict[str, Tensor] = learned()

    @hookimpl
    def train_base(self, training: Training) -> None:
        canvases = self.train_cosine(training)
        generator, sampler = training.generator, ClassSampler(training.labels)
        ways, each = min(self.ways, training.classes), 1 + self.queries
        attention = nn.ParameterDict(initial_weights(training.dimensions, generator))

        def episode() -> Tensor:
            return sampler.distinct_rows(permutation(generator, training.classes)[:ways], each, generator).flatten()

        def loss(batch: Batch) -> Tensor:
            images = self.view(training, batch.canvases).unflatten(0, (ways, each))
            images = with_rotated_classes(images, 1 + integers(generator, 3, ways)).flatten(0, 1)
            features = training.network(images.contiguous(memory_format=torch.channels_last))
            return episode_loss(dict(attention), features.unflatten(0, (2 * ways, each)))

        stage = Stage(
            name="pseudo-incremental",
            modules=nn.ModuleList([training.network, attention]),
            groups=[
                {"params": list(training.network.parameters()), "lr": self.encoder_lr},
                {"params": list(attention.parameters()), "lr": self.attention_lr},
            ],
            epochs=self.meta_epochs or self.epochs,
            factor=lambda done: 0.5 ** int(5 * done + 1e-9),
            batches=lambda: [episode() for _ in range(self.episodes)],
            loss=loss,
            batch_norm=False,
        )
        self.run_stage(training, canvases, stage)
        self.attention = {name: weight.detach() for name, weight in attention.items()}

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        return attention_logits(self.attention, self.means, queries.features)
