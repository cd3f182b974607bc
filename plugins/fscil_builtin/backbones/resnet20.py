import collections

from torch import Tensor, nn

from fscil_plugins import Backbone, Preprocessing, Weights

_IMAGE_SIDE = 32
_BLOCKS_PER_STAGE = 3
_STEM_CHANNELS = 16
_STAGE_CHANNELS = (16, 32, 64)

# Our names for a convolution and its batch norm, with those in CEC's code base.
_CEC_NAMES = {
    "stem.0.0.": "conv1.",
    "stem.0.1.": "bn1.",
    "first.0.": "conv1.",
    "first.1.": "bn1.",
    "second.0.": "conv2.",
    "second.1.": "bn2.",
    "shortcut.": "downsample.",
}


def cec_key(key: str) -> str:
    """Return the key that CEC's code base gives an entry of ResNet-20's state dict."""
    for ours, theirs in _CEC_NAMES.items():
        key = key.replace(ours, theirs)
    return key


def _convolution_and_norm(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="relu")
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class _ResidualBlock(nn.Module):
    """A basic residual block. One that adds channels also halves the resolution, and projects its shortcut."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 2 if outputs > inputs else 1
        self.first = _convolution_and_norm(inputs, outputs, kernel=3, stride=stride)
        self.second = _convolution_and_norm(outputs, outputs, kernel=3)
        self.shortcut: nn.Module = nn.Identity()
        if outputs > inputs:
            self.shortcut = _convolution_and_norm(inputs, outputs, kernel=1, stride=stride)

    def forward(self, feature_maps: Tensor) -> Tensor:
        residual: Tensor = self.second(self.first(feature_maps).relu_())
        return residual.add_(self.shortcut(feature_maps)).relu_()


class _GlobalAveragePool(nn.Module):
    """A layer that averages feature maps `[N, D, H, W]` into features `[N, D]`."""

    def forward(self, feature_maps: Tensor) -> Tensor:
        return feature_maps.mean((2, 3))


def _stage(inputs: int, outputs: int) -> nn.Sequential:
    first_block = _ResidualBlock(inputs, outputs)
    other_blocks = [_ResidualBlock(outputs, outputs) for _ in range(_BLOCKS_PER_STAGE - 1)]
    return nn.Sequential(first_block, *other_blocks)


class ResNet20(Backbone):
    """The CIFAR benchmark's ResNet-20, with 64 features. It starts from random weights, and needs a trainer."""

    paper = "He et al., 2016, with the projection shortcuts of CEC's version"

    @property
    def untrained(self) -> bool:
        return True

    def describe(self) -> Weights:
        return Weights(
            source="no pretrained weights",
            dimensions=_STAGE_CHANNELS[-1],
            preprocessing=Preprocessing(size=_IMAGE_SIDE, resize=_IMAGE_SIDE),
            pooling="average",
        )

    def checkpoint_key(self, key: str) -> str:
        return cec_key(key)

    def build(self, weights: Weights, size: int) -> nn.Module:
        layers: collections.OrderedDict[str, nn.Module] = collections.OrderedDict()
        layers["stem"] = nn.Sequential(_convolution_and_norm(3, _STEM_CHANNELS, kernel=3), nn.ReLU(inplace=True))
        inputs = _STEM_CHANNELS
        for number, outputs in enumerate(_STAGE_CHANNELS, start=1):
            layers[f"layer{number}"] = _stage(inputs, outputs)
            inputs = outputs
        layers["global_pool"] = _GlobalAveragePool()
        return nn.Sequential(layers)
