from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fscil_plugins import Canvases, Method, Queries, Training, hookimpl, learned, option

from .._attention import attention_logits, initial_weights
from .._mean_classifier import MeanClassifier
from .._random import ClassSampler, integers, permutation
from ..trainers._loop import TrainingBatch, TrainingStage, run_stage
from ..trainers._loop_trainer import MILESTONE_TOLERANCE
from ..trainers.cosine import Cosine

_QUARTER_TURNS = (1, 2, 3)

# The second stage has five equally long periods, and halves its learning rates after each.
_RATE_PERIODS = 5
_RATE_DECAY = 0.5


def with_rotated_classes(images: Tensor, quarter_turns: Tensor) -> Tensor:
    """Append a rotated copy of each class to the images `[ways, images, 3, H, W]`.

    All images of a class are rotated alike, by that class's entry of `quarter_turns`, which is 1, 2 or 3.
    """
    rotations = torch.stack([images.rot90(turns, (3, 4)) for turns in _QUARTER_TURNS])
    classes = torch.arange(len(images), device=images.device)
    return torch.cat([images, rotations[quarter_turns - 1, classes]])


def episode_loss(attention: dict[str, Tensor], features: Tensor) -> Tensor:
    """Return the loss on features `[classes, images, D]`, taking each class's first image as its prototype."""
    classes, images_per_class, _ = features.shape
    targets = torch.arange(classes, device=features.device).repeat_interleave(images_per_class - 1)
    # The attention expands norms into terms that nearly cancel, for which bfloat16 is too coarse.
    with torch.autocast(features.device.type, enabled=False):
        features = features.float()
        prototypes = features[:, 0]
        queries = features[:, 1:].flatten(0, 1)
        return F.cross_entropy(attention_logits(attention, prototypes, queries), targets)


def _second_stage_rate_factor(fraction_done: float) -> float:
    finished_periods = int(_RATE_PERIODS * fraction_done + MILESTONE_TOLERANCE)
    return _RATE_DECAY**finished_periods


class Cec(Cosine, Method, MeanClassifier):
    """Cosine training, then pseudo-incremental training of the encoder and of an attention over the prototypes.

    As in the released code, the second stage keeps batch norm frozen and has no dropout. It departs from that code in
    two ways. Both stages keep their last epoch, instead of the best one on test data. Augmentation continues after the
    second stage's first epoch.
    """

    paper = "Zhang et al., 2021 (CEC)"
    caveat_for_base_classes = "The network and the attention stay as the base session trained them."
    quick_options: ClassVar = {"epochs": 1, "episodes": 2, "queries": 2}
    exports = ()  # The second stage moves the features away from the first stage's head.

    meta_epochs: int | None = option(
        None, "The number of epochs in the second stage. The default is the number in the first stage.", least=1
    )
    episodes: int = option(50, "The number of episodes per epoch of the second stage.", least=1)
    ways: int = option(15, "The number of real classes per episode. Each of them gets a rotated copy.", least=1)
    queries: int = option(15, "The number of query images per class in an episode.", least=1)
    encoder_lr: float = option(
        2e-3, "The encoder's learning rate in the second stage. It halves after each fifth of that stage.", above=0
    )
    attention_lr: float = option(
        2e-4, "The attention's learning rate in the second stage. It halves after each fifth of that stage.", above=0
    )

    attention: dict[str, Tensor] = learned()

    def _train_pseudo_incrementally(self, training: Training, canvases: Canvases) -> None:
        """Run the second stage, in whose episodes rotated copies of base classes act as novel classes."""
        generator = training.generator
        sampler = ClassSampler(training.labels)
        ways = min(self.ways, training.classes)
        images_per_class = 1 + self.queries
        attention = nn.ParameterDict(initial_weights(training.dimensions, generator))

        def draw_episode() -> Tensor:
            classes = permutation(generator, training.classes)[:ways]
            return sampler.distinct_rows(classes, images_per_class, generator).flatten()

        def loss(batch: TrainingBatch) -> Tensor:
            images = self.augment(training, batch.canvases).unflatten(0, (ways, images_per_class))
            quarter_turns = 1 + integers(generator, len(_QUARTER_TURNS), ways)
            images = with_rotated_classes(images, quarter_turns).flatten(0, 1)
            features = training.network(images.contiguous(memory_format=torch.channels_last))
            return episode_loss(dict(attention), features.unflatten(0, (2 * ways, images_per_class)))

        encoder_group = {"params": training.network.parameters(), "lr": self.encoder_lr}
        attention_group = {"params": attention.parameters(), "lr": self.attention_lr}
        stage = TrainingStage(
            name="pseudo-incremental",
            modules=nn.ModuleList([training.network, attention]),
            optimiser=self.new_optimiser([encoder_group, attention_group]),
            epochs=self.meta_epochs or self.epochs,
            rate_factor=_second_stage_rate_factor,
            draw_batches=lambda: [draw_episode() for _ in range(self.episodes)],
            loss=loss,
            train_mode=False,
        )
        run_stage(training, canvases, stage)
        self.attention = {name: weight.detach() for name, weight in attention.items()}

    @hookimpl
    def train_base(self, training: Training) -> None:
        canvases = self.train_cosine(training)
        self._train_pseudo_incrementally(training, canvases)

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        return attention_logits(self.attention, self.means, queries.features)
