import collections

from torch import Tensor, nn

from fscil_plugins import Backbone, FscilError, Preprocessing, Weights

_IMAGE_SIDE = 32
_STAGE_CHANNELS = (64, 160, 320, 640)
_SMALLEST_SIDE = 2 ** len(_STAGE_CHANNELS)
_NEGATIVE_SLOPE = 0.1


def _convolution(inputs: int, outputs: int, kernel: int) -> nn.Conv2d:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="leaky_relu")
    return convolution


class _Block(nn.Module):
    """Three convolutions beside a projected shortcut, and then half the resolution. The names are NC-FSCIL's."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv1 = _convolution(inputs, outputs, kernel=3)
        self.norm1 = nn.BatchNorm2d(outputs)
        self.conv2 = _convolution(outputs, outputs, kernel=3)
        self.norm2 = nn.BatchNorm2d(outputs)
        self.conv3 = _convolution(outputs, outputs, kernel=3)
        self.norm3 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential(_convolution(inputs, outputs, kernel=1), nn.BatchNorm2d(outputs))
        self.activation = nn.LeakyReLU(_NEGATIVE_SLOPE, inplace=True)
        self.pool = nn.MaxPool2d(2)

    def forward(self, feature_maps: Tensor) -> Tensor:
        residual = self.activation(self.norm1(self.conv1(feature_maps)))
        residual = self.activation(self.norm2(self.conv2(residual)))
        residual = self.norm3(self.conv3(residual))
        return self.pool(self.activation(residual + self.downsample(feature_maps)))


class ResNet12(Backbone):
    """The wide ResNet-12 of few-shot work, with 640 features. It starts from random weights, and needs a trainer."""

    paper = "Lee et al., 2019 (MetaOptNet), without dropout, as in NC-FSCIL"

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

    def build(self, weights: Weights, size: int) -> nn.Module:
        if size < _SMALLEST_SIDE:
            raise FscilError(f"It halves an image four times, so size must be at least {_SMALLEST_SIDE}, not {size}.")
        layers: collections.OrderedDict[str, nn.Module] = collections.OrderedDict()
        inputs = 3
        for number, outputs in enumerate(_STAGE_CHANNELS, start=1):
            layers[f"layer{number}"] = nn.Sequential(_Block(inputs, outputs))
            inputs = outputs
        layers["global_pool"] = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
        return nn.Sequential(layers)
