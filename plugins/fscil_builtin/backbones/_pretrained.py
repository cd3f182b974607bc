"""The base class of the pretrained backbones, and the architectures that they use."""

from pathlib import Path
from typing import ClassVar

import attrs
from torch import nn

from fscil_plugins import Backbone, Preprocessing, Weights, option

from .._saved_weights import ENTRY_HELP
from . import _layouts
from ._network import create_network, load_weights
from ._weights_files import locate


@attrs.frozen
class Architecture:
    """A network that timm can create.

    Attributes:
        timm_name: its name in timm.
        dimensions: the width of its features.
        patch: the number of which the image size must be a multiple.
        pooling: how it turns its last layer into features.
    """

    timm_name: str
    dimensions: int
    patch: int = 1
    pooling: str = "average"


RESNET18 = Architecture("resnet18", dimensions=512)
RESNET50 = Architecture("resnet50", dimensions=2048)
SWIN_T = Architecture("swin_tiny_patch4_window7_224", dimensions=768, patch=32)
VIT_S8 = Architecture("vit_small_patch8_224", dimensions=384, patch=8, pooling="class token")
VIT_S14 = Architecture("vit_small_patch14_dinov2", dimensions=384, patch=14, pooling="class token")
VIT_S16 = Architecture("vit_small_patch16_224", dimensions=384, patch=16, pooling="class token")
VIT_B14 = Architecture("vit_base_patch14_dinov2", dimensions=768, patch=14, pooling="class token")
VIT_B16 = Architecture("vit_base_patch16_224", dimensions=768, patch=16, pooling="class token")
VIT_L14 = Architecture("vit_large_patch14_dinov2", dimensions=1024, patch=14, pooling="class token")

LVD_142M = "LVD-142M, which includes ImageNet-21k"


class Pretrained(Backbone):
    """A timm architecture with published weights. A subclass only sets the attributes below.

    Attributes:
        architecture: the network.
        location: the checkpoint's URL, or its Hugging Face repository.
        layout: how the checkpoint's keys differ from timm's.
        preprocessing: the weights' own test transform. It is repeated here, so that a run from the cache needn't
            import timm.
        pretraining: the data that the weights were trained on.
    """

    architecture: ClassVar[Architecture]
    location: ClassVar[str]
    layout: ClassVar[_layouts.CheckpointLayout] = _layouts.TIMM
    preprocessing: ClassVar[Preprocessing] = Preprocessing()
    pretraining: ClassVar[str] = "ImageNet"

    weights: Path | None = option(None, "A local checkpoint, which replaces the download.", recipe=False)
    entry: str | None = option(None, ENTRY_HELP)

    def describe(self) -> Weights:
        return self.weights_at(self.location, self.preprocessing)

    def weights_at(self, location: str, preprocessing: Preprocessing) -> Weights:
        file = locate(self.weights, location, self.saved_pin)
        return Weights(
            source=file.source,
            file=file.path,
            revision=file.revision,
            dimensions=self.architecture.dimensions,
            patch=self.architecture.patch,
            preprocessing=preprocessing,
            pretraining=self.pretraining if file.is_published else "",
            pooling=self.architecture.pooling,
            notes=file.notes(self.entry),
        )

    def build(self, weights: Weights, size: int) -> nn.Module:
        assert weights.file
        network = create_network(self.architecture.timm_name, size)
        load_weights(network, weights.file, self.layout, self.entry)
        return network
