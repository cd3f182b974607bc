"""SAVC's base session, and its encoding of all views."""

from typing import Literal

import torch
from torch import Tensor, nn

from fscil_plugins import FscilError, Training, hookimpl, learned, option
from fscil_plugins.training import Batch, LoopTrainer

from ._resnet import require_resnet
from ._savc_contrast import Contrast
from ._savc_views import MultiCrop, fantasise


class SavcTraining(LoopTrainer):
    """The part of `savc` that decides the network. Editing the head in savc.py trains nothing again."""

    epochs: int = 600
    schedule: Literal["steps", "cosine"] = "cosine"
    views: int = option(2, "The number of fixed transforms: 2 (a half turn) or 12 (quarter turns and channel orders).")
    embedding: int = option(32, "The width of the projector's output.", least=1)
    key_momentum: float = option(0.995, "The momentum with which the key encoder follows the network.", least=0, most=1)
    queue: int = option(8192, "The number of keys in the queue.", least=1)
    global_area: tuple[float, ...] = option(
        (0.9, 1.0), "The smallest and largest area of a global crop, as fractions of the image.", above=0, most=1
    )
    local_area: tuple[float, ...] = option(
        (0.2, 0.7), "The smallest and largest area of a local crop, as fractions of the image.", above=0, most=1
    )
    local_scale: float = option(18 / 32, "The side of a local crop, as a fraction of the image size.", above=0, most=1)

    contrast: dict[str, Tensor] = learned()

    def check_options(self) -> None:
        if self.views not in (2, 12):
            raise FscilError(f"views must be 2 or 12, not {self.views}.")
        if any(len(area) != 2 or area[0] > area[1] for area in (self.global_area, self.local_area)):
            raise FscilError("global_area and local_area each take two numbers, the smaller first.")
        if self.auto_augment:
            raise FscilError("SAVC has its own augmentation. Leave auto_augment off.")

    @property
    def _multi_crop(self) -> MultiCrop:
        return MultiCrop(
            views=self.views, global_area=self.global_area, local_area=self.local_area, local_scale=self.local_scale
        )

    def _new_contrast(self, network: nn.Module, dimensions: int, device: torch.device) -> Contrast:
        with device:
            return Contrast(network, dimensions, self.embedding, self.queue, self.key_momentum)

    @hookimpl
    def prepare_network(self, network: nn.Module) -> None:
        require_resnet(network)

    @hookimpl
    def train_base(self, training: Training) -> None:
        head = nn.Linear(training.dimensions, training.classes * self.views, bias=False, device=training.device)
        contrast = self._new_contrast(training.network, training.dimensions, training.device)

        def loss(batch: Batch) -> Tensor:
            crops = self._multi_crop.draw(training.images, batch.canvases, batch.labels, training.generator)
            total, logits = contrast.loss(training.network, head.weight, crops)
            batch.record_accuracy(logits, crops.labels)
            return total

        self.fit(training, nn.ModuleList([head, contrast]), loss)
        self.contrast = contrast.state_dict()

    @hookimpl
    def encode(self, network: nn.Module, images: Tensor) -> Tensor:
        features_by_view = network(fantasise(images, self.views))
        return features_by_view.unflatten(0, (-1, self.views)).flatten(1)
