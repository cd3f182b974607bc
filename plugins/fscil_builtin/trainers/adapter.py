from typing import Any, Literal

from torch import Tensor, nn

from fscil_plugins import FscilError, hookimpl, option

from .cosine import Cosine

_ADAPTER_DROPOUT = 0.1
_ADAPTER_SCALE = 0.1

# These are the layers of a block in timm's plain vision transformer.
_BLOCK_LAYERS = ("norm1", "attn", "ls1", "norm2", "mlp", "ls2")


class _AdaptedBlock(nn.Module):
    """A transformer block with a bottleneck beside its MLP. Before training, it computes the same as the block."""

    def __init__(self, block: Any, width: int) -> None:
        super().__init__()
        dimensions = block.norm2.weight.shape[0]
        up_projection = nn.Linear(width, dimensions)
        nn.init.zeros_(up_projection.weight)
        nn.init.zeros_(up_projection.bias)
        down_projection = nn.Linear(dimensions, width)

        self.block = block
        self.adapter = nn.Sequential(down_projection, nn.ReLU(), nn.Dropout(_ADAPTER_DROPOUT), up_projection)

    def forward(self, tokens: Tensor) -> Tensor:
        block = self.block
        tokens = tokens + block.ls1(block.attn(block.norm1(tokens)))
        mlp_output = block.ls2(block.mlp(block.norm2(tokens)))
        return tokens + mlp_output + _ADAPTER_SCALE * self.adapter(tokens)


class Adapter(Cosine):
    """Tunes a frozen ViT in the base session, through a small adapter beside each MLP.

    The settings are those of Goswami et al. (2024). Images are augmented and normalised as the benchmark prescribes.
    """

    paper = "Chen et al., 2022 (AdaptFormer), as used by Goswami et al., 2024"
    reads = ()
    check_backbone = "dino"

    epochs: int = 40
    batch_size: int = 48
    lr: float = 0.01
    nesterov: bool = False
    schedule: Literal["steps", "cosine"] = "cosine"
    scale: float = 1.0
    learn_scale: bool = True
    width: int = option(64, "The width of each adapter's bottleneck.", least=1)

    @hookimpl
    def prepare_network(self, network: nn.Module) -> None:
        blocks = getattr(network, "blocks", None)
        if not isinstance(blocks, nn.Sequential) or not all(hasattr(blocks[0], layer) for layer in _BLOCK_LAYERS):
            raise FscilError("Adapters need a plain vision transformer as their backbone, such as dino.")
        network.requires_grad_(False)
        adapted_blocks = [_AdaptedBlock(block, self.width) for block in blocks]
        network.blocks = nn.Sequential(*adapted_blocks)
