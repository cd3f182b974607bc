"""MetaFSCIL's second network, which gates the activations after each stage of a ResNet."""

import torch.nn.functional as F
from torch import Tensor, nn

from ._resnet import require_resnet, stage_names

# A stage hands its own activations and the second network's on to the next.
_Streams = tuple[Tensor, Tensor]


class Modulation(nn.Module):
    """One layer of the second network. Before training, its gates are all 1."""

    def __init__(self, inputs: int, outputs: int, guide_width: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        self.attention = nn.Sequential(nn.Linear(guide_width, inputs), nn.ReLU(), nn.Linear(inputs, inputs))
        self.norm = nn.GroupNorm(1, outputs)
        self.gate = nn.Conv2d(outputs, outputs, 1, bias=False)
        nn.init.zeros_(self.gate.weight)

    def forward(self, stream: Tensor, guide: Tensor) -> _Streams:
        """Return the gates and this layer's activations. `guide` has the weights of a convolution of the stage."""
        pooled = guide.detach().mean((2, 3))
        shares = self.attention(F.layer_norm(pooled, pooled.shape)).sigmoid()
        stream = self.norm(F.conv2d(stream, self.convolution.weight * shares[:, :, None, None], padding=1)).relu()
        return 2 * self.gate(stream).sigmoid(), stream


class _ModulatedStage(nn.Module):
    def __init__(self, stage: nn.Module, *, is_last: bool) -> None:
        super().__init__()
        self.stage = stage
        self.is_last = is_last
        first, *_, last = self._convolutions()
        self.modulation = Modulation(first.in_channels, last.out_channels, last.weight.shape[1])

    def _convolutions(self) -> list[nn.Conv2d]:
        return [layer for layer in self.stage.modules() if isinstance(layer, nn.Conv2d)]

    def forward(self, inputs: Tensor | _Streams) -> Tensor | _Streams:
        maps, stream = inputs if isinstance(inputs, tuple) else (inputs, inputs.detach())
        maps = self.stage(maps)
        gates, stream = self.modulation(F.adaptive_avg_pool2d(stream, maps.shape[2:]), self._convolutions()[-1].weight)
        return maps * gates if self.is_last else (maps * gates, stream)


def add_modulation(network: nn.Module) -> None:
    require_resnet(network)
    names = stage_names(network)
    for name in names:
        setattr(network, name, _ModulatedStage(getattr(network, name), is_last=name == names[-1]))


def divide_parameters(network: nn.Module) -> tuple[dict[str, Tensor], list[Tensor]]:
    """Return the predicting network's parameters by name, and those of the second network."""
    named = dict(network.named_parameters())
    second = [named.pop(name) for name in list(named) if ".modulation." in name]
    return dict(named), list(second)
