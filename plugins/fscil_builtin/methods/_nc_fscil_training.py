"""NC-FSCIL's base session, which trains the network and the neck."""

from typing import Literal

import torch
from torch import Generator, Tensor

from fscil_plugins import Canvases, FscilError, Training, hookimpl, learned, option
from fscil_plugins.training import Batch, LoopTrainer, auto_augment, jitter_colours, resized_crop

from .._maths import cosines
from .._random import permutation
from ._mixing import cutmix, mixup
from ._nc_geometry import Neck, regression_losses, simplex_targets
from ._resnet import freeze_first_stages

_MIXUP_PROBABILITY = 0.4
_MIXUP_CONCENTRATION = 0.8
_CUTMIX_PROBABILITY = 0.4
_CUTMIX_CONCENTRATION = 1.0


class NcFscilTraining(LoopTrainer):
    """The part of `nc-fscil` that decides the network. Editing the head in nc_fscil.py trains nothing again."""

    epochs: int = 200
    batch_size: int = 512
    lr: float = 0.25
    nesterov: bool = False
    schedule: Literal["steps", "cosine"] = "cosine"
    warmup_steps: int = 100
    width: int = option(512, "The number of dimensions of the targets, which limits the number of classes.", least=2)
    least_area: float = option(0.6, "The smallest area of a crop, as a fraction of the image.", above=0, most=1)
    mix: bool = option(True, "In the base session, apply mixup to 40% of the batches and CutMix to another 40%.")
    frozen_stages: int = option(0, "The number of a ResNet's stages that are frozen, together with its stem.", least=0)

    neck: Neck = learned(build=lambda self, state: Neck.shaped_like(state))
    targets: Tensor = learned()

    def augment(self, canvases: Canvases, side: int, generator: Generator) -> Tensor:
        crops = jitter_colours(resized_crop(canvases, side, generator, (self.least_area, 1.0)), generator, hue=0)
        return auto_augment(crops, generator) if self.auto_augment else crops

    @hookimpl
    def train_base(self, training: Training) -> None:
        # A saved model may get any number of classes, so it has as many targets as fit.
        classes = training.total_classes or max(self.width, training.classes)
        if classes > self.width:
            raise FscilError(f"{classes} classes need targets of as many dimensions. Set width={classes}.")
        self.targets = simplex_targets(classes, self.width, training.generator)
        with training.device:
            self.neck = Neck(training.dimensions, self.width)
        frozen_layers = freeze_first_stages(training.network, self.frozen_stages)
        network = self.fixed_shape_network(training)

        def loss(batch: Batch) -> Tensor:
            partners = permutation(training.generator, len(batch.labels))
            images, share = self._mix(batch.view(), partners, training.generator)
            similarities = cosines(self.neck(network(images)), self.targets[: training.classes])
            batch.record_accuracy(similarities)
            own_loss = regression_losses(similarities, batch.labels).mean()
            partner_loss = regression_losses(similarities, batch.labels[partners]).mean()
            return share * own_loss + (1 - share) * partner_loss

        self.fit(training, self.neck, loss, before_epoch=frozen_layers.eval)

    def _mix(self, images: Tensor, partners: Tensor, generator: Generator) -> tuple[Tensor, Tensor | float]:
        # The loop seeds the CPU's generator, and reading it costs no wait.
        choice = float(torch.rand((), device="cpu"))
        if not self.mix or choice >= _MIXUP_PROBABILITY + _CUTMIX_PROBABILITY:
            return images, 1.0
        if choice < _MIXUP_PROBABILITY:
            return mixup(images, partners, _MIXUP_CONCENTRATION, generator)
        return cutmix(images, partners, _CUTMIX_CONCENTRATION, generator)
