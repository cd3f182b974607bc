import collections

from torch import Tensor, nn

from fscil_plugins import Backbone, Preprocessing, Weights


def _convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="relu")
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first, self.second = _convolution(inputs, outputs, 3, stride), _convolution(outputs, outputs, 3)
        self.shortcut = _convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, maps: Tensor) -> Tensor:
        residual: Tensor = self.second(self.first(maps).relu_())
        return residual.add_(self.shortcut(maps)).relu_()


class _Pool(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return maps.mean((2, 3))


class ResNet20(Backbone):
    """The CIFAR benchmark's ResNet-20, with 64 features. It starts from random weights, and needs a trainer."""

    paper = "He et al., 2016, with the projection shortcuts of CEC's version"

    @property
    def untrained(self) -> bool:
        return True

    def describe(self) -> Weights:
        return Weights(source="no pretrained weights", dimensions=64, preprocessing=Preprocessing(size=32, resize=32))

    def build(self, weights: Weights, size: int) -> nn.Module:
        layers: dict[str, nn.Module] = {"stem": nn.Sequential(_convolution(3, 16, 3), nn.ReLU(inplace=True))}
        for stage, (inputs, outputs) in enumerate([(16, 16), (16, 32), (32, 64)], 1):
            blocks = _Block(inputs, outputs), _Block(outputs, outputs), _Block(outputs, outputs)
            layers[f"layer{stage}"] = nn.Sequential(*blocks)
        return nn.Sequential(collections.OrderedDict(layers, global_pool=_Pool()))
