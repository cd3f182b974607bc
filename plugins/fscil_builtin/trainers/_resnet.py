"""The stages of a ResNet, for methods that work inside one."""

from torch import nn

from fscil_plugins import FscilError


def stage_names(network: nn.Module) -> list[str]:
    names = [name for name, _ in network.named_children() if name.startswith("layer")]
    if "layer2" not in names:
        raise FscilError("This method works on a ResNet's stages. Use a ResNet as its backbone.")
    return names


def split_at(network: nn.Module, stage: int) -> tuple[nn.Sequential, nn.Sequential]:
    """The network's own layers before a stage, counted from 0 or from the end, and those from it on."""
    children = dict(network.named_children())
    cut = list(children).index(stage_names(network)[stage])
    layers = list(children.values())
    return nn.Sequential(*layers[:cut]), nn.Sequential(*layers[cut:])
