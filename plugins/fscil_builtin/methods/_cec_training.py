"""CEC's two stages of training."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from fscil_plugins import FscilError, Training, hookimpl, learned, option
from fscil_plugins.training import Batch, ClassSampler, Stage, run_stage

from .._attention import attention_logits, initial_weights
from .._random import integers
from ..trainers.cosine import Cosine

_QUARTER_TURNS = (1, 2, 3)

# The second stage has five equally long periods, and halves its learning rates after each.
_RATE_PERIODS = 5
_RATE_DECAY = 0.5

_AUTHORS_META_EPOCHS = 100


def with_rotated_classes(images: Tensor, quarter_turns: Tensor) -> Tensor:
    """Append a rotated copy of each class to the images `[ways, images, 3, H, W]`.

    All images of a class are rotated alike, by that class's entry of `quarter_turns`, which is 1, 2 or 3.
    """
    rotations = torch.stack([images.rot90(turns, (3, 4)) for turns in _QUARTER_TURNS])
    classes = torch.arange(len(images), device=images.device)
    return torch.cat([images, rotations[quarter_turns - 1, classes]])


def episode_logits(attention: dict[str, Tensor], features: Tensor) -> tuple[Tensor, Tensor]:
    """Return logits and targets for features `[classes, images, D]`. Each class's first image is its prototype."""
    classes, images_per_class, _ = features.shape
    targets = torch.arange(classes, device=features.device).repeat_interleave(images_per_class - 1)
    # The attention expands norms into terms that nearly cancel, for which bfloat16 is too coarse.
    with torch.autocast(features.device.type, enabled=False):
        features = features.float()
        prototypes = features[:, 0]
        queries = features[:, 1:].flatten(0, 1)
        return attention_logits(attention, prototypes, queries), targets


class CecTraining(Cosine):
    """The part of `cec` that decides the network. Editing the head in cec.py trains nothing again."""

    exports = ()  # The second stage moves the features away from the first stage's head.

    meta_epochs: int | None = option(
        None,
        "The number of epochs in the second stage. The default is the first stage's number, or 100 if that is 0.",
        least=1,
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

    def _try_an_episode(self, training: Training) -> None:
        """Refuse episodes that don't fit in memory, before the first stage has taken hours with its smaller batches."""
        images = 2 * min(self.ways, training.classes) * (1 + self.queries)
        side = training.images.preprocessing.size
        network = training.images.network()
        try:
            blank = torch.zeros(images, 3, side, side, device=training.device)
            with torch.autocast(training.device.type, torch.bfloat16, enabled=training.bf16):
                features = network(blank.contiguous(memory_format=torch.channels_last))
            features.sum().backward()
        except torch.OutOfMemoryError as error:
            raise FscilError(
                f"The second stage's episodes of {images} images don't fit the device's memory. Lower ways or queries "
                "with --set, though either departs from a preset's recipe."
            ) from error

    def _train_pseudo_incrementally(self, training: Training) -> None:
        """Run the second stage, in whose episodes rotated copies of base classes act as novel classes."""
        generator = training.generator
        sampler = ClassSampler(training.labels)
        ways = min(self.ways, training.classes)
        images_per_class = 1 + self.queries
        attention = nn.ParameterDict(initial_weights(training.dimensions, generator))

        def loss(batch: Batch) -> Tensor:
            images = batch.view().unflatten(0, (ways, images_per_class))
            quarter_turns = 1 + integers(generator, len(_QUARTER_TURNS), ways)
            images = with_rotated_classes(images, quarter_turns).flatten(0, 1)
            features = training.network(images.contiguous(memory_format=torch.channels_last))
            logits, targets = episode_logits(dict(attention), features.unflatten(0, (2 * ways, images_per_class)))
            batch.record_accuracy(logits, targets)
            return F.cross_entropy(logits, targets)

        encoder_group = {"params": training.network.parameters(), "lr": self.encoder_lr}
        attention_group = {"params": attention.parameters(), "lr": self.attention_lr}
        optimiser = self.new_optimiser([encoder_group, attention_group])
        epochs = self.meta_epochs or self.epochs or _AUTHORS_META_EPOCHS
        stage = Stage(
            name="pseudo-incremental",
            modules=nn.ModuleList([training.network, attention]),
            optimiser=optimiser,
            epochs=epochs,
            batches=lambda: [
                sampler.episode(ways, images_per_class, generator).flatten() for _ in range(self.episodes)
            ],
            loss=loss,
            schedule=LambdaLR(optimiser, lambda epoch: _RATE_DECAY ** (_RATE_PERIODS * epoch // epochs)),
            augmentation=self.augment,
            train_mode=False,
        )
        run_stage(training, stage)
        self.attention = {name: weight.detach() for name, weight in attention.items()}

    @hookimpl
    def train_base(self, training: Training) -> None:
        self._try_an_episode(training)
        super().train_base(training)
        self._train_pseudo_incrementally(training)
