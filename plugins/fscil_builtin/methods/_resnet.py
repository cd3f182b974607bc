"""The stages of a ResNet, for the methods that work inside one."""

from torch import nn

from fscil_plugins import FscilError


def require_resnet(network: nn.Module) -> None:
    if "layer2" not in stage_names(network):
        raise FscilError("This method works on a ResNet's stages. Use a ResNet as its backbone.")


def split_before_stage(network: nn.Module, stage: int) -> tuple[nn.Sequential, nn.Sequential]:
    """Return the layers before the stage with this index, and the remaining ones. They are shared, and not copied."""
    layers = dict(network.named_children())
    stage_name = stage_names(network)[stage]
    position = list(layers).index(stage_name)
    modules = list(layers.values())
    return nn.Sequential(*modules[:position]), nn.Sequential(*modules[position:])


def split_before_last_stage(network: nn.Module) -> tuple[nn.Sequential, nn.Sequential]:
    return split_before_stage(network, -1)


def split_before_last_block(network: nn.Module) -> tuple[nn.Sequential, nn.Sequential]:
    """Do as `split_before_last_stage` does, but leave that stage's other blocks among the first layers."""
    first, (stage, *pooling) = split_before_last_stage(network)
    *others, block = stage if isinstance(stage, nn.Sequential) else [stage]
    return nn.Sequential(*first, *others), nn.Sequential(block, *pooling)


def stage_names(network: nn.Module) -> list[str]:
    return [name for name, _ in network.named_children() if name.startswith("layer")]


def freeze_first_stages(network: nn.Module, stages: int) -> nn.Module:
    """Stop the gradients of a ResNet's stem and first stages, and return these layers.

    Their batch-norm statistics stay as they are only while the caller keeps them in evaluation mode.
    """
    if stages == 0:
        return nn.Sequential()
    require_resnet(network)
    frozen = network if stages >= len(stage_names(network)) else split_before_stage(network, stages)[0]
    return frozen.requires_grad_(False)
