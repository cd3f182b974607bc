from typing import Literal

from torch import nn

from fscil_plugins import FscilError, Preprocessing, Weights, option

from ._network import create_network
from ._pretrained import RESNET18, Pretrained

_STEM_CHANNELS = 64
_TORCHVISION = "timm/resnet18.tv_in1k"


class ResNet18(Pretrained):
    """ResNet-18, supervised on ImageNet by timm's A1 recipe or by torchvision's, or from scratch.

    The field's learning rates were chosen for torchvision's weights, so the presets start from those. A1's convolutions
    have several times their size, and with the same rates they fall behind.
    """

    architecture = RESNET18
    location = "timm/resnet18.a1_in1k"
    preprocessing = Preprocessing(resize=235)

    pretrained: bool = option(True, "Start from ImageNet weights. With false, they are random and need a trainer.")
    origin: Literal["timm", "torchvision"] = option("timm", "Whose ImageNet weights it starts from.")
    stem: Literal["imagenet", "small"] = option(
        "imagenet", "The first layers. 'small' is a 3x3 convolution with stride 1 and no pooling, as in ALICE."
    )

    def check_options(self) -> None:
        if self.pretrained and self.stem == "small":
            raise FscilError("stem=small has no pretrained weights. Set pretrained=false too.")
        if self.weights and not self.pretrained:
            raise FscilError("pretrained=false would ignore the weights file. Set pretrained=true, or leave it out.")

    @property
    def untrained(self) -> bool:
        return not self.pretrained

    def describe(self) -> Weights:
        if self.pretrained and self.origin == "torchvision":
            return self.weights_at(_TORCHVISION, Preprocessing(interpolation="bilinear"))
        if self.pretrained:
            return super().describe()
        return Weights(
            source="no pretrained weights", dimensions=self.architecture.dimensions, pooling=self.architecture.pooling
        )

    def build(self, weights: Weights, size: int) -> nn.Module:
        if self.pretrained:
            return super().build(weights, size)
        network = create_network(self.architecture.timm_name, size, zero_init_last=False)
        if self.stem == "small":
            network.conv1 = nn.Conv2d(3, _STEM_CHANNELS, kernel_size=3, padding=1, bias=False)
            network.maxpool = nn.Identity()
        return network
